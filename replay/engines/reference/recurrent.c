// Ops that carry a state from token to token. The output of a scan holds every token's result,
// then slots for the states after the last tokens. A slot that no token fills is left alone.
#include "replay/engines/reference/op.h"

#include <math.h>

static const char *check_ssm_conv(const ref_call *call)
{
    const int64_t *ne = call->node->ne;
    int64_t taps = call->src[1]->ne[0];
    REF_NEED(taps && ne[3] == 1 && ref_has_shape(call->src[1], taps, ne[0], 1, 1) &&
                 ref_has_shape(call->src[0], ne[1] + taps - 1, ne[0], ne[2], 1),
             REF_BAD_SHAPES);
    return NULL;
}

// Neighbours in the output, so that they are stored together.
enum { CHANNELS = 32 };

static int64_t channel_blocks(const ref_call *call)
{
    return (call->node->ne[0] + CHANNELS - 1) / CHANNELS;
}

static void convolve_channels(ref_worker *worker, uint64_t piece)
{
    const ref_call *call = worker->call;
    int64_t first = (int64_t)piece % channel_blocks(call) * CHANNELS;
    int64_t sequence = (int64_t)piece / channel_blocks(call), tokens = call->node->ne[1];
    int64_t count = UF_MIN(CHANNELS, call->node->ne[0] - first);
    for (int64_t c = 0; c < count; c++) {
        ref_coord at = {first + c, sequence, 0};
        const double *x = ref_row(worker, 0, at), *taps = ref_row(worker, 1, at);
        for (int64_t token = 0; token < tokens; token++)
            worker->scratch[token * CHANNELS + c] = ref_dot(x + token, taps, call->src[1]->ne[0]);
    }
    for (int64_t token = 0; token < tokens; token++)
        ref_store(call, first, (ref_coord){token, sequence, 0}, worker->scratch + token * CHANNELS,
                  count);
}

static void ssm_conv(const ref_call *call)
{
    uint64_t size = CHANNELS * (uint64_t)call->node->ne[1];
    ref_run_parallel(call, (ref_work){convolve_channels,
                                      (uint64_t)(channel_blocks(call) * call->node->ne[2]),
                                      32.0 * (double)size, .scratch = size});
}

// One head of one sequence is a piece of work. Its state has `width` rows of `depth` numbers.
typedef struct scan {
    int64_t depth, width, heads, tokens, sequences, slots;
    bool newest_last;
} scan;

// Takes the head's state from before the token to after it, and fills `width` results.
// `at` is (head, token, sequence).
typedef void scan_step(ref_worker *worker, const scan *s, ref_coord at, double *state, double *y);

typedef struct scan_work {
    scan shape;
    int state_slot;
    // The number of the head's first state in that source, which is contiguous.
    int64_t (*first_state)(const ref_call *call, const scan *s, ref_coord at);
    scan_step *step;
} scan_work;

static const char *check_scan_output(const ref_call *call, const scan *s, int state_slot)
{
    // In floating point, since a damaged trace's numbers may overflow; sane ones are exact.
    double per_unit = (double)s->tokens + (double)s->slots * (double)s->depth;
    double units = (double)s->width * (double)s->heads * (double)s->sequences;
    REF_NEED(s->slots > 0 && s->depth > 0 && (double)uf_elements(call->node) == per_unit * units,
             REF_BAD_SHAPES);
    REF_NEED(uf_is_contiguous(call->node) && uf_is_contiguous(call->src[state_slot]),
             "its state is not contiguous");
    return NULL;
}

static void store_flat(const ref_call *call, int64_t first, const double *values, int64_t count)
{
    uf_encode(UF_TYPE_F32, values, (size_t)count, call->out + (size_t)first * sizeof(float));
}

