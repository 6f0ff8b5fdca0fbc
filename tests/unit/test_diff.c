// What a diff of two recordings makes of their logits, where no real pair of runs gives the case.
#include "core/base/hash.h"
#include "core/trace/top.h"
#include "core/trace/writer.h"
#include "replay/tools/diff/diff.h"
#include "tests/support/mock_run.h"
#include "tests/support/scratch.h"

#include <math.h>
#include <string.h>

// No sample of a result falls on a token below 64 but the first.
enum { VOCABULARY = 4096, GRAPHS = 3, LEADER = 7, RIVAL = 9, OTHER = 11 };

typedef struct run {
    double noise;
    struct {
        int token;
        float logit;
    } change;       // in graph 1
    double upset;   // more noise, in graph 1
    bool routed;    // the model has experts
    bool sampled;   // graph 2 gets the rival, whatever the logits say
    bool lacks_top; // as in older traces
} run;

static uf_diff diff;

static void make_logits(const run *r, uint64_t graph, float *logits)
{
    uint64_t seed = 0, noise_seed = 1 << 20;
    for (int i = 0; i < VOCABULARY; i++)
        logits[i] = (float)(uf_random_unit(&seed) +
                            (r->noise + (graph == 1) * r->upset) * uf_random_unit(&noise_seed));
    logits[LEADER] = 3;
    logits[RIVAL] = 2.99F;
    if (graph == 1 && r->change.token)
        logits[r->change.token] = r->change.logit;
}

// Greedy decoding: each graph looks up the token that the one before it chose.
static const char *write_run(const char *path, run r)
{
    static float logits[VOCABULARY];
    uint32_t samples[UF_MAX_SAMPLES];
    uf_top_entry top[UF_MAX_TOP];
    int32_t token = 1, next = 1;
    mock_run *m = mock_start(4);
    int32_t table = mock_weight(m, VOCABULARY, VOCABULARY),
            ids = mock_leaf(m, "token", MOCK_WORK, 0, 1, 1);
    int32_t row = mock_node(m, "row", UF_OP_GET_ROWS, 256, table, ids);
    m->graph.tensors[row].ne[1] = 1;
    mock_event(m, (uf_event){UF_EVENT_WRITE, .range = {MOCK_WORK, 0, sizeof token}, .name = "token",
                             .data = {UF_BYTES_STORED, .bytes = &token}})
        ->type = uf_type_of(UF_TYPE_I32);
    if (r.routed)
        mock_node(m, "experts", UF_OP_MUL_MAT_ID, 1 << 20, row, row);
    mock_split(m, MOCK_UNOBSERVED);
    mock_end(m);
    mock_event(
        m, (uf_event){UF_EVENT_READ, .range = {MOCK_WORK, 256, sizeof logits}, .name = "logits"});
    uf_event *result = mock_event(m, (uf_event){UF_EVENT_RESULT, .samples = samples,
                                                .sample_count = UF_MAX_SAMPLES, .top = top});
    m->catalog.build.version = path;
    uf_error error = {0};
    uf_writer *writer = uf_writer_open(path, &m->catalog.header, &error);
    assert_ok(writer && uf_write_catalog(writer, &m->catalog, NULL, &error), &error);
    for (m->step.number = 0; m->step.number < GRAPHS; m->step.number++) {
        token = r.sampled && m->step.number == 2 ? RIVAL : next;
        make_logits(&r, m->step.number, logits);
        result->top_count = uf_find_top(logits, sizeof logits, VOCABULARY, top) * !r.lacks_top;
        next = (int32_t)top[0].column;
        for (uint32_t i = 0; i < UF_MAX_SAMPLES; i++)
            memcpy(&samples[i], &logits[uf_sample_index(VOCABULARY, UF_MAX_SAMPLES, i)], 4);
        result->hash = uf_hash(logits, sizeof logits);
        result->serial = result[-1].serial = m->step.number + 1;
        assert_ok(uf_write_step(writer, &m->step, NULL, &error), &error);
    }
    assert_ok(uf_writer_finish(writer, &error), &error);
    uf_writer_close(writer);
    mock_free(m);
    return path;
}

static void expect(run b, uf_reproduced outputs, uint64_t graph, const char *conclusion)
{
    uf_error error = {0};
    const char *paths[] = {write_run("a.uft", (run){.routed = b.routed}), write_run("b.uft", b)};
    uf_diff_free(&diff);
    assert_ok(uf_diff_recordings(paths, (uf_window){0}, &diff, &error), &error);
    assert_contains(diff.conclusion, conclusion);
    assert_int_equal(diff.outputs, outputs);
    assert_int_equal(diff.graph, graph);
    assert_int_equal(uf_diff_status(&diff), outputs == UF_DIFFERS ? UF_FOUND : UF_OK);
}

static void rounding_flips_only_a_near_tie(void **state)
{
    (void)state;
    expect((run){.noise = 0.01}, UF_CLOSE, 0, "rounding only");
    expect((run){0.01, .change = {RIVAL, 3.01F}}, UF_CLOSE, 1, "rounding flipped a near tie");
    assert_int_equal(diff.input.graph, 2);
    assert_true(fabs(uf_top_margin(&diff.tokens, 1) - 0.01) < 1e-6);
    expect((run){0.01, .change = {RIVAL, 3.5F}}, UF_DIFFERS, 1, "not by a near tie");
    expect((run){.noise = 0.3}, UF_DIFFERS, 0, "differs by an NMSE");
}

static void a_wrong_value_between_the_samples_is_no_rounding(void **state)
{
    (void)state;
    expect((run){0.01, .change = {OTHER, 2.9F}}, UF_DIFFERS, 1, "largest values");
    expect((run){0.01, .change = {LEADER, INFINITY}}, UF_DIFFERS, 1, "largest values");
    expect((run){.change = {OTHER, -5}}, UF_CLOSE, 1, "no value that was compared differs");
}

static void another_token_is_not_blamed_on_a_tie_that_was_not_seen(void **state)
{
    (void)state;
    expect((run){0.01, .sampled = true}, UF_CLOSE, 2, "as sampling");
    expect((run){0.01, .change = {RIVAL, 3.01F}, .lacks_top = true}, UF_CLOSE, 2,
           "lacks the top tokens");
}

static void only_a_model_with_experts_may_be_further_off_now_and_then(void **state)
{
    (void)state;
    expect((run){0.01, .upset = 0.15, .routed = true}, UF_CLOSE, 1, "between experts");
    expect((run){0.01, .upset = 0.15}, UF_DIFFERS, 1, "The runs part");
    expect((run){0.01, .upset = 0.6, .routed = true}, UF_DIFFERS, 1, "The runs part");
    expect((run){0.15, .routed = true}, UF_DIFFERS, 0, "The runs part");
}

static int leave(void **state)
{
    uf_diff_free(&diff);
    return scratch_leave(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rounding_flips_only_a_near_tie),
        cmocka_unit_test(a_wrong_value_between_the_samples_is_no_rounding),
        cmocka_unit_test(another_token_is_not_blamed_on_a_tie_that_was_not_seen),
        cmocka_unit_test(only_a_model_with_experts_may_be_further_off_now_and_then),
    };
    return cmocka_run_group_tests(tests, scratch_enter, leave);
}
