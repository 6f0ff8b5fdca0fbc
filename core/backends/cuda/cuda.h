// The parts of the CUDA profile.
#ifndef UF_BACKENDS_CUDA_H
#define UF_BACKENDS_CUDA_H

#include "core/backends/profile.h"

extern const uf_fusion_rule uf_cuda_fusions[];

// Takes a demangled name with its template arguments, or that of a cuBLAS function.
bool uf_cuda_read_kernel_name(const char *name, uf_kernel *kernel);

#endif