static void scan_head(ref_worker *worker, uint64_t piece)
{
    const ref_call *call = worker->call;
    const scan_work *work = worker->context;
    const scan *s = &work->shape;
    int64_t size = s->depth * s->width, all_heads = s->heads * s->sequences;
    double *state = worker->scratch, *y = state + size;
    ref_coord at = {(int64_t)piece % s->heads, 0, (int64_t)piece / s->heads};
    size_t first = (size_t)(work->first_state(call, s, at) * size);
    uf_decode(UF_TYPE_F32, call->in[work->state_slot] + first * sizeof(float), (size_t)size, state);
    for (; at.i2 < s->tokens; at.i2++) {
        work->step(worker, s, at, state, y);
        store_flat(call, ((at.i3 * s->tokens + at.i2) * s->heads + at.i1) * s->width, y, s->width);
        int64_t age = s->tokens - 1 - at.i2, slot = s->newest_last ? s->slots - 1 - age : age;
        if (age < s->slots)
            store_flat(
                call, all_heads * s->tokens * s->width + (slot * all_heads + (int64_t)piece) * size,
                state, size);
    }
}

// A step has `depth` doubles of its own after the `width` results.
static void run_scan(const ref_call *call, scan_work work)
{
    const scan *s = &work.shape;
    int64_t size = s->depth * s->width;
    ref_run_parallel(call, (ref_work){scan_head, (uint64_t)(s->heads * s->sequences),
                                      8.0 * (double)size * (double)s->tokens,
                                      (uint64_t)(size + s->width + s->depth), &work});
}

enum { SSM_STATE, SSM_X, SSM_DT, SSM_A, SSM_B, SSM_C, SSM_IDS };

// Builds from before snapshots leave their count 0.
static scan ssm_shape(const ref_call *call)
{
    const int64_t *x = call->src[SSM_X]->ne;
    int32_t slots = call->node->params[0];
    return (scan){call->src[SSM_STATE]->ne[0], x[0], x[1], x[2], x[3], slots ? slots : 1, false};
}

static const char *check_ssm_scan(const ref_call *call)
{
    const uf_tensor *const *src = call->src;
    scan s = ssm_shape(call);
    int64_t groups = src[SSM_B]->ne[1];
    REF_NEED(s.tokens && src[SSM_STATE]->ne[1] == s.width && src[SSM_STATE]->ne[2] == s.heads &&
                 ref_has_shape(src[SSM_DT], s.heads, s.tokens, s.sequences, 1) &&
                 ref_has_shape(src[SSM_A], src[SSM_A]->ne[0] == 1 ? 1 : s.depth, s.heads, 1, 1) &&
                 ref_has_shape(src[SSM_B], s.depth, groups, s.tokens, s.sequences) &&
                 uf_same_shape(src[SSM_B], src[SSM_C]) && ref_divides(groups, s.heads) &&
                 ref_has_shape(src[SSM_IDS], s.sequences, 1, 1, 1),
             REF_BAD_SHAPES);
    return check_scan_output(call, &s, SSM_STATE);
}

static int64_t stored_states(const ref_call *call)
{
    return call->src[SSM_STATE]->ne[3];
}

static int64_t ssm_first_state(const ref_call *call, const scan *s, ref_coord at)
{
    return (int64_t)ref_element(call, SSM_IDS, at.i3, (ref_coord){0}) * s->heads + at.i1;
}

// Single precision with fused multiply-adds, as a processor with AVX2 computes it.
static float rounded_ssm_row(double *state, int64_t depth, float dt, float x, const double *a,
                             const double *b, const double *c)
{
    float step = dt > 20 ? dt : logf(1 + expf(dt)), sum = 0;
    for (int64_t i = 0; i < depth; i++) {
        state[i] = fmaf((float)state[i], expf(step * (float)a[i]), (float)b[i] * (x * step));
        sum = fmaf((float)state[i], (float)c[i], sum);
    }
    return sum;
}

