// Soft-max and flash attention. Both scale their scores, add a mask times the head's ALiBi slope,
// and may have a sink: one more score per head, which takes its share and has no value.
#include "replay/engines/reference/op.h"

#include <math.h>
#include <string.h>

enum { SCALE, MAX_BIAS, SOFTCAP, PRECISION, MOST_KEYS };

// Slopes fall geometrically over the largest power of two of heads; the rest take the gaps.
static double alibi_slope(const uf_tensor *node, int64_t head, int64_t heads)
{
    double max_bias = uf_param_float(node, MAX_BIAS);
    if (!(max_bias > 0))
        return 1;
    double regular = exp2(ilogb((double)heads)), h = (double)head;
    return exp2(-max_bias / regular * (h < regular ? h + 1 : h - regular + 0.5));
}

// `scores` is the shape of the scores: keys, queries, heads, sequences.
static const char *check_mask_and_sinks(const ref_call *call, int mask_slot, const int64_t *scores)
{
    const uf_tensor *mask = call->src[mask_slot], *sinks = call->src[mask_slot + 1];
    REF_NEED(!mask || (mask->ne[0] == scores[0] && mask->ne[1] >= scores[1] &&
                       ref_divides(mask->ne[2], scores[2]) && ref_divides(mask->ne[3], scores[3])),
             "its mask has the wrong shape");
    REF_NEED(!sinks || ref_has_shape(sinks, scores[2], 1, 1, 1), "its sinks have the wrong shape");
    return NULL;
}

static double sink(const ref_call *call, int slot, int64_t head)
{
    return call->src[slot] ? ref_element(call, slot, head, (ref_coord){0}) : -INFINITY;
}

static const char *check_soft_max(const ref_call *call)
{
    const char *reason = check_mask_and_sinks(call, 1, call->node->ne);
    return reason ? reason : ref_check_same_shape(call);
}

static void soft_max_row(ref_worker *worker, ref_coord at, double *y)
{
    const ref_call *call = worker->call;
    const double *x = ref_row(worker, 0, at), *mask = call->src[1] ? ref_row(worker, 1, at) : NULL;
    int64_t count = call->node->ne[0];
    double scale = uf_param_float(call->node, SCALE);
    double slope = alibi_slope(call->node, at.i2, call->node->ne[2]);
    double top = sink(call, 2, at.i2);
    for (int64_t i = 0; i < count; i++) {
        y[i] = scale * x[i] + (mask ? slope * mask[i] : 0);
        top = y[i] > top ? y[i] : top;
    }
    double sum = exp(sink(call, 2, at.i2) - top);
    for (int64_t i = 0; i < count; i++)
        sum += y[i] = exp(y[i] - top);
    for (int64_t i = 0; i < count; i++)
        y[i] /= sum;
}

// ROWS, if there, lists for each sequence the rows of K and V that the mask's columns stand for.
enum { Q, K, V, MASK, SINKS, ROWS };
// Queries that share one decoding of each key and value.
enum { QUERIES = 16 };

static int64_t key_count(const ref_call *call)
{
    return call->src[ROWS] ? call->src[ROWS]->ne[0] : call->src[K]->ne[1];
}

static double key_row(const ref_call *call, int64_t key, int64_t sequence)
{
    return call->src[ROWS] ? ref_element(call, ROWS, key, (ref_coord){.i1 = sequence})
                           : (double)key;
}

static const char *check_attention(const ref_call *call)
{
    const int64_t *q = call->src[Q]->ne, *k = call->src[K]->ne, *v = call->src[V]->ne;
    REF_NEED(q[0] == k[0] && k[1] == v[1] && ref_divides(k[2], q[2]) && ref_divides(v[2], q[2]) &&
                 ref_divides(k[3], q[3]) && ref_divides(v[3], q[3]) &&
                 ref_has_shape(call->node, v[0], q[2], q[1], q[3]),
             REF_BAD_SHAPES);
    REF_NEED(!call->src[ROWS] || (call->src[MASK] && k[3] == 1 && v[3] == 1 &&
                                  ref_has_shape(call->src[ROWS], key_count(call), q[3], 1, 1)),
             REF_BAD_SHAPES);
    REF_NEED(call->node->params[MOST_KEYS] >= 0, REF_BAD_PARAMS);
    const char *reason = ref_check_accumulator(call->node->params[PRECISION]);
    return reason
               ? reason
               : check_mask_and_sinks(call, MASK, (int64_t[]){key_count(call), q[1], q[2], q[3]});
}

// Backends differ on what they make of a mask that shows more than the node promises.
static const char *check_visible_keys(const ref_call *call)
{
    const uf_tensor *mask = call->src[MASK];
    const int64_t *q = call->src[Q]->ne, most = call->node->params[MOST_KEYS];
    for (int64_t row = 0; mask && (most || call->src[ROWS]) && row < q[1] * mask->ne[2] * q[3];
         row++) {
        int64_t sequence = row / q[1] / mask->ne[2], visible = 0;
        ref_coord at = {row % q[1], row / q[1] % mask->ne[2], sequence % mask->ne[3]};
        for (int64_t key = 0; key < mask->ne[0]; key++) {
            if (ref_element(call, MASK, key, at) == -INFINITY)
                continue;
            double index = key_row(call, key, sequence);
            REF_NEED(index >= 0 && index < (double)call->src[K]->ne[1],
                     "its mask shows a row outside the cache");
            REF_NEED(!most || ++visible <= most, "its mask shows more keys than n_kv_max");
        }
    }
    return NULL;
}

