#include "core/base/hash.h"

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

uint64_t uf_hash(const void *data, size_t size)
{
    return XXH3_64bits(data, size);
}

uint64_t uf_hash_once(const void *data, size_t size, void (*passed)(const void *data, size_t size))
{
    enum { STRETCH = 4 << 20 };
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_64bits_reset(&state);
    for (size_t at = 0; at < size; at += STRETCH) {
        size_t length = size - at < STRETCH ? size - at : STRETCH;
        XXH3_64bits_update(&state, (const char *)data + at, length);
        passed((const char *)data + at, length);
    }
    return XXH3_64bits_digest(&state);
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