// A decays each state dimension (Mamba), or all of them alike (Mamba-2).
static void ssm_step(ref_worker *worker, const scan *s, ref_coord at, double *state, double *y)
{
    const ref_call *call = worker->call;
    ref_coord group = {at.i1 / (s->heads / call->src[SSM_B]->ne[1]), at.i2, at.i3};
    const double *x = ref_row(worker, SSM_X, at), *a = ref_row(worker, SSM_A, at);
    const double *b = ref_row(worker, SSM_B, group), *c = ref_row(worker, SSM_C, group);
    double dt = ref_element(call, SSM_DT, at.i1, (ref_coord){at.i2, at.i3, 0});
    if (call->rounds && call->src[SSM_A]->ne[0] > 1) {
        for (int64_t j = 0; j < s->width; j++)
            y[j] = rounded_ssm_row(state + j * s->depth, s->depth, (float)dt, (float)x[j], a, b, c);
        return;
    }
    double *decay = y + s->width;
    dt = ref_softplus(dt);
    for (int64_t i = 0; i < s->depth; i++)
        decay[i] = i < call->src[SSM_A]->ne[0] ? exp(dt * a[i]) : decay[0];
    for (int64_t j = 0; j < s->width; j++, state += s->depth) {
        for (int64_t i = 0; i < s->depth; i++)
            state[i] = state[i] * decay[i] + dt * x[j] * b[i];
        y[j] = ref_dot(state, c, s->depth);
    }
}

static void ssm_scan(const ref_call *call)
{
    run_scan(call, (scan_work){ssm_shape(call), SSM_STATE, ssm_first_state, ssm_step});
}

enum { NET_Q, NET_K, NET_V, NET_GATE, NET_BETA, NET_STATE };

// Three forms share this op's name. The latest states its slots in a parameter, newest first. The
// one before gives its state source as many slots, newest last. The first has only one.
static scan delta_net_shape(const ref_call *call)
{
    const int64_t *v = call->src[NET_V]->ne;
    scan s = {v[0], v[0], v[1], v[2], v[3], call->node->params[0], call->node->params[0] == 0};
    if (s.newest_last && uf_elements(call->src[NET_V]))
        s.slots = (int64_t)uf_elements(call->src[NET_STATE]) / (v[0] * v[1] * v[3]) / v[0];
    return s;
}

static int64_t own_first_state(const ref_call *call, const scan *s, ref_coord at)
{
    (void)call;
    return at.i3 * (s->newest_last ? s->slots : 1) * s->heads + at.i1;
}

static const char *check_delta_net(const ref_call *call)
{
    const uf_tensor *const *src = call->src;
    scan s = delta_net_shape(call);
    for (int slot = NET_Q; slot <= NET_K; slot++)
        REF_NEED(src[slot]->ne[0] == s.depth && ref_divides(src[slot]->ne[1], s.heads) &&
                     src[slot]->ne[2] == s.tokens && ref_divides(src[slot]->ne[3], s.sequences),
                 REF_BAD_SHAPES);
    int64_t gates = src[NET_GATE]->ne[0] == 1 ? 1 : s.depth;
    REF_NEED(s.tokens && call->node->ne[0] == s.width * s.heads &&
                 ref_has_shape(src[NET_GATE], gates, s.heads, s.tokens, s.sequences) &&
                 ref_has_shape(src[NET_BETA], 1, s.heads, s.tokens, s.sequences),
             REF_BAD_SHAPES);
    const char *reason = check_scan_output(call, &s, NET_STATE);
    REF_NEED(!reason, reason);
    int64_t one = s.depth * s.width * s.heads;
    bool fits = s.newest_last && s.slots > 1
                    ? ref_has_shape(src[NET_STATE], one, s.slots, s.sequences, 1)
                    : (int64_t)uf_elements(src[NET_STATE]) == one * s.sequences;
    return fits ? NULL : "its state has the wrong shape";
}

// Heads take the keys' heads in turn, while consecutive sequences share the keys' sequences.
static const double *delta_net_key(ref_worker *worker, const scan *s, int slot, ref_coord at)
{
    at.i3 /= s->sequences / worker->call->src[slot]->ne[3];
    return ref_row(worker, slot, at);
}