// A soft-max in progress: `sum` and `value` are relative to exp(top).
typedef struct query {
    double *q, *mask, *value;
    double top, sum;
} query;

static int64_t query_size(const ref_call *call)
{
    return call->src[Q]->ne[0] + key_count(call) + call->src[V]->ne[0];
}

static query start_query(ref_worker *worker, ref_coord at, double *memory)
{
    const ref_call *call = worker->call;
    int64_t depth = call->src[Q]->ne[0], keys = key_count(call);
    query s = {memory, memory + depth, memory + depth + keys, sink(call, SINKS, at.i2), 0};
    s.sum = s.top == -INFINITY ? 0 : 1;
    memset(memory, 0, (size_t)query_size(call) * sizeof *memory);
    memcpy(s.q, ref_row(worker, Q, at), (size_t)depth * sizeof *memory);
    if (call->src[MASK])
        ref_blend(s.mask, 0, ref_row(worker, MASK, at),
                  alibi_slope(call->node, at.i2, call->src[Q]->ne[2]), keys);
    return s;
}

static void absorb(query *s, double score, const double *value, int64_t count)
{
    double keep = 1, weight = 1;
    if (score > s->top) {
        keep = exp(s->top - score);
        s->top = score;
    } else {
        weight = exp(score - s->top);
    }
    s->sum = keep * s->sum + weight;
    ref_blend(s->value, keep, value, weight, count);
}

// Consecutive heads and sequences share keys and values.
static ref_coord shared_head(const ref_call *call, int slot, ref_coord at)
{
    const int64_t *q = call->src[Q]->ne, *ne = call->src[slot]->ne;
    return (ref_coord){0, at.i2 / (q[2] / ne[2]), at.i3 / (q[3] / ne[3])};
}

// A masked position is never read: the cache may hold anything there.
static void attend(ref_worker *worker, ref_coord first, query *queries, int64_t count)
{
    const ref_call *call = worker->call;
    double scale = uf_param_float(call->node, SCALE), cap = uf_param_float(call->node, SOFTCAP);
    ref_coord k = shared_head(call, K, first), v = shared_head(call, V, first);
    for (int64_t column = 0; column < key_count(call); column++) {
        const double *key = NULL, *value = NULL;
        for (query *s = queries; s < queries + count; s++) {
            if (s->mask[column] == -INFINITY)
                continue;
            if (!key) {
                k.i1 = v.i1 = (int64_t)key_row(call, column, first.i3);
                key = ref_row(worker, K, k);
                value = ref_row(worker, V, v);
            }
            double score = scale * ref_dot(s->q, key, call->src[Q]->ne[0]);
            if (cap != 0)
                score = cap * tanh(score / cap);
            absorb(s, score + s->mask[column], value, call->node->ne[0]);
        }
    }
}

static int64_t query_blocks(const ref_call *call)
{
    return (call->src[Q]->ne[1] + QUERIES - 1) / QUERIES;
}

static void attend_block(ref_worker *worker, uint64_t piece)
{
    const ref_call *call = worker->call;
    const int64_t *ne = call->src[Q]->ne;
    int64_t head = (int64_t)piece / query_blocks(call);
    ref_coord first = {(int64_t)piece % query_blocks(call) * QUERIES, head % ne[2], head / ne[2]};
    int64_t count = UF_MIN(QUERIES, ne[1] - first.i1);
    query queries[QUERIES];
    for (int64_t i = 0; i < count; i++)
        queries[i] = start_query(worker, (ref_coord){first.i1 + i, first.i2, first.i3},
                                 worker->scratch + i * query_size(call));
    attend(worker, first, queries, count);
    for (int64_t i = 0; i < count; i++) {
        // A query that may see nothing gives zeros.
        for (int64_t d = 0; queries[i].sum != 0 && d < call->node->ne[0]; d++)
            queries[i].value[d] /= queries[i].sum;
        ref_store(call, 0, (ref_coord){first.i2, first.i1 + i, first.i3}, queries[i].value,
                  call->node->ne[0]);
    }
}

static void attention(const ref_call *call)
{
    const int64_t *ne = call->src[Q]->ne;
    int64_t count = UF_MIN(QUERIES, ne[1]);
    double cost = (double)(count * key_count(call)) * (double)(ne[0] + call->node->ne[0]);
    ref_run_parallel(call, (ref_work){attend_block, (uint64_t)(query_blocks(call) * ne[2] * ne[3]),
                                      cost, .scratch = count * query_size(call)});
}

const ref_op ref_attention_ops[] = {
    {UF_OP_SOFT_MAX, 0x3, "ffFS", check_soft_max, .row = soft_max_row},
    {UF_OP_FLASH_ATTN_EXT, 0x1f, "sfnnFSI", check_attention, .whole = attention,
     .check_values = check_visible_keys},
    {0},
};
