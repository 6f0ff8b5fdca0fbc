// The GPU executor: buffers, pipelines and lists of commands on one Vulkan device.
//
// Not thread safe. A call that fails has filled `error`: with UF_FOUND if the device was lost, with
// UF_BAD_INPUT for a wrong option, and otherwise with UF_CANNOT_RUN.
#ifndef UF_GPU_H
#define UF_GPU_H

#include "core/trace/model.h"
#include "kernels/swaps.h"
#include "replay/protocol/options.h"

typedef struct uf_gpu uf_gpu;
typedef struct uf_plan uf_plan;

// The zero value opens the best device: a real GPU, or else a software one.
typedef struct uf_gpu_setup {
    const uf_replay_options *options; // for `device`
    // The device to recreate, with its features and extensions. Without one, those that the builtin
    // kernels or their replacements may use are enabled where the device has them.
    const uf_device *recorded;
    uf_swap *swaps; // shaders to use in place of those named; borrowed, and may be NULL
    bool staged;    // use the staging buffer even if the host can map the device's memory
} uf_gpu_setup;

typedef struct uf_gpu_info {
    const char *name;
    bool software;
    uint32_t subgroup_size;
    uint32_t min_subgroup_size, max_subgroup_size; // what a kernel may require; 0 if it may not
    uint32_t subgroup_operations;                  // VkSubgroupFeatureFlags
    uint32_t max_groups[3], max_invocations, max_push_size, max_bindings;
    uint64_t offset_alignment, max_binding_size;
    bool storage16;
    bool addresses, pipeline_robustness, indexing64; // only ever for a recorded device
} uf_gpu_info;

uf_gpu *uf_gpu_open(const uf_gpu_setup *setup, uf_error *error);
// Waits for the device. Plans must have been freed. Accepts NULL.
void uf_gpu_close(uf_gpu *gpu);
const uf_gpu_info *uf_gpu_describe(const uf_gpu *gpu);

// A buffer has any id but 0, and starts as zeros. Each is exactly one VkBuffer, made inside this
// call, and padded to a multiple of 16 bytes that commands may use. A live id is replaced.
bool uf_gpu_alloc(uf_gpu *gpu, uint32_t buffer, uint64_t size, uf_error *error);
// The same in host memory that commands can use too. Returns its bytes, or NULL.
void *uf_gpu_alloc_pinned(uf_gpu *gpu, uint32_t buffer, uint64_t size, uf_error *error);
// The same in two steps, for a caller that must know the VkBuffer before any command uses it. One
// that is not `mapped` takes a command to clear.
bool uf_gpu_reserve(uf_gpu *gpu, uint32_t buffer, uint64_t size, bool *mapped, uf_error *error);
bool uf_gpu_clear(uf_gpu *gpu, uint32_t buffer, uf_error *error);
void uf_gpu_release(uf_gpu *gpu, uint32_t buffer);
// With the padding; 0 if there is no such buffer.
uint64_t uf_gpu_buffer_size(uf_gpu *gpu, uint32_t buffer);
// The VkBuffer, as unfuse.h takes it.
uint64_t uf_gpu_buffer_handle(uf_gpu *gpu, uint32_t buffer);
// These wait for all earlier work, and are done when they return. Any size and alignment will do.
bool uf_gpu_write(uf_gpu *gpu, uf_range range, const void *bytes, uf_error *error);
bool uf_gpu_read(uf_gpu *gpu, uf_range range, void *bytes, uf_error *error);

// A compute shader whose resources are storage buffers in set 0, and push constants.
typedef struct uf_shader {
    const char *name;  // for --kernel, and for layers
    const char *entry; // NULL for "main"
    const uint32_t *code;
    size_t code_size; // in bytes
    const uf_constant *constants;
    uint32_t constant_count;
    uint32_t subgroup_size; // required, or 0
    bool full_subgroups;
    uf_pipeline_settings settings; // what the device has no feature for is left out
} uf_shader;

// Compiles the shader, or what --kernel puts in its place, and returns an id for
// uf_command.pipeline; 0 on failure. Every call makes a new pipeline, which lasts as long as `gpu`.
uint32_t uf_gpu_pipeline(uf_gpu *gpu, const uf_shader *shader, uf_error *error);
// The NAME of a --kernel that no pipeline has had so far, or NULL.
const char *uf_gpu_unused_swap(const uf_gpu *gpu);

typedef enum uf_timestamps {
    UF_TIMESTAMPS_NONE,
    UF_TIMESTAMPS_WHOLE, // the plan as it stands, from start to end
    UF_TIMESTAMPS_EACH,  // also every command, which then runs alone
} uf_timestamps;

// A barrier that orders all earlier commands before all later ones.
uf_command uf_full_barrier(void);

// Whether a dispatch keeps to the device's limits; the error names the one that it breaks.
bool uf_gpu_check_limits(const uf_gpu *gpu, const uf_command *dispatch, uf_error *error);

// Checks every range against its buffer and the device's limits, and keeps a copy of the commands.
// Plans run one after another; within one, only its own barriers give order. A binding with buffer
// 0 or size 0 gets a small dummy, and addresses are those of our buffers. A plan outlives the
// replacement of its buffers.
uf_plan *uf_plan_prepare(uf_gpu *gpu, const uf_command *commands, size_t count,
                         uf_timestamps timestamp_mode, uf_error *error);
// Waits for the plan if it is running. Accepts NULL.
void uf_plan_free(uf_plan *plan);
// One vkQueueSubmit, as often as wanted. Returns before the work is done.
bool uf_plan_submit(uf_plan *plan, uf_error *error);
// Waits, then gives the GPU seconds of the plan's last run. `each` has a place per command, and is
// NULL unless the plan has UF_TIMESTAMPS_EACH.
bool uf_plan_times(uf_plan *plan, double *whole, double *each, uf_error *error);

bool uf_gpu_wait(uf_gpu *gpu, uf_error *error);
// Runs commands once, to their end. To see memory after any command, run those up to it and read.
bool uf_gpu_run(uf_gpu *gpu, const uf_command *commands, size_t count, uf_error *error);

#endif
