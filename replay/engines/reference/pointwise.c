// Ops whose every output element is a formula of one element of each source.
#include "replay/engines/reference/op.h"

#include <math.h>

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

// Unlike fmin and fmax, this lets NaN through.
static double clamp(double x, double low, double high)
{
    double capped = x > high ? high : x;
    return capped < low ? low : capped;
}

// (1 + tanh u) / 2 is sigmoid(2u), which keeps its digits for negative u.
static double gelu(double x)
{
    return x * sigmoid(2 * sqrt(2 / UF_PI) * (x + 0.044715 * x * x * x));
}

static double gelu_erf(double x)
{
    return x / 2 * erfc(-x * sqrt(0.5));
}

static double xielu(double x, const double *p)
{
    return p[3] * x + (x > 0 ? p[2] * x * x : p[1] * (expm1(fmin(x, p[4])) - x));
}

static double swiglu_oai(double gate, double linear, double alpha, double limit)
{
    double capped = clamp(gate, -INFINITY, limit);
    return capped * sigmoid(alpha * capped) * (clamp(linear, -limit, limit) + 1);
}

static double swiglu_clamp(double gate, double linear, double limit)
{
    double capped = clamp(gate, -INFINITY, limit);
    return capped * sigmoid(capped) * clamp(linear, -limit, limit);
}

// X(op, form, parameters, formula of a, b and p). A gated op takes its gate as `a`.
// clang-format off
#define FORMULAS(X) \
    X(ADD,         BINARY, 0,    a + b)                           \
    X(ADD1,        BINARY, 0,    a + b)                           \
    X(SUB,         BINARY, 0,    a - b)                           \
    X(MUL,         BINARY, 0,    a * b)                           \
    X(DIV,         BINARY, 0,    a / b)                           \
    X(SQR,         UNARY,  0,    a * a)                           \
    X(SQRT,        UNARY,  0,    sqrt(a))                         \
    X(LOG,         UNARY,  0,    log(a))                          \
    X(SIN,         UNARY,  0,    sin(a))                          \
    X(COS,         UNARY,  0,    cos(a))                          \
    X(SCALE,       UNARY,  0x3,  a * p[0] + p[1])                 \
    X(CLAMP,       UNARY,  0x3,  clamp(a, p[0], p[1]))            \
    X(LEAKY_RELU,  UNARY,  0x1,  a > 0 ? a : a * p[0])            \
    X(FILL,        UNARY,  0x1,  p[0])                            \
    X(ABS,         UNARY,  0,    fabs(a))                         \
    X(SGN,         UNARY,  0,    (a > 0) - (a < 0))               \
    X(NEG,         UNARY,  0,    -a)                              \
    X(STEP,        UNARY,  0,    a > 0)                           \
    X(TANH,        UNARY,  0,    tanh(a))                         \
    X(ELU,         UNARY,  0,    a > 0 ? a : expm1(a))            \
    X(RELU,        UNARY,  0,    fmax(a, 0))                      \
    X(SIGMOID,     UNARY,  0,    sigmoid(a))                      \
    X(GELU,        UNARY,  0,    gelu(a))                         \
    X(GELU_QUICK,  UNARY,  0,    a * sigmoid(1.702 * a))          \
    X(GELU_ERF,    UNARY,  0,    gelu_erf(a))                     \
    X(SILU,        UNARY,  0,    a * sigmoid(a))                  \
    X(HARDSWISH,   UNARY,  0,    a * clamp(a / 6 + 0.5, 0, 1))    \
    X(HARDSIGMOID, UNARY,  0,    clamp(a / 6 + 0.5, 0, 1))        \
    X(EXP,         UNARY,  0,    exp(a))                          \
    X(EXPM1,       UNARY,  0,    expm1(a))                        \
    X(SOFTPLUS,    UNARY,  0,    ref_softplus(a))                 \
    X(XIELU,       UNARY,  0x1e, xielu(a, p))                     \
    X(FLOOR,       UNARY,  0,    floor(a))                        \
    X(CEIL,        UNARY,  0,    ceil(a))                         \
    X(ROUND,       UNARY,  0,    round(a))                        \
    X(TRUNC,       UNARY,  0,    trunc(a))                        \
    X(REGLU,       GATED,  0x2,  fmax(a, 0) * b)                  \
    X(GEGLU,       GATED,  0x2,  gelu(a) * b)                     \
    X(GEGLU_ERF,   GATED,  0x2,  gelu_erf(a) * b)                 \
    X(GEGLU_QUICK, GATED,  0x2,  a * sigmoid(1.702 * a) * b)      \
    X(SWIGLU,      GATED,  0x2,  a * sigmoid(a) * b)              \
    X(SWIGLU_OAI,  GATED,  0xe,  swiglu_oai(a, b, p[2], p[3]))    \
    X(SWIGLU_CLAMP, GATED, 0xa,  swiglu_clamp(a, b, p[3]))
// clang-format on

#define X(name, form, params, value)                                                               \
    static double formula_##name(double a, double b, const double *p)                              \
    {                                                                                              \
        (void)a, (void)b, (void)p;                                                                 \
        return value;                                                                              \
    }
FORMULAS(X)
#undef X

