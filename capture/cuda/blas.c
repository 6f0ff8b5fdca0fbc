// cuBLAS calls. The library launches its kernels out of our sight, so each call is one command.
// It is recorded before it is passed on, since some have more arguments than uf_call_forward takes.
#include "capture/cuda/observer.h"

#include <stdio.h>

// The operands, and then the push constants of docs/format.md.
typedef struct product {
    uint64_t operands[3];
    int64_t transposed[2], m, n, k, leading[3], strides[3], batch, types[3], compute_type;
} product;

enum { TYPED = 1, STRIDED = 2, LISTED = 4 };
// Of cublasComputeType_t. Each has a pedantic twin after it.
enum { COMPUTE_16F = 64, COMPUTE_32F = 68, COMPUTE_64F = 70 };

static struct {
    const void *key;
    uint64_t value;
} * streams;

void cuda_blas_set_stream(const cuda_call *call)
{
    const void *handle = cuda_pointer(call, 0);
    if (cuda_forward(call))
        REC_LOCKED
            hmput(streams, handle, cuda_number(call, 1));
}

void cuda_blas_destroy(const cuda_call *call)
{
    const void *handle = cuda_pointer(call, 0);
    REC_LOCKED {
        (void)hmdel(streams, handle);
    }
}

static void issue(const cuda_call *call, const product *given, uint32_t count, uf_pipeline shape)
{
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(call->name, "_"), call->name);
    shape.name = name;
    const void *handle = cuda_pointer(call, 0);
    size_t pointers = count * sizeof(uint64_t), rest = sizeof *given - sizeof given->operands;
    cuda_command command = {
        .kernel = cuda_library_kernel(shape, count, (uint32_t)(pointers + rest)),
        .kind = UF_COMMAND_DISPATCH,
        .grid = {(uint32_t)given->m, (uint32_t)given->n, (uint32_t)given->batch},
        .size = (uint32_t)(pointers + rest)};
    char *bytes = cuda_issue(cuda_stream_of(call, hmget(streams, handle)), &command);
    memcpy(bytes, given->operands, pointers);
    memcpy(bytes + pointers, (const char *)given + sizeof given->operands, rest);
    cuda_issued();
}

// The factor may be in device memory, and is then taken not to be zero.
static bool is_zero(const void *factor, int64_t compute_type)
{
    int64_t type = compute_type & ~1;
    size_t size = type == COMPUTE_16F ? 2 : type == COMPUTE_64F ? 8 : 4;
    uf_word word = {.number = (uintptr_t)factor & ~(uintptr_t)7};
    return !cuda_is_mapped((uintptr_t)factor) && uf_self_can_read(word.pointer) &&
           memcmp(factor, &(uint64_t){0}, size) == 0;
}

static void multiply(const cuda_call *call, int form)
{
    product given = {.transposed = {cuda_int(call, 1), cuda_int(call, 2)},
                     .m = cuda_int(call, 3),
                     .n = cuda_int(call, 4),
                     .k = cuda_int(call, 5)};
    const void *beta = NULL;
    int next = 7;
    for (int i = 0; i < 3; i++) {
        beta = i == 2 ? cuda_pointer(call, next++) : NULL;
        given.operands[i] = cuda_number(call, next++);
        given.types[i] = form & TYPED ? cuda_int(call, next++) : 0;
        given.leading[i] = cuda_int(call, next++);
        given.strides[i] = form & STRIDED ? (int64_t)cuda_number(call, next++) : 0;
    }
    given.batch = form & (STRIDED | LISTED) ? cuda_int(call, next++) : 1;
    given.compute_type = form & TYPED ? cuda_int(call, next) : COMPUTE_32F;
    REC_LOCKED
        if (cuda_in_backend(call) && given.m > 0 && given.n > 0 && given.batch > 0) {
            bool listed = form & LISTED;
            issue(call, &given, 3,
                  (uf_pipeline){.readable = listed || !is_zero(beta, given.compute_type) ? 7 : 3,
                                .writable = listed ? 0 : 4,
                                .uses_addresses = listed});
        }
}

#define GEMM(name, form)                                                                           \
    void name(const cuda_call *call)                                                               \
    {                                                                                              \
        multiply(call, form);                                                                      \
    }

GEMM(cuda_gemm, 0)
GEMM(cuda_gemm_strided, STRIDED)
GEMM(cuda_gemm_listed, LISTED)
GEMM(cuda_gemm_typed, TYPED)
GEMM(cuda_gemm_typed_strided, TYPED | STRIDED)
GEMM(cuda_gemm_typed_listed, TYPED | LISTED)

void cuda_solve_listed(const cuda_call *call)
{
    product given = {.operands = {cuda_number(call, 8), cuda_number(call, 10)},
                     .transposed = {cuda_int(call, 3)},
                     .m = cuda_int(call, 5),
                     .n = cuda_int(call, 6),
                     .leading = {cuda_int(call, 9), cuda_int(call, 11)},
                     .batch = cuda_int(call, 12),
                     .compute_type = COMPUTE_32F};
    REC_LOCKED
        if (cuda_in_backend(call) && given.m > 0 && given.n > 0 && given.batch > 0)
            issue(call, &given, 2, (uf_pipeline){.readable = 3, .uses_addresses = true});
}
