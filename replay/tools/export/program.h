// The graphs of a reduced trace as one list of tensors and one list of things to do with them.
#ifndef UF_PROGRAM_H
#define UF_PROGRAM_H

#include "core/trace/reader.h"

typedef enum uf_action_kind {
    UF_ACTION_WRITE,   // `event` puts bytes into `tensor`
    UF_ACTION_READ,    // the result in `tensor` is read now, not at the end
    UF_ACTION_COPY,    // `other` to `tensor`
    UF_ACTION_COMPUTE, // nodes `tensor` to `other`
    UF_ACTION_WAIT,    // for the device
} uf_action_kind;

typedef struct uf_action {
    uf_action_kind kind;
    int32_t tensor, other;
    const uf_event *event; // NULL for what the trace does not have
} uf_action;

typedef struct uf_tensor_role {
    int32_t copy_of; // the tensor of which the scheduler made this one a copy, or UF_NO_TENSOR
    const uf_backend *backend; // of a node; may be NULL
    bool is_read;              // by a node
    bool is_result;            // it is an output, and intact when it is read
} uf_tensor_role;

typedef struct uf_program {
    uf_arena arena;
    // The nodes of all graphs in turn, then the rest. What several graphs share appears once.
    uf_graph graph;
    uf_tensor_role *roles; // per tensor
    uf_action *actions;    // an stb_ds array
    size_t setup_count;    // this many come before the first graph
    uf_step *steps;
    size_t step_count;
} uf_program;

// Fills a zeroed program, which has to be freed after a failure too, and before the trace is
// closed.
bool uf_program_read(uf_trace *trace, uf_program *program, uf_error *error);
void uf_program_free(uf_program *program);

#endif