// `b` is repeated along the row.
static void apply(const ref_call *call, const double *a, const double *b, int64_t b_count,
                  double *y)
{
    double p[5];
    for (int i = 0; i < (int)UF_COUNT(p); i++)
        p[i] = uf_param_float(call->node, i);
    for (int64_t start = 0; start < call->node->ne[0]; start += b_count)
        for (int64_t i = 0; i < b_count; i++)
            y[start + i] = call->op->formula(a[start + i], b[i], p);
}

static void unary_row(ref_worker *worker, ref_coord at, double *y)
{
    const double *x = ref_row(worker, 0, at);
    apply(worker->call, x, x, worker->call->node->ne[0], y);
}

static const char *check_binary(const ref_call *call)
{
    REF_NEED(ref_tiles(call->src[1], call->node), REF_BAD_SHAPES);
    REF_NEED(call->node->op != UF_OP_ADD1 || uf_elements(call->src[1]) == 1, REF_BAD_SHAPES);
    return ref_check_same_shape(call);
}

static void binary_row(ref_worker *worker, ref_coord at, double *y)
{
    const ref_call *call = worker->call;
    apply(call, ref_row(worker, 0, at), ref_row(worker, 1, at), call->src[1]->ne[0], y);
}

static const char *check_gated(const ref_call *call)
{
    const uf_tensor *x = call->src[0];
    REF_NEED(call->node->params[1] == 0 || call->node->params[1] == 1, REF_BAD_PARAMS);
    if (call->src[1])
        return uf_same_shape(call->src[1], x) ? ref_check_same_shape(call) : REF_BAD_SHAPES;
    REF_NEED(ref_has_shape(call->node, x->ne[0] / 2, x->ne[1], x->ne[2], x->ne[3]), REF_BAD_SHAPES);
    return NULL;
}

// A single source holds both halves, the gate first unless they are swapped.
static void gated_row(ref_worker *worker, ref_coord at, double *y)
{
    const ref_call *call = worker->call;
    const double *x = ref_row(worker, 0, at);
    int64_t width = call->node->ne[0];
    if (call->src[1])
        apply(call, x, ref_row(worker, 1, at), width, y);
    else if (call->node->params[1])
        apply(call, x + width, x, width, y);
    else
        apply(call, x, x + width, width, y);
}

static const char *check_add_id(const ref_call *call)
{
    const int64_t *ne = call->node->ne;
    REF_NEED(ne[3] == 1 && ref_has_shape(call->src[1], ne[0], call->src[1]->ne[1], 1, 1) &&
                 ref_has_shape(call->src[2], ne[1], ne[2], 1, 1),
             REF_BAD_SHAPES);
    return ref_check_same_shape(call);
}

static int64_t bias_count(const ref_call *call)
{
    return call->src[1]->ne[1];
}

static void add_id_row(ref_worker *worker, ref_coord at, double *y)
{
    const ref_call *call = worker->call;
    ref_coord bias = {.i1 = (int64_t)ref_element(call, 2, at.i1, (ref_coord){.i1 = at.i2})};
    apply(call, ref_row(worker, 0, at), ref_row(worker, 1, bias), call->node->ne[0], y);
}

enum { UPPER_WITH_DIAGONAL, UPPER, LOWER_WITH_DIAGONAL, LOWER };

static const char *check_tri(const ref_call *call)
{
    REF_NEED(call->node->params[0] >= 0 && call->node->params[0] <= LOWER, REF_BAD_PARAMS);
    return ref_check_same_shape(call);
}

static void tri_row(ref_worker *worker, ref_coord at, double *y)
{
    const uf_tensor *node = worker->call->node;
    const double *x = ref_row(worker, 0, at);
    bool upper = node->params[0] <= UPPER;
    bool diagonal =
        node->params[0] == UPPER_WITH_DIAGONAL || node->params[0] == LOWER_WITH_DIAGONAL;
    for (int64_t i = 0; i < node->ne[0]; i++)
        y[i] = (i == at.i1 ? diagonal : (i > at.i1) == upper) ? x[i] : 0;
}

static const char *check_causal_mask(const ref_call *call)
{
    return call->node->params[0] >= 0 ? ref_check_same_shape(call) : REF_BAD_PARAMS;
}

static void causal_mask_row(ref_worker *worker, ref_coord at, double *y)
{
    const uf_tensor *node = worker->call->node;
    const double *x = ref_row(worker, 0, at);
    for (int64_t i = 0; i < node->ne[0]; i++)
        y[i] = i > node->params[0] + at.i1 ? -INFINITY : x[i];
}

#define UNARY "ff", ref_check_same_shape, .row = unary_row
#define BINARY "fff", check_binary, .row = binary_row
#define GATED "ffF", check_gated, .row = gated_row

// clang-format off
const ref_op ref_pointwise_ops[] = {
#define X(name, form, params, value) {UF_OP_##name, params, form, .formula = formula_##name},
    FORMULAS(X)
#undef X
    {UF_OP_ADD_ID, 0, "fffi", check_add_id, .row = add_id_row, .formula = formula_ADD,
     .bound = bias_count},
    {UF_OP_TRI, 0x1, "ff", check_tri, .row = tri_row},
    {UF_OP_DIAG_MASK_INF, 0x1, "ff", check_causal_mask, .row = causal_mask_row},
    {0},
};
// clang-format on
