// What a trace holds, as the reader gives it and the writer takes it. docs/format.md has the bytes.
//
// Ids start at 1 and are never reused; 0 means none. Strings are never NULL.
#ifndef UF_TRACE_MODEL_H
#define UF_TRACE_MODEL_H

#include "core/graph/graph.h"

// Declarations: stated once, before their first use.

typedef enum uf_data_mode { UF_DATA_REFS, UF_DATA_ALL, UF_DATA_NONE } uf_data_mode;

typedef struct uf_header {
    const char *writer; // "unfuse 0.1.0"
    uf_data_mode data;
    bool shaders;
    const char *const *argv; // only the program's name under UF_DATA_NONE
    uint32_t argc;
    const char *const *switches; // "GGML_NAME=value"
    uint32_t switch_count;
    const char *parent; // for a derived trace: which one it came from, and how
} uf_header;

typedef struct uf_build {
    const char *name; // "ggml", or the engine that called unfuse.h
    const char *version, *commit, *library;
} uf_build;

typedef struct uf_feature_block {
    uint32_t structure_type; // a VkStructureType; VkPhysicalDeviceFeatures2 for the core features
    uint32_t count;          // 0 if the recorder did not know the structure
    const uint32_t *values;  // the VkBool32 members
} uf_feature_block;

// A VkDevice as the application created it, or a CUDA device.
typedef struct uf_device {
    uint32_t id;
    const char *name, *driver;
    uint32_t api_version; // the lower of the instance's and the device's; 0 for CUDA
    uint32_t vendor_id, device_id, subgroup_size;
    uint64_t offset_alignment, max_binding_size;
    const char *const *extensions;
    uint32_t extension_count;
    const uf_feature_block *features;
    uint32_t feature_count;
    uint32_t max_push_size; // or 0 if that was not recorded
} uf_device;

// One instance of a backend. Each context of a program has its own.
typedef struct uf_backend {
    uint32_t id;
    const char *name;     // "Vulkan0", "CPU", "BLAS"
    const char *registry; // "Vulkan", "CPU", "CUDA"
    const char *description;
    bool host;     // computes on the CPU, before the call returns
    bool observed; // its commands are in the trace; otherwise what it fused is unknown
} uf_backend;

typedef enum uf_usage { UF_USAGE_ANY, UF_USAGE_WEIGHTS, UF_USAGE_COMPUTE } uf_usage;

// A ggml buffer and its VkBuffer are one buffer. A VkBuffer with no ggml buffer is scratch.
typedef struct uf_buffer {
    uint32_t id;
    uint64_t size, alignment;
    const char *type;        // "Vulkan0", "Vulkan_Host", "CPU_Mapped"; "" for scratch
    const char *device_name; // the ggml device of that type, or ""
    uint32_t device;         // the uf_device that can bind it, or 0
    bool host;               // the program can store to it through a pointer
    bool scratch;            // a backend's own, staging included
    uf_usage usage;          // from the reader: the last that any UF_EVENT_USAGE gave it
    uint32_t alias;          // never stored: another number for messages to call it by, or 0
} uf_buffer;

// A GGUF file that holds weights.
typedef struct uf_model {
    uint32_t id;
    const char *path; // byte for byte: clean it before showing it
    uint64_t size;
} uf_model;

// Bytes stored in the trace; uf_trace_read_blob fetches them.
typedef struct uf_blob {
    uint64_t at, size; // `at` is 0 if there are none
} uf_blob;

typedef struct uf_constant {
    uint32_t id, value;
} uf_constant;

enum { UF_MAX_BINDINGS = 32, UF_MAX_PUSH = 256 };

// What a pipeline was created with, beside its shader. Zeros are Vulkan's defaults.
typedef struct uf_pipeline_settings {
    uint64_t flags;                                  // VkPipelineCreateFlags2
    uint32_t storage_robustness, uniform_robustness; // VkPipelineRobustnessBufferBehavior
} uf_pipeline_settings;

typedef enum uf_parameter_kind {
    UF_PARAMETER_VALUE,
    UF_PARAMETER_CONST_POINTER,
    UF_PARAMETER_POINTER,
    UF_PARAMETER_STRUCT, // or of an unknown type; it may hold pointers
} uf_parameter_kind;

// A parameter of a CUDA kernel, and where a dispatch has it among its `push` bytes.
typedef struct uf_parameter {
    uint32_t offset, size;
    uf_parameter_kind kind;
} uf_parameter;

// A Vulkan pipeline, a CUDA kernel, or a library call that stands for one.
typedef struct uf_pipeline {
    uint32_t id, device;
    const char *name, *entry;
    uint64_t code_hash;
    uf_blob code; // SPIR-V
    const uf_constant *constants;
    uint32_t constant_count;
    uint32_t readable, writable; // a bit per binding; permission only, no proof of an access
    uint32_t subgroup_size;      // required, or 0
    bool full_subgroups, uses_addresses;
    uf_pipeline_settings settings;
    const uf_parameter *parameters;
    uint32_t parameter_count;
} uf_pipeline;

// Commands: what the GPU was told.

typedef enum uf_command_kind {
    UF_COMMAND_DISPATCH,
    UF_COMMAND_COPY, // one region: ranges[0] to ranges[1]
    UF_COMMAND_FILL, // ranges[0]
    UF_COMMAND_BARRIER,
    UF_COMMAND_OTHER, // one that touches memory in a way that we do not record
} uf_command_kind;

// A buffer device address among push constants. It is counted from a binding, so whatever moves
// the bindings of a dispatch moves its addresses too.
typedef struct uf_address {
    uint32_t word; // of 64 bits, in the push constants
    uint32_t binding, distance;
} uf_address;

