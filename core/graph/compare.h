// How far two results are apart, and how far they may be.
#ifndef UF_COMPARE_H
#define UF_COMPARE_H

#include "core/graph/graph.h"

typedef struct uf_tolerance {
    double nmse;
    double floor; // absolute errors below this are rounding, however small the values
} uf_tolerance;

typedef struct uf_difference {
    double nmse; // infinite if a finite value was expected and another came, or a mask is lost
    // The largest squared error of one element, relative to its surroundings. A few wrong elements
    // among millions vanish in the NMSE, but not here. Under a quarter of the tolerance, it may be
    // an upper bound, and no element is singled out as the worst.
    double peak;
    double rms, largest; // absolute errors
    uint64_t compared, wrong;
    uint64_t first_wrong, last_wrong, worst; // element numbers
    double got, expected;                    // at `worst`
    bool informative;                        // something finite and not zero was expected
} uf_difference;

// Compares two contents of a tensor. Elements that both sides left as they are in `before`, which
// may be NULL, were not written and do not count; nor do those where no finite value is expected,
// unless a mask of minus infinity is lost.
uf_difference uf_compare(const uf_tensor *tensor, const void *got, const void *expected,
                         const void *before, uf_tolerance tolerance);

// Compares indices by the values that they pick from the rows of `source`, so that the other side
// of a tie is no error. Unless `ordered`, each row is a set.
uf_difference uf_compare_picks(const uf_tensor *indices, const void *got, const void *expected,
                               const uf_tensor *source, const void *values, bool ordered,
                               uf_tolerance tolerance);

// What a correct kernel stays under for this node.
uf_tolerance uf_node_tolerance(const uf_graph *graph, int32_t index);
uf_tolerance uf_wider(uf_tolerance a, uf_tolerance b);

// Whether a difference is a fault. `noise`, which may be NULL, is the difference that rounding the
// inputs makes: where the op amplifies that, a correct kernel has a larger error too.
bool uf_exceeds(const uf_difference *difference, uf_tolerance tolerance,
                const uf_difference *noise);

#endif
