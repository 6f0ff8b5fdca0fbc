#include "replay/engines/builtin/launch.h"

#include <assert.h>
#include <string.h>

// COMMON_PUSH of common.glsl.
enum { COUNT_WORD = 3, COMMON_WORDS = 4 };

#define BIT(id) (1u << UF_TYPE_##id)
#define PLAIN (BIT(F32) | BIT(F16) | BIT(BF16) | BIT(I32))
#define ENCODED (PLAIN | BIT(Q4_0) | BIT(Q4_1) | BIT(Q5_0) | BIT(Q5_1) | BIT(Q8_0) | BIT(IQ4_NL))
#define DECODED                                                                                    \
    (ENCODED | BIT(Q2_K) | BIT(Q3_K) | BIT(Q4_K) | BIT(Q5_K) | BIT(Q6_K) | BIT(IQ4_XS) |           \
     BIT(MXFP4) | BIT(TQ1_0) | BIT(TQ2_0) | BIT(Q1_0) | BIT(Q2_0))
// Kernels move 16 bits at least.
#define MOVED ((DECODED & ~BIT(MXFP4)) | BIT(F64) | BIT(I16) | BIT(I64))

static const uint32_t types_for[] = {
    [UF_READ_PLAIN] = PLAIN,     [UF_READ_INDEX] = BIT(I32) | BIT(I64),
    [UF_READ_BLOCKS] = DECODED,  [UF_READ_WIDE] = DECODED,
    [UF_READ_BITS] = MOVED,      [UF_WRITE_PLAIN] = PLAIN,
    [UF_WRITE_BLOCKS] = ENCODED, [UF_WRITE_BITS] = MOVED,
};

static const uint32_t type_codes[UF_TYPE_UNKNOWN + 1] = {
#define X(id, name, block, size) TYPE_##id,
    UF_TYPES(X)
#undef X
};

uf_range uf_binding_of(const uf_gpu_info *device, const uf_tensor *tensor)
{
    // Kernels load aligned words, so a binding starts at one on any device.
    uint64_t span = uf_span(tensor), start = tensor->offset % UF_MAX(device->offset_alignment, 4);
    uint64_t size = span ? start + span : 0;
    return (uf_range){tensor->buffer, tensor->offset - start, size + size % 2};
}

void uf_launch_require(uf_launch *launch, bool condition, const char *unsupported)
{
    if (!condition && !launch->unsupported)
        launch->unsupported = unsupported;
}

void uf_launch_require_types(uf_launch *launch, bool condition)
{
    uf_launch_require(launch, condition, "no kernel takes these types");
}

void uf_launch_require_contiguous(uf_launch *launch, const uf_tensor *tensor)
{
    uf_launch_require(launch, !tensor || uf_is_contiguous(tensor), "a tensor is not contiguous");
}

static bool is_aligned(const uf_tensor *tensor, int first_dimension, uint64_t bytes)
{
    uint64_t bits = tensor->offset;
    for (int d = first_dimension; d < UF_MAX_DIMS; d++)
        bits |= uf_broadcast_stride(tensor, d);
    return bits % bytes == 0;
}

static uint32_t format_of(const uf_tensor *tensor, uf_access_pattern access)
{
    uf_type type = tensor->type;
    bool wide = access == UF_READ_WIDE && type.block == 1 && type.id != UF_TYPE_I32 &&
                tensor->nb[0] == type.size && tensor->ne[0] % 4 == 0 &&
                is_aligned(tensor, 1, 4 * (uint64_t)type.size);
    return type_codes[type.id] | type.size << 8 | type.block << 16 | (wide ? FORMAT_WIDE : 0);
}