enum { UF_MAX_ADDRESSES = UF_MAX_PUSH / 8 };

enum {
    UF_LAUNCH_OVERLAPS = 1, // it may start before the kernel ahead of it ends, and waits by itself
    UF_LAUNCH_COOPERATIVE = 2,
};

// What a CUDA launch states beside its grid. Zero for any other dispatch.
typedef struct uf_launch_config {
    uint32_t block[3], shared_bytes, flags;
} uf_launch_config;

typedef struct uf_command {
    uf_command_kind kind;
    // A dispatch's bindings, or the buffers that a barrier is limited to. VK_WHOLE_SIZE is
    // resolved; stale bindings of a recycled set are left out; an unbound slot has buffer 0.
    const uf_range *ranges;
    uint32_t range_count;
    uint32_t pipeline, groups[3];
    const uint8_t *push;
    uint32_t push_size;
    uint32_t fill;
    struct {
        uint32_t source_stages, target_stages, source_access, target_access; // Vulkan's flags
    } barrier;
    const uf_address *addresses;
    uint32_t address_count;
    uf_launch_config launch;
} uf_command;

// Events: what happened, in order.

typedef enum uf_event_kind {
    UF_EVENT_ALLOC,     // range.buffer
    UF_EVENT_FREE,      // range.buffer
    UF_EVENT_USAGE,     // range.buffer, usage
    UF_EVENT_WRITE,     // the host puts `data` into `range`
    UF_EVENT_READ,      // the host asks for `range`; into `other`, if that is one of our buffers
    UF_EVENT_RESULT,    // what read number `serial` returned, once that was valid
    UF_EVENT_COPY,      // from `other` to `range`
    UF_EVENT_SYNC,      // the host has waited for all work of `backend`; if `async`, for a part
    UF_EVENT_BEGIN,     // the graph starts
    UF_EVENT_SPLIT,     // `backend` is handed nodes [first, first + count)
    UF_EVENT_SPLIT_END, // that call has returned; a device may still be at work
    UF_EVENT_END,       // the graph's call has returned
    UF_EVENT_SUBMIT,    // commands [first, first + count) go to `queue` as its number `serial`
    UF_EVENT_WAIT,      // the host has seen `queue` finish everything up to `serial`
} uf_event_kind;

typedef enum uf_data_kind {
    UF_BYTES_ABSENT, // not recorded
    UF_BYTES_STORED,
    UF_BYTES_FILL,
    UF_BYTES_MODEL,
} uf_data_kind;

typedef struct uf_data {
    uf_data_kind kind;
    const void *bytes; // stored: here if the reader has them at hand, else in `blob`
    uf_blob blob;
    uint8_t fill;
    uint32_t model;        // the GGUF, whose tensor has the name of the event
    uint64_t model_offset; // within that tensor
    uint64_t hash;         // of a model's bytes
} uf_data;

// A result keeps at most this many of its 32-bit words: see uf_sample_index.
enum { UF_MAX_SAMPLES = 64 };

// It also keeps the largest values of its last rows: see core/trace/top.h.
enum { UF_TOP_PER_ROW = 4, UF_MAX_TOP = 16 * UF_TOP_PER_ROW };

typedef struct uf_top_entry {
    uint32_t column;
    float value;
} uf_top_entry;

// Names one SUBMIT event.
typedef struct uf_submit_id {
    uint32_t queue;
    uint64_t serial;
} uf_submit_id;

typedef struct uf_event {
    uf_event_kind kind;
    // From the reader: whether it lies between BEGIN and END. For the writer: whether the thread
    // was computing graph number `graph`, which sorts out threads that compute at once.
    bool in_graph;
    uint64_t graph;
    uint32_t backend; // whose call this happened in, or 0 for a call on a buffer
    bool async;       // WRITE, READ, COPY: may happen at any time up to `backend`'s next full SYNC
    bool direct;      // WRITE, READ: no call; the bytes were seen in host memory at this point
    uf_range range, other;
    const char *name; // WRITE, READ, COPY: the tensor's
    uf_type type;     // WRITE, READ: the tensor's
    uf_usage usage;
    uf_data data;
    uint64_t serial;
    uint32_t queue;
    int32_t first, count;
    int32_t threads;           // SPLIT on the host
    bool scheduled;            // BEGIN: it came through ggml's scheduler
    bool failed;               // SPLIT_END, END: the call reported an error
    const uf_submit_id *after; // SUBMIT: submissions that it waits for by semaphore
    uint32_t after_count;
    uint64_t hash; // RESULT: of all the bytes; SUBMIT, from the reader: equal for equal commands
    const uint32_t *samples;
    uint32_t sample_count;
    uint32_t top_count;
    const uf_top_entry *top;
    uint64_t row_length; // READ, never stored: elements in a row, if it starts at one; or 0
} uf_event;

// Which of a read's `words` 32-bit words is sample `i` of `count`.
static inline uint64_t uf_sample_index(uint64_t words, uint32_t count, uint32_t i)
{
    return words * i / count;
}

// One graph with what surrounds it: allocations and uploads before it, reads after it. Playing
// the steps in order plays the run, also when its threads computed at once.
typedef struct uf_step {
    uint64_t number; // of the graph in the recorded run, from 0
    const uf_graph *graph;
    uf_event *events;
    int32_t event_count;
    uf_command *commands;
    int32_t command_count;
    bool finished; // END was recorded; otherwise the program or the trace stopped inside
    uf_arena arena;
    struct uf_cache_ref *cache_refs; // private to the reader: the cache entries that it uses
} uf_step;

#endif
