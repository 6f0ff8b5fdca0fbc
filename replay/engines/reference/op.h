// What the reference's ops are made of. An op is one row of a family's table and one function.
#ifndef UF_REFERENCE_OP_H
#define UF_REFERENCE_OP_H

#include "core/graph/values.h"

typedef struct ref_op ref_op;

// One node. No source that is read shares a byte with the output.
typedef struct ref_call {
    const ref_op *op;
    const uf_tensor *node, *src[UF_MAX_SOURCES];
    const uint8_t *in[UF_MAX_SOURCES]; // NULL while the node is only being checked
    uint8_t *out;
    bool rounds; // see uf_reference_compute_at
} ref_call;

// One thread's view of a call.
typedef struct ref_worker {
    const ref_call *call;
    const void *context;
    double *scratch;
    uint64_t mark; // the op's own, to remember what `scratch` holds; starts as 0
    double *rows[UF_MAX_SOURCES];
    uint64_t held[UF_MAX_SOURCES];
} ref_worker;

// The coordinates of a row.
typedef struct ref_coord {
    int64_t i1, i2, i3;
} ref_coord;

struct ref_op {
    uf_op id; // UF_OP_NONE ends a table
    // The parameters that the op understands, a bit each. Any other must be 0, so that a fork's or
    // a later release's addition is refused and not ignored.
    uint16_t params;
    // A letter for the output's type, then one per source; a capital marks an optional source.
    // s: F32   f: F32, F16 or BF16   n: any known type   a: any type, known or not
    // i: I32   l: I32 or I64         x: a source that is never read
    const char *types;
    // NULL if the shapes and parameters make sense, else what is wrong. Types are already checked,
    // the output is not empty, and no dimension exceeds INT32_MAX. Sources may be empty.
    const char *(*check)(const ref_call *call);

    // One of these two. `row` fills one row of the output, and has a source row's worth of scratch.
    void (*row)(ref_worker *worker, ref_coord at, double *y);
    void (*whole)(const ref_call *call);

    // For ops that share their `row`. `p` holds the node's parameters as numbers.
    double (*formula)(double a, double b, const double *p);
    // What the values of the integer source must stay below, if they are indices.
    int64_t (*bound)(const ref_call *call);
    // NULL if the sources' values keep what the node promises of them, else what is wrong.
    const char *(*check_values)(const ref_call *call);
};

extern const ref_op ref_pointwise_ops[], ref_rowwise_ops[], ref_rope_ops[], ref_layout_ops[],
    ref_product_ops[], ref_attention_ops[], ref_recurrent_ops[];

// For `check` functions.
#define REF_NEED(condition, reason)                                                                \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return reason;                                                                         \
    } while (0)
#define REF_BAD_SHAPES "its shapes do not fit together"
#define REF_BAD_PARAMS "a parameter is out of range"

bool ref_has_shape(const uf_tensor *tensor, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3);
bool ref_divides(int64_t part, int64_t whole);
// Whether repeating `part` along every dimension gives the shape of `whole`.
bool ref_tiles(const uf_tensor *part, const uf_tensor *whole);
const char *ref_check_same_shape(const ref_call *call);

// The narrowest format that a node lets a backend use, in ggml's numbers.
enum { REF_ANY_PRECISION = 0, REF_F32 = 10, REF_BF16 = 15, REF_F16 = 20, REF_8_BITS = 30 };
// Sums in a format coarser than F16 may be further from the true result than any op's limit.
const char *ref_check_accumulator(int32_t precision);

ref_coord ref_coord_of(const uf_tensor *tensor, uint64_t row);
uint64_t ref_offset(const uf_tensor *tensor, int64_t i0, ref_coord at);
// A row of a source, valid until the next of that slot. Coordinates wrap, which is broadcasting.
const double *ref_row(ref_worker *worker, int slot, ref_coord at);
// One element of a source that is not quantised.
double ref_element(const ref_call *call, int slot, int64_t i0, ref_coord at);
// Writes `count` values to a row of the output, from element `i0` on.
void ref_store(const ref_call *call, int64_t i0, ref_coord at, const double *values, int64_t count);

// Independent pieces of one node's work.
typedef struct ref_work {
    void (*run)(ref_worker *worker, uint64_t piece);
    uint64_t pieces;
    double cost;      // roughly the multiplications in one piece: small work stays on one thread
    uint64_t scratch; // doubles per thread
    const void *context;
} ref_work;

void ref_run_parallel(const ref_call *call, ref_work work);

// Sums are taken in a fixed order, so that every processor gives the same bits.
double ref_dot(const double *a, const double *b, int64_t count);
enum { REF_DOTS = 4 };
// The products of REF_DOTS rows with every column. All are `depth` long, and lie end to end.
void ref_dots(const double *rows, const double *columns, int64_t column_count, int64_t depth,
              double (*sums)[REF_DOTS]);
// y = keep y + weight x.
void ref_blend(double *restrict y, double keep, const double *restrict x, double weight,
               int64_t count);
double ref_softplus(double x);

#endif