static void delta_net_step(ref_worker *worker, const scan *s, ref_coord at, double *state,
                           double *y)
{
    const double *q = delta_net_key(worker, s, NET_Q, at), *k = delta_net_key(worker, s, NET_K, at);
    const double *v = ref_row(worker, NET_V, at), *gate = ref_row(worker, NET_GATE, at);
    double beta = *ref_row(worker, NET_BETA, at), *decay = y + s->width;
    bool per_channel = worker->call->src[NET_GATE]->ne[0] > 1;
    for (int64_t i = 0; i < (per_channel ? s->depth : 1); i++)
        decay[i] = exp(gate[i]);
    double common = per_channel ? 1 : decay[0];
    for (int64_t j = 0; j < s->width; j++, state += s->depth) {
        for (int64_t i = 0; per_channel && i < s->depth; i++)
            state[i] *= decay[i];
        double surprise = v[j] - common * ref_dot(state, k, s->depth);
        ref_blend(state, common, k, beta * surprise, s->depth);
        y[j] = ref_dot(state, q, s->depth) / sqrt((double)s->depth);
    }
}

static void delta_net(const ref_call *call)
{
    run_scan(call, (scan_work){delta_net_shape(call), NET_STATE, own_first_state, delta_net_step});
}

enum { WKV_R, WKV_W, WKV_K, WKV_V, WKV_A, WKV_B, WKV_STATE };

// The sequences' tokens lie one after another in one dimension.
static scan wkv_shape(const ref_call *call)
{
    const int64_t *k = call->src[WKV_K]->ne;
    int64_t sequences = call->src[WKV_STATE]->ne[1];
    return (scan){k[0], k[0], k[1], k[2] / UF_MAX(sequences, 1), sequences, 1, true};
}

static const char *check_wkv(const ref_call *call)
{
    scan s = wkv_shape(call);
    for (int slot = WKV_R; slot < WKV_STATE; slot++)
        REF_NEED(s.tokens &&
                     ref_has_shape(call->src[slot], s.depth, s.heads, s.tokens * s.sequences, 1),
                 REF_BAD_SHAPES);
    const char *reason = check_scan_output(call, &s, WKV_STATE);
    REF_NEED(!reason, reason);
    REF_NEED(ref_has_shape(call->src[WKV_STATE], s.depth * s.width * s.heads, s.sequences, 1, 1),
             "its state has the wrong shape");
    return NULL;
}

static void wkv_step(ref_worker *worker, const scan *s, ref_coord at, double *state, double *y)
{
    const double *in[WKV_STATE];
    for (int slot = WKV_R; slot < WKV_STATE; slot++)
        in[slot] = ref_row(worker, slot, (ref_coord){at.i1, at.i3 * s->tokens + at.i2, 0});
    for (int64_t j = 0; j < s->width; j++, state += s->depth) {
        double recalled = ref_dot(state, in[WKV_A], s->depth);
        for (int64_t i = 0; i < s->depth; i++)
            state[i] =
                state[i] * in[WKV_W][i] + in[WKV_V][j] * in[WKV_K][i] + recalled * in[WKV_B][i];
        y[j] = ref_dot(state, in[WKV_R], s->depth);
    }
}

static void wkv(const ref_call *call)
{
    run_scan(call, (scan_work){wkv_shape(call), WKV_STATE, own_first_state, wkv_step});
}

const ref_op ref_recurrent_ops[] = {
    {UF_OP_SSM_CONV, 0, "sff", check_ssm_conv, .whole = ssm_conv},
    {UF_OP_SSM_SCAN, 0x1, "sssssssi", check_ssm_scan, .whole = ssm_scan, .bound = stored_states},
    {UF_OP_GATED_DELTA_NET, 0x1, "sssssss", check_delta_net, .whole = delta_net},
    {UF_OP_RWKV_WKV7, 0, "ssssssss", check_wkv, .whole = wkv},
    {0},
};
