#include "core/graph/non_finite.h"

#include "core/graph/values.h"
#include "core/os/system.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

uf_non_finite uf_count_non_finite(const uf_tensor *tensor, const void *data)
{
    uf_non_finite counts = {0};
    if (uf_elements(tensor) == 0)
        return counts;
    uint64_t width = (uint64_t)tensor->ne[0];
    double *row = uf_alloc(width, sizeof *row);
    for (uint64_t r = 0; r < uf_rows(tensor) && uf_decode_row(tensor, data, r, row); r++) {
        for (uint64_t i = 0; i < width; i++) {
            if (isfinite(row[i])) {
                counts.largest = UF_MAX(counts.largest, fabs(row[i]));
                continue;
            }
            if (counts.nans + counts.positive + counts.negative == 0)
                counts.first = r * width + i;
            ++*(isnan(row[i]) ? &counts.nans : row[i] > 0 ? &counts.positive : &counts.negative);
        }
    }
    free(row);
    return counts;
}

bool uf_is_spoiled(const uf_non_finite *counts)
{
    return counts->nans || counts->positive;
}

// With the sign bit clear, infinity and NaN are the largest values; with it set, only NaN counts.
#define ANY_SPOILED(word_type, infinity)                                                           \
    for (size_t at = 0; at + sizeof(word_type) <= size; at += sizeof(word_type)) {                 \
        const word_type magnitude = (word_type)-1 >> 1;                                            \
        word_type word;                                                                            \
        memcpy(&word, (const char *)bytes + at, sizeof word);                                      \
        found |= (word == (infinity)) | ((word & magnitude) > (infinity));                         \
    }

static bool piece_is_spoiled(uf_type type, const void *bytes, size_t size)
{
    unsigned found = 0;
    if (type.id == UF_TYPE_F32)
        ANY_SPOILED(uint32_t, 0x7f800000U)
    if (type.id == UF_TYPE_F16)
        ANY_SPOILED(uint16_t, 0x7c00)
    if (type.id == UF_TYPE_BF16)
        ANY_SPOILED(uint16_t, 0x7f80)
    return found;
}

enum { PIECE = 256 << 10 };

typedef struct search {
    uf_type type;
    const char *bytes;
    size_t size;
    atomic_bool found;
} search;

static void search_pieces(void *context, size_t first, size_t end)
{
    search *s = context;
    size_t at = first * PIECE;
    if (piece_is_spoiled(s->type, s->bytes + at, UF_MIN(end * PIECE, s->size) - at))
        s->found = true;
}

bool uf_bytes_are_spoiled(uf_type type, const void *bytes, size_t size)
{
    search s = {type, bytes, .size = size};
    uf_parallel_for((size + PIECE - 1) / PIECE, search_pieces, &s);
    return s.found;
}

bool uf_holds_spoiled(const uf_tensor *tensor, const void *data)
{
    if (tensor->type.block == 1 && !uf_bytes_are_spoiled(tensor->type, data, uf_span(tensor)))
        return false;
    uf_non_finite counts = uf_count_non_finite(tensor, data);
    return uf_is_spoiled(&counts);
}
