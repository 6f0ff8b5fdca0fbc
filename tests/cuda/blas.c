// libcublas. A handle holds its stream.
#include "stand_in.h"

#include <stdlib.h>

// NOLINTBEGIN(misc-unused-parameters): the interface is CUDA's.

SUCCEEDS(cublasSetMathMode)
SUCCEEDS(cublasSetWorkspace_v2)

const char *cublasGetStatusString(void)
{
    return "an error of the stand-in";
}

int cublasCreate_v2(size_t **handle)
{
    *handle = calloc(1, sizeof **handle);
    return SUCCESS;
}

int cublasDestroy_v2(size_t *handle)
{
    free(handle);
    return SUCCESS;
}

int cublasSetStream_v2(size_t *handle, size_t stream)
{
    *handle = stream;
    return SUCCESS;
}

#define SHAPE const size_t *handle, int turn_a, int turn_b, int m, int n, int k, const void *alpha
#define PLAIN(x) const void *x, int x##_leading
#define STRIDED(x) PLAIN(x), long long x##_stride
#define TYPED(x) const void *x, int x##_type, int x##_leading
#define TYPED_STRIDED(x) TYPED(x), long long x##_stride
#define GEMM(name, MATRIX, count, ...)                                                             \
    int name(SHAPE, MATRIX(a), MATRIX(b), const void *beta, MATRIX(c), __VA_ARGS__)                \
    {                                                                                              \
        stand_in_issue("%zu blas " #name " %d,%d,%d %s %s %s\n", *handle, m, n, count,             \
                       stand_in_place(a), stand_in_place(b), stand_in_place(c));                   \
        return SUCCESS;                                                                            \
    }

GEMM(cublasSgemm_v2, PLAIN, 1, ...)
GEMM(cublasSgemmBatched, PLAIN, batch, int batch)
GEMM(cublasSgemmStridedBatched, STRIDED, batch, int batch)
GEMM(cublasGemmEx, TYPED, 1, int compute_type)
GEMM(cublasGemmBatchedEx, TYPED, batch, int batch)
GEMM(cublasGemmStridedBatchedEx, TYPED_STRIDED, batch, int batch)

int cublasStrsmBatched(const size_t *handle, int side, int half, int turn, int diagonal, int m,
                       int n, const void *alpha, PLAIN(a), PLAIN(b), int batch)
{
    stand_in_issue("%zu blas cublasStrsmBatched %d,%d,%d %s %s\n", *handle, m, n, batch,
                   stand_in_place(a), stand_in_place(b));
    return SUCCESS;
}

// NOLINTEND(misc-unused-parameters)