void uf_launch_bind(uf_launch *launch, const uf_tensor *tensor, uf_access_pattern access)
{
    uint32_t slot = launch->binding_count++;
    assert(slot < UF_LAUNCH_BINDINGS);
    if (!tensor) {
        launch->bindings[slot] = launch->bindings[0];
        return;
    }
    uint32_t size = tensor->type.size, alignment = size % 4 == 0 ? 4 : size % 2 == 0 ? 2 : 1;
    uf_launch_require_types(launch, types_for[access] >> tensor->type.id & 1);
    uf_launch_require(launch, is_aligned(tensor, 0, alignment),
                      "a tensor is not aligned for its type");
    uf_launch_require(launch, uf_elements(tensor) <= INT32_MAX || tensor->type.block > 1,
                      "a tensor has more than 2^31 elements");
    launch->bindings[slot] = uf_binding_of(launch->device, tensor);
    launch->pipeline_key.formats[slot] = format_of(tensor, access);
    launch->written |= (uint32_t)(access >= UF_WRITE_PLAIN) << slot;
    // Vulkan allows no alignment above 256.
    launch->push[slot / 4] |= (uint32_t)(tensor->offset - launch->bindings[slot].offset)
                              << (slot % 4 * 8);
}

void uf_launch_bind_optional(uf_launch *launch, const uf_tensor *tensor, uint32_t flag)
{
    uf_launch_bind(launch, tensor, UF_READ_PLAIN);
    launch->pipeline_key.flags |= tensor ? flag : 0;
}

void uf_launch_word(uf_launch *launch, uint64_t word)
{
    launch->push_count = UF_MAX(launch->push_count, COMMON_WORDS);
    assert(launch->push_count < UF_LAUNCH_WORDS);
    uf_launch_require(launch, word <= UINT32_MAX, "a size does not fit 32 bits");
    launch->push[launch->push_count++] = (uint32_t)word;
}

void uf_launch_float(uf_launch *launch, double value)
{
    uint32_t bits;
    memcpy(&bits, &(float){(float)value}, sizeof bits);
    uf_launch_word(launch, bits);
}

void uf_launch_four(uf_launch *launch, uint64_t x, uint64_t y, uint64_t z, uint64_t w)
{
    uf_launch_word(launch, x);
    uf_launch_word(launch, y);
    uf_launch_word(launch, z);
    uf_launch_word(launch, w);
}

void uf_launch_push_shape(uf_launch *launch, const uf_tensor *tensor)
{
    for (int d = 0; d < UF_MAX_DIMS; d++)
        uf_launch_word(launch, tensor ? (uint64_t)tensor->ne[d] : 1);
}

uint32_t uf_broadcast_stride(const uf_tensor *tensor, int dimension)
{
    // A tensor that fits a binding has no longer stride.
    return tensor && tensor->ne[dimension] > 1 ? (uint32_t)tensor->nb[dimension] : 0;
}

void uf_launch_strides(uf_launch *launch, const uf_tensor *tensor)
{
    for (int d = 0; d < UF_MAX_DIMS; d++)
        uf_launch_word(launch, uf_broadcast_stride(tensor, d));
}

bool uf_broadcasts_by_stride(const uf_tensor *part, const uf_tensor *whole)
{
    for (int d = 0; d < UF_MAX_DIMS; d++)
        if (part->ne[d] != 1 && part->ne[d] != whole->ne[d])
            return false;
    return true;
}

void uf_launch_groups(uf_launch *launch, uf_comp comp, uint64_t items, uint32_t threads)
{
    uf_launch_require(launch, items <= INT32_MAX, "it has more than 2^31 work items");
    launch->pipeline_key.comp = comp;
    launch->pipeline_key.threads = UF_MIN(threads, launch->device->max_invocations);
    launch->groups = items;
    launch->push[COUNT_WORD] = (uint32_t)items;
}

void uf_launch_threads(uf_launch *launch, uf_comp comp, uint64_t items)
{
    enum { THREADS = 128 };
    uf_launch_groups(launch, comp, items, THREADS);
    launch->groups = (items + THREADS - 1) / THREADS;
}
