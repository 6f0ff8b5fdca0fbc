#include "core/base/hash.h"

#include <xxhash.h>

uint64_t uf_hash(const void *data, size_t size)
{
    return XXH3_64bits(data, size);
}

uint64_t uf_hash_more(uint64_t hash, const void *data, size_t size)
{
    return XXH3_64bits_withSeed(data, size, hash);
}

uint64_t uf_random(uint64_t *state)
{
    ++*state;
    return uf_hash(state, sizeof *state);
}

double uf_random_unit(uint64_t *state)
{
    return (double)(uf_random(state) >> 11) * 0x1p-52 - 1;
}
