#include "core/trace/top.h"

#include <math.h>
#include <string.h>

enum { BLOCK = 128 };

static float float_at(const uint8_t *bytes, size_t index)
{
    float value;
    memcpy(&value, bytes + index * sizeof value, sizeof value);
    return value;
}

// Runs over every logit of the recorded program, and bench_trace times it. Without a branch it
// vectorises, unless it is unrolled as a whole first.
static bool block_exceeds(const uint8_t *block, float limit)
{
    int32_t any = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK; i++)
        any |= -(float_at(block, i) > limit);
    return any;
}

// Of equal values the first wins, as in greedy sampling. A NaN never does.
static void insert(uf_top_entry *top, uint32_t column, float value)
{
    for (int place = UF_TOP_PER_ROW - 1; place >= 0 && value > top[place].value; place--) {
        if (place + 1 < UF_TOP_PER_ROW)
            top[place + 1] = top[place];
        top[place] = (uf_top_entry){column, value};
    }
}

static void scan_row(const uint8_t *row, uint64_t length, uf_top_entry *top)
{
    for (int place = 0; place < UF_TOP_PER_ROW; place++)
        top[place] = (uf_top_entry){0, -INFINITY};
    for (uint64_t start = 0; start < length; start += BLOCK) {
        uint64_t end = UF_MIN(start + BLOCK, length);
        if (end - start == BLOCK &&
            !block_exceeds(row + start * sizeof(float), top[UF_TOP_PER_ROW - 1].value))
            continue;
        for (uint64_t column = start; column < end; column++)
            insert(top, (uint32_t)column, float_at(row, column));
    }
}

uint32_t uf_find_top(const void *bytes, uint64_t size, uint64_t row_length,
                     uf_top_entry top[UF_MAX_TOP])
{
    uint64_t row_size = row_length * sizeof(float);
    if (row_length < UF_TOP_PER_ROW || row_length > UINT32_MAX || size % row_size != 0)
        return 0;
    uint64_t rows = UF_MIN(size / row_size, (uint64_t)UF_MAX_TOP / UF_TOP_PER_ROW);
    const uint8_t *first = (const uint8_t *)bytes + size - rows * row_size;
    for (uint64_t row = 0; row < rows; row++)
        scan_row(first + row * row_size, row_length, top + row * UF_TOP_PER_ROW);
    return (uint32_t)rows * UF_TOP_PER_ROW;
}
