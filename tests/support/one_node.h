// Seeded graphs of one node, with random shapes, strides, parameters and data, for comparing
// engines. They keep to the layouts that ggml's constructors and CPU backend accept.
#ifndef UF_TEST_ONE_NODE_H
#define UF_TEST_ONE_NODE_H

#include "replay/engines/common/engine.h"

enum { TEST_NODE_BUFFER = 1 };

typedef struct test_node {
    uf_arena arena;
    uf_graph graph; // tensor 0 is the node, and the others are its sources
    uint8_t *bytes; // all of TEST_NODE_BUFFER before the node runs; the output holds numbers too
    uint64_t size;
} test_node;

// In a seed: draw the parameters and sources that ops have gained up to ggml 0.29.
enum { TEST_LATEST_FORMS = 1 << 30 };

// `type` is the one that varies for this op: of the weights, the cache, one side of a copy, or the
// operands. False, with nothing to free, if the op has no such form.
bool test_node_make(test_node *test, uf_op op, uf_type_id type, uint64_t seed);
void test_node_free(test_node *test);
// The op, and every tensor's type, shape and strides, for a failure's message.
const char *test_node_describe(test_node *test);

// Runs it in a new buffer, which it releases. Returns all the buffer's bytes, or NULL.
uint8_t *test_node_run(test_node *test, uf_engine *engine, uf_error *error);
// NMSE of the output between two such results. Infinite if they differ in any byte outside the
// output, or in where they are not finite.
double test_node_error(test_node *test, const uint8_t *expected, const uint8_t *got);
// The op's limit, with room for the rounding of the output's type.
double test_node_limit(const test_node *test);

// Random numbers in [low, high] for a float type, and for a quantised one random blocks whose
// values are of about the size of 1. `count` is a whole number of blocks.
void test_fill(uf_type_id type, void *bytes, size_t count, double low, double high, uint64_t *seed);

#endif
