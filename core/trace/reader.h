// Reads a trace one step at a time, in memory that does not grow with its length.
//
// Whatever comes back has been checked: ids are declared, indices are in range, program order is
// a permutation, sizes and spans cannot overflow, and names are clean text (core/base/text.h).
// Not checked, because they are faults to report: whether a tensor or a command stays inside its
// buffer, and whether shapes suit their op. A trace is not thread safe.
#ifndef UF_TRACE_READER_H
#define UF_TRACE_READER_H

#include "core/trace/model.h"

typedef struct uf_trace uf_trace;

typedef enum uf_integrity { UF_COMPLETE, UF_CUT, UF_CORRUPT } uf_integrity;

typedef enum uf_open_mode {
    UF_OPEN_VERIFY, // checks every frame
    UF_OPEN_QUICK,  // trusts the index if there is one; damage shows when a step is read
} uf_open_mode;

typedef struct uf_catalog {
    const char *path;
    uint32_t format_version;
    uf_integrity integrity;
    const char *damage; // a sentence on where and how, or ""
    uint64_t step_count;
    uf_header header;
    uf_build build;
    // Each sorted by id.
    const uf_device *devices;
    const uf_backend *backends;
    const uf_buffer *buffers;
    const uf_pipeline *pipelines;
    const uf_model *models;
    const char *const *remarks; // what the recorder could not capture
    uint32_t device_count, backend_count, buffer_count, pipeline_count, model_count, remark_count;
} uf_catalog;

// A cut or corrupt trace opens with the part before the damage. NULL if there is no such part.
uf_trace *uf_trace_open(const char *path, uf_open_mode mode, uf_error *error);
void uf_trace_close(uf_trace *trace);
const uf_catalog *uf_trace_catalog(const uf_trace *trace);

// NULL for an id that was not declared.
const uf_device *uf_find_device(const uf_catalog *catalog, uint32_t id);
const uf_backend *uf_find_backend(const uf_catalog *catalog, uint32_t id);
const uf_buffer *uf_find_buffer(const uf_catalog *catalog, uint32_t id);
const uf_pipeline *uf_find_pipeline(const uf_catalog *catalog, uint32_t id);
const uf_model *uf_find_model(const uf_catalog *catalog, uint32_t id);

// Reads step `index` into a zeroed or used `step`. The step stays valid until it is freed or read
// into again, and must be freed before the trace is closed. Its graph and what its commands point
// to are shared with other steps; its arrays of events and commands are its own.
bool uf_trace_step(uf_trace *trace, uint64_t index, uf_step *step, uf_error *error);
void uf_step_free(uf_step *step);
// The graph number of a step, and the step of a graph number. Numbers rise with the index.
uint64_t uf_trace_number(const uf_trace *trace, uint64_t index);
bool uf_trace_find(const uf_trace *trace, uint64_t number, uint64_t *index, uf_error *error);

// Fills `bytes` with blob.size bytes.
bool uf_trace_read_blob(uf_trace *trace, uf_blob blob, void *bytes, uf_error *error);

#endif
