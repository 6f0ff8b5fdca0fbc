#ifndef UF_HASH_H
#define UF_HASH_H

#include <stddef.h>
#include <stdint.h>

// XXH3, 64 bits. Every hash in a trace is this one, with seed 0.
uint64_t uf_hash(const void *data, size_t size);
// uf_hash of a long run of bytes. `passed` is told of each stretch that is no longer needed.
uint64_t uf_hash_once(const void *data, size_t size, void (*passed)(const void *data, size_t size));
// Folds more bytes into an earlier hash.
uint64_t uf_hash_more(uint64_t hash, const void *data, size_t size);

// A seeded sequence of random numbers; any state is a valid seed.
uint64_t uf_random(uint64_t *state);
// Uniform in [-1, 1).
double uf_random_unit(uint64_t *state);

#endif
