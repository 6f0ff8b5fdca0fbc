// The checker takes short cuts for a step that it has seen. They must not change what it finds.
#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/check/check.h"
#include "tests/support/mock_run.h"
#include "tests/support/testing.h"

enum { N = 256, ROW = 4 * N, STEPS = 12 };

// Two submissions, and only a wait between them. With `rows`, the first also has two unordered
// writes into a cache, to the rows that these indices name.
static mock_run *two_submissions(const int32_t *rows)
{
    mock_run *m = mock_start(12);
    int32_t x = mock_leaf(m, "x", MOCK_WORK, 0, N, 1);
    int32_t cache = mock_leaf(m, "cache", MOCK_CACHE, 0, N, 4);
    for (uint64_t k = 0; rows && k < 2; k++) {
        int32_t ids = mock_leaf(m, "ids", MOCK_WORK, (8 + k) * ROW, 1, 1);
        mock_event(m, (uf_event){UF_EVENT_WRITE, .range = uf_tensor_range(&m->graph.tensors[ids]),
                                 .data = {UF_BYTES_STORED, .bytes = &rows[k]}});
        MOCK_RUN(m, "set_rows_f32_i32", "rrw", x, ids, mock_set_rows(m, x, ids, cache));
    }
    int32_t a = mock_node(m, "a", UF_OP_SQR, ROW, x, NONE);
    MOCK_RUN(m, "sqr_f32", "rw", x, a);
    mock_split(m, MOCK_GPU);
    mock_submit(m, 1);
    mock_wait(m, 1);
    MOCK_RUN(m, "sin_f32", "rw", a, mock_node(m, "b", UF_OP_SIN, 2 * ROW, a, NONE));
    mock_finish(m);
    return m;
}

// Now and then a wait is for an earlier submission, or both writes go to one row.
static uint64_t findings_of(uint64_t seed, bool known_again, size_t *count)
{
    int32_t rows[2] = {0, 1};
    mock_run *m = two_submissions(seed % 2 ? rows : NULL);
    m->graph.hash = known_again;
    uf_checker *checker = uf_checker_open(&m->catalog);
    uint64_t serial = 1, digest = 0;
    for (m->step.number = 0; m->step.number < STEPS; m->step.number++) {
        rows[1] = uf_random(&seed) % 16 != 0;
        for (uf_event *e = m->step.events; e < m->step.events + m->step.event_count; e++) {
            serial += e->kind == UF_EVENT_SUBMIT;
            e->serial = serial - (e->kind == UF_EVENT_WAIT && uf_random(&seed) % 16 == 0);
        }
        uf_checker_step(checker, &m->step);
    }
    uf_report report = {0};
    uf_checker_close(checker, &report);
    *count = arrlenu(report.findings);
    for (size_t i = 0; i < *count; i++) {
        const uf_finding *finding = &report.findings[i];
        uint64_t words[] = {finding->kind, finding->graph, finding->repeats, finding->bytes.offset};
        digest = uf_hash_more(digest, words, sizeof words);
    }
    uf_report_free(&report);
    mock_free(m);
    return digest;
}

static void a_known_step_has_the_findings_of_a_new_one(void **state)
{
    (void)state;
    int faulty = 0;
    for (uint64_t seed = 0; seed < 100; seed++) {
        size_t count;
        assert_int_equal(findings_of(seed, true, &count), findings_of(seed, false, &count));
        faulty += count > 0;
    }
    assert_in_range(faulty, 30, 95);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_known_step_has_the_findings_of_a_new_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
