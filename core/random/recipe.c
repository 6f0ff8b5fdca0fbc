#include "core/random/recipe.h"

#include "core/base/hash.h"
#include "core/graph/values.h"
#include "core/random/blocks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// Elements that are encoded at once: a whole number of blocks of every type.
enum { BATCH = 256 };

uint64_t uf_random_period(uf_type type)
{
    return type.block > 1 ? 61 : 1021;
}

// Numbers always repeat, within about 64 KiB: a large model is then made at the speed of a copy,
// and a recording of the replay stays small.
static uint64_t period_of(const uf_recipe *recipe, uf_type type)
{
    return recipe->compact    ? uf_random_period(type)
           : type.block == 1  ? 16381
           : type.block <= 64 ? 1021
                              : 251;
}

static double number_at(const uf_recipe *recipe, uint64_t element)
{
    uint64_t state = recipe->seed + element;
    return recipe->low + (recipe->high - recipe->low) * (uf_random_unit(&state) + 1) / 2;
}

static double cache_row_at(const uf_recipe *recipe, uint64_t element)
{
    const uf_cache_shape *cache = &recipe->cache;
    uint64_t token = element / cache->rows_per_cell, row = element % cache->rows_per_cell;
    uint64_t stream = (cache->first_stream + token / cache->tokens) % cache->streams;
    uint64_t cell = (recipe->start + token % cache->tokens) % cache->cells;
    return (double)((stream * cache->rows_per_cell + row) * cache->cells + cell);
}

static double matrix_element_at(const uf_recipe *recipe, uint64_t element)
{
    uint64_t column = element % recipe->columns, row = element / recipe->columns % recipe->rows;
    if (recipe->kind == UF_RECIPE_TRIANGLE)
        return row == column ? 1 : column < row ? number_at(recipe, element) : 0;
    if (recipe->kind == UF_RECIPE_HADAMARD)
        return (__builtin_parityll(row & column) ? -1 : 1) / sqrt((double)recipe->columns);
    uint64_t last = UF_MIN(recipe->start + row, recipe->columns - 1);
    return column <= last && last - column < recipe->most_visible ? 0 : -INFINITY;
}

static double element_at(const uf_recipe *recipe, uint64_t element)
{
    switch (recipe->kind) {
    case UF_RECIPE_NUMBERS:
        return number_at(recipe, element);
    case UF_RECIPE_INDICES:
        return (double)((recipe->start + element) % recipe->bound);
    case UF_RECIPE_CACHE_ROWS:
        return cache_row_at(recipe, element);
    default:
        return matrix_element_at(recipe, element);
    }
}

static void encode_elements(const uf_recipe *recipe, uf_type type, uint64_t offset, uint64_t size,
                            uint8_t *bytes)
{
    double values[BATCH];
    uint8_t encoded[sizeof values];
    uint64_t batch_size = (uint64_t)BATCH / type.block * type.size;
    for (uint64_t done = 0; done < size;) {
        uint64_t batch = (offset + done) / batch_size, skipped = (offset + done) % batch_size;
        uint64_t part = UF_MIN(batch_size - skipped, size - done);
        for (uint64_t i = 0; i < BATCH; i++)
            values[i] = element_at(recipe, batch * BATCH + i);
        uf_encode(type.id, values, BATCH, encoded);
        memcpy(bytes + done, encoded + skipped, part);
        done += part;
    }
}

static void make_pattern(const uf_recipe *recipe, uf_type type, uint64_t blocks, uint8_t *pattern)
{
    if (uf_can_encode(type.id)) {
        encode_elements(recipe, type, 0, blocks * type.size, pattern);
        return;
    }
    double low = recipe->low, high = recipe->high;
    double rms = recipe->kind == UF_RECIPE_NUMBERS
                     ? sqrt((low * low + low * high + high * high) / 3)
                     : 1 / sqrt((double)UF_MAX(recipe->columns, 1));
    uf_random_blocks(type, rms, recipe->seed, blocks, pattern);
}

bool uf_make_up(const uf_recipe *recipe, uf_type type, uint64_t offset, uint64_t size, void *bytes)
{
    if (recipe->kind != UF_RECIPE_NUMBERS && uf_can_encode(type.id)) {
        encode_elements(recipe, type, offset, size, bytes);
        return true;
    }
    bool known = uf_can_encode(type.id) || uf_has_random_blocks(type);
    if (!known || (recipe->kind == UF_RECIPE_NUMBERS && recipe->low == 0 && recipe->high == 0)) {
        memset(bytes, 0, size);
        return known;
    }
    uint64_t blocks = UF_MIN(period_of(recipe, type), (offset + size) / type.size + 1);
    uint64_t period = blocks * type.size;
    uint8_t *pattern = uf_alloc(period, 1);
    make_pattern(recipe, type, blocks, pattern);
    for (uint64_t done = 0; done < size;) {
        uint64_t skipped = (offset + done) % period, part = UF_MIN(period - skipped, size - done);
        memcpy((uint8_t *)bytes + done, pattern + skipped, part);
        done += part;
    }
    free(pattern);
    return true;
}
