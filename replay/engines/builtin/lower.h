// From operations to launches: which kernel does an op, and what it is told.
#ifndef UF_LOWER_H
#define UF_LOWER_H

#include "replay/engines/builtin/launch.h"

// Fills a launch that has its device, name, op and flags. Shapes and parameters have been checked
// by uf_reference_supports, and every tensor fits a binding.
typedef void uf_lowering(const uf_operation *operation, uf_launch *launch);

uf_lowering uf_lower_map, uf_lower_gated, uf_lower_add_chain, uf_lower_add_id, uf_lower_copy,
    uf_lower_get_rows, uf_lower_set_rows, uf_lower_rearrange;
uf_lowering uf_lower_norm, uf_lower_group_norm, uf_lower_reduce, uf_lower_soft_max, uf_lower_rope,
    uf_lower_sort;
uf_lowering uf_lower_mul_mat, uf_lower_out_prod, uf_lower_fwht, uf_lower_attention,
    uf_lower_solve_tri;
uf_lowering uf_lower_ssm_conv, uf_lower_ssm_scan, uf_lower_delta_net;

// A product of more columns is done in tiles.
enum { UF_MOST_SINGLE_COLUMNS = 8 };

// Whether a MUL_MAT has the Hadamard hint, and a width and layout that the transform can take.
bool uf_is_fast_hadamard(const uf_tensor *node, const uf_tensor *rows);

// The states at the end of a GATED_DELTA_NET's result.
typedef struct uf_state_tail {
    uint64_t offset;    // bytes from the start of the result
    uint64_t slot_size; // bytes of one state, for all heads and sequences
    uint64_t slots;
} uf_state_tail;

uf_state_tail uf_delta_net_tail(const uf_tensor *node, const uf_tensor *values);

// The operation of one node by itself.
uf_operation uf_operation_of(const uf_graph *graph, int32_t node);

// Appends the launches for a node by itself to an stb_ds array: one, unless a tensor is larger than
// a binding. Fails with UF_CANNOT_RUN.
bool uf_lower_node(const uf_gpu_info *device, const uf_graph *graph, int32_t node,
                   uf_launch **launches, uf_error *error);

// The launch for an operation that is not cut into parts; see its `unsupported`.
uf_launch uf_lower_whole(const uf_gpu_info *device, const uf_operation *operation,
                         uf_lowering *lower, const char *name);

// The kernel that does an op by itself: its name in lower case. False if there is none.
bool uf_op_kernel_name(uf_op op, char name[32]);

#endif
