// Rotary position embedding: pairs of a row turn by an angle that grows with the token's position.
#include "replay/engines/reference/op.h"

#include <math.h>

enum {
    DIMS = 1,
    MODE,
    CONTEXT = 4,
    BASE,
    FREQ_SCALE,
    YARN,
    GAIN,
    FAST,
    SLOW,
    SECTIONS,
    FIRST = 15
};
enum { ADJACENT = 0, HALVES = 2, SECTIONED = 8, VISION = 24, INTERLEAVED = 40 };
enum { AXES = 4 };

static int64_t pair_count(const uf_tensor *node)
{
    return node->params[MODE] == VISION ? node->params[DIMS] : node->params[DIMS] / 2;
}

static int64_t section_period(const uf_tensor *node)
{
    const int32_t *sections = node->params + SECTIONS;
    return (int64_t)sections[0] + sections[1] + sections[2] + sections[3];
}

static const char *check_sections(const uf_tensor *node)
{
    const int32_t *sections = node->params + SECTIONS;
    for (int axis = 0; axis < AXES; axis++) {
        REF_NEED(sections[axis] >= 0, REF_BAD_PARAMS);
        REF_NEED(node->params[MODE] != VISION || !axis || !sections[axis] || sections[axis - 1],
                 "a gap in the sections of the vision mode is not implemented");
    }
    REF_NEED(section_period(node) > sections[3] && section_period(node) <= node->ne[0],
             REF_BAD_PARAMS);
    return NULL;
}

static const char *check_rope(const ref_call *call)
{
    const uf_tensor *node = call->node, *factors = call->src[2];
    int64_t mode = node->params[MODE], dims = node->params[DIMS], first = node->params[FIRST];
    REF_NEED(mode == ADJACENT || mode == HALVES || mode == SECTIONED || mode == VISION ||
                 mode == INTERLEAVED,
             "its mode is not implemented");
    REF_NEED(dims >= 0 && dims % 2 == 0 && first >= 0 && first % 2 == 0 &&
                 first + dims <= node->ne[0],
             REF_BAD_PARAMS);
    REF_NEED(mode != VISION || (2 * dims == node->ne[0] && !first), REF_BAD_PARAMS);
    REF_NEED(ref_has_shape(call->src[1], node->ne[2] * (mode & SECTIONED ? AXES : 1), 1, 1, 1),
             REF_BAD_SHAPES);
    REF_NEED(!factors || (uf_elements(factors) && factors->ne[0] >= pair_count(node)),
             REF_BAD_SHAPES);
    const char *reason = mode & SECTIONED ? check_sections(node) : NULL;
    return reason ? reason : ref_check_same_shape(call);
}

// Which of a token's positions turns a pair, and the power of the frequency ratio that it has.
static int pair_axis(const uf_tensor *node, int64_t pair, int64_t *power)
{
    const int32_t *sections = node->params + SECTIONS;
    *power = pair;
    if (!(node->params[MODE] & SECTIONED))
        return 0;
    int64_t slot = pair % section_period(node);
    if (node->params[MODE] == INTERLEAVED)
        return slot / 3 < sections[slot % 3] ? (int)(slot % 3) : 3;
    int axis = 0;
    while (slot >= sections[axis])
        slot -= sections[axis++];
    if (node->params[MODE] == VISION)
        *power = slot;
    return axis;
}

// The pair that makes so many turns within the context that the model was trained on.
static double pair_with_turns(const uf_tensor *node, double turns)
{
    return node->params[DIMS] / 2.0 * log(node->params[CONTEXT] / (2 * UF_PI * turns)) /
           log((double)uf_param_float(node, BASE));
}

// YaRN leaves fast pairs at their own frequency, scales slow ones, and ramps in between.
static double unscaled_share(const uf_tensor *node, int64_t pair)
{
    if (uf_param_float(node, YARN) == 0)
        return 0;
    double from = fmax(0, floor(pair_with_turns(node, uf_param_float(node, FAST))));
    double to =
        fmin(node->params[DIMS] - 1, ceil(pair_with_turns(node, uf_param_float(node, SLOW))));
    double ramp = fmin(1, fmax(0, ((double)pair - from) / fmax(0.001, to - from)));
    return (1 - ramp) * uf_param_float(node, YARN);
}

// A cosine and a sine per pair.
static void fill_turns(ref_worker *worker, int64_t token, double *turns)
{
    const ref_call *call = worker->call;
    const uf_tensor *node = call->node;
    // Every backend is handed this ratio in single precision, so its rounding is part of the op.
    double ratio = powf(uf_param_float(node, BASE), -2.0F / (float)node->params[DIMS]);
    double scale = uf_param_float(node, FREQ_SCALE), gain = uf_param_float(node, GAIN);
    if (uf_param_float(node, YARN) != 0)
        gain *= 1 - 0.1 * log(scale);
    for (int64_t pair = 0; pair < pair_count(node); pair++) {
        int64_t power, axis = pair_axis(node, pair, &power);
        double position = ref_element(call, 1, axis * node->ne[2] + token, (ref_coord){0});
        double share = unscaled_share(node, pair);
        double angle = position * pow(ratio, (double)power) * (share + (1 - share) * scale);
        if (call->src[2])
            angle /= ref_element(call, 2, pair, (ref_coord){0});
        turns[2 * pair] = gain * cos(angle);
        turns[2 * pair + 1] = gain * sin(angle);
    }
}

static void rope_row(ref_worker *worker, ref_coord at, double *y)
{
    const uf_tensor *node = worker->call->node;
    if (worker->mark != (uint64_t)at.i2 + 1)
        fill_turns(worker, at.i2, worker->scratch);
    worker->mark = (uint64_t)at.i2 + 1;
    const double *x = ref_row(worker, 0, at);
    for (int64_t i = 0; i < node->ne[0]; i++)
        y[i] = x[i];
    bool adjacent = node->params[MODE] == ADJACENT;
    for (int64_t pair = 0, pairs = pair_count(node); pair < pairs; pair++) {
        int64_t re = node->params[FIRST] + (adjacent ? 2 * pair : pair);
        int64_t im = re + (adjacent ? 1 : pairs);
        double cosine = worker->scratch[2 * pair], sine = worker->scratch[2 * pair + 1];
        y[re] = x[re] * cosine - x[im] * sine;
        y[im] = x[re] * sine + x[im] * cosine;
    }
}

const ref_op ref_rope_ops[] = {
    {UF_OP_ROPE, 0xfff6, "ffiS", check_rope, .row = rope_row},
    {0},
};
