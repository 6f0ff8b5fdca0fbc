// The means by which node_recipes.c draws a test_node.
#ifndef UF_TEST_NODE_MAKER_H
#define UF_TEST_NODE_MAKER_H

#include "tests/support/one_node.h"

// The most irregular strides that a tensor may get.
typedef enum maker_layout {
    DENSE,
    SPACED,    // gaps between rows, which are evenly spaced throughout
    SHUFFLED,  // gaps anywhere, and dimensions 1 to 3 in any order
    SCATTERED, // dimension 0 too
} maker_layout;

typedef enum maker_data {
    UNIFORM,  // in [low, high]
    DISTINCT, // each row holds different whole numbers in [0, high)
    MASK,     // uniform, with runs of minus infinity, but never at the start of a row
    DOMINANT, // uniform, with 2 added on the diagonal
} maker_data;

typedef struct maker_shape {
    int64_t ne[UF_MAX_DIMS];
} maker_shape;
#define SHAPE(...) ((maker_shape){{__VA_ARGS__}}) // dimensions left out are 1

typedef struct maker_content {
    maker_data data;
    double low, high;
} maker_content;

typedef struct maker {
    test_node *test;
    uf_op op;
    uf_type_id type;
    uint64_t seed;
    maker_content contents[UF_MAX_SOURCES + 1];
    bool latest; // the seed had TEST_LATEST_FORMS
} maker;

// In [low, high].
int64_t maker_pick(maker *m, int64_t low, int64_t high);
bool maker_coin(maker *m);
// Adds a source. Its content, in [-1, 1] at first, may be changed through the result.
maker_content *maker_source(maker *m, int slot, uf_type_id type, maker_shape shape,
                            maker_layout layout);
void maker_output(maker *m, uf_type_id type, maker_shape shape);
// Makes the output a view of all of the source that was added last.
void maker_output_in_place(maker *m);
void maker_int(maker *m, int index, int64_t value);
void maker_real(maker *m, int index, double value);

// Adds the sources, the output and the parameters. False if the op has no form with m->type.
bool maker_draw(maker *m);

#endif
