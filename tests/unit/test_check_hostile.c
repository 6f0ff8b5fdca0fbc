// Steps that the reader would let through and that make no sense: the checker must come back, with
// a model whose indices hold.
#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/check/check.h"
#include "core/memory/memory.h"
#include "tests/support/mock_run.h"
#include "tests/support/scratch.h"

#include <string.h>

enum { ROOM = 32, N = 16, ROW = 4 * N };

static uint64_t seed;

static int32_t below(int64_t count)
{
    return (int32_t)(uf_random(&seed) % (uint64_t)count);
}

static void add_layer(mock_run *m, int32_t *x)
{
    int32_t w = mock_weight(m, N, N), cache = mock_leaf(m, "cache", MOCK_CACHE, 0, N, 4);
    int32_t ids = mock_leaf(m, "ids", MOCK_WORK, 8 * ROW, 1, 1);
    static const uint8_t zeros[4];
    uf_range range = uf_tensor_range(&m->graph.tensors[ids]), pinned = {MOCK_PINNED, 0, 4};
    mock_event(m, (uf_event){UF_EVENT_WRITE, .range = range, .name = "ids",
                             .data = {UF_BYTES_STORED, .bytes = zeros}});
    mock_event(m, (uf_event){UF_EVENT_COPY, .backend = MOCK_GPU, .async = true, .other = pinned,
                             .range = uf_tensor_range(&m->graph.tensors[*x]), .name = "x"});
    mock_copy(m, pinned, range);
    int32_t product = mock_node(m, "p", UF_OP_MUL_MAT, ROW, w, *x);
    int32_t sum = mock_node(m, "sum", UF_OP_ADD, 2 * ROW, product, *x);
    MOCK_RUN(m, "quantize_q8_1", "rw", *x, MOCK_TO_SCRATCH);
    mock_barrier(m);
    MOCK_RUN(m, "mul_mat_vec_q8_1", "rrwr", w, MOCK_TO_SCRATCH, sum, *x);
    mock_barrier(m);
    MOCK_RUN(m, "set_rows_f32_i32", "rrw", sum, ids, mock_set_rows(m, sum, ids, cache));
    *x = mock_node(m, "x", UF_OP_SILU, 0, mock_view(m, sum, 0, N, 1, ROW), NONE);
    int32_t copy = mock_node(m, "copy", UF_OP_CPY, 0, *x, mock_view(m, cache, ROW, N, 1, ROW));
    MOCK_RUN(m, "mystery", "rww", sum, *x, copy);
    mock_split(m, below(4) ? MOCK_GPU : 1 + below(3));
    mock_submit(m, 1 + below(2));
}

static uint64_t odd_size(void)
{
    return below(8) ? 4 * (uint64_t)below(64) : UINT64_C(1) << below(36);
}

static void spoil_tensor(uf_graph *graph)
{
    int32_t index = below(2) ? below(graph->node_count) : ROOM + below(graph->tensor_count - ROOM);
    uf_tensor *t = &graph->tensors[index];
    int32_t other = below(2) ? below(graph->node_count) : below(graph->tensor_count);
    bool is_root = false;
    for (int32_t i = 0; i < graph->tensor_count; i++)
        is_root |= graph->tensors[i].root == index;
    switch (below(8)) {
    case 0:
        t->op = below(UF_OP_UNKNOWN + 1);
        break;
    case 1:
        t->src[below(4)] = index < graph->node_count && below(4) ? other : NONE;
        break;
    case 2:
        t->ne[below(UF_MAX_DIMS)] = below(300);
        break;
    case 3:
        t->nb[below(UF_MAX_DIMS)] = odd_size();
        break;
    case 4:
        t->offset = odd_size();
        break;
    case 5:
        t->buffer = below(MOCK_SCRATCH + 1);
        break;
    case 6:
        t->flags = below(32);
        break;
    default:
        t->root = is_root || uf_owner(graph, other) == index ? NONE : uf_owner(graph, other);
    }
}

static void spoil_stream(mock_run *m)
{
    uf_command *command = &m->step.commands[below(m->step.command_count)];
    uf_event *event = &m->step.events[1 + below(m->step.event_count - 1)];
    int32_t *order = m->graph.program_order, a = below(m->graph.node_count), first = order[0];
    switch (below(5)) {
    case 0:
        *command = m->step.commands[below(m->step.command_count)];
        break;
    case 1:
        if (command->range_count)
            ((uf_range *)command->ranges)[below(command->range_count)] =
                (uf_range){below(MOCK_SCRATCH + 1), odd_size(), odd_size()};
        break;
    case 2:
        if (event->kind != UF_EVENT_SUBMIT)
            *event = m->step.events[below(m->step.event_count)];
        break;
    case 3:
        event->async = below(2);
        event->direct = below(2);
        event->serial = below(5);
        break;
    default:
        order[0] = order[a];
        order[a] = first;
    }
}

static void assert_model_holds(const uf_memory *memory)
{
    int32_t end = memory->step->graph->node_count;
    for (const uf_value *v = memory->values; v < memory->values + memory->value_count; v++) {
        assert_true(0 <= v->fused_born && v->fused_born <= v->born && v->born <= v->dies);
        assert_true(v->dies <= v->fused_dies && v->fused_dies <= end);
    }
    for (const uf_overlap *o = memory->overlaps; o < memory->overlaps + memory->overlap_count;
         o++) {
        assert_in_range(o->earlier, 0, memory->value_count - 1);
        assert_in_range(o->later, 0, memory->value_count - 1);
        assert_true(0 <= o->first && o->first <= o->last && o->last <= end && o->bytes.bytes > 0);
    }
}

static void spoilt_steps_are_survived(void **state)
{
    (void)state;
    uint32_t kinds = 0;
    for (uint64_t round = 0; round < 3000; round++) {
        seed = round;
        mock_run *m = mock_start(ROOM);
        int32_t x = mock_leaf(m, "x", MOCK_WORK, 0, N, 1);
        for (int layer = 0; layer < 3; layer++)
            add_layer(m, &x);
        mock_end(m);
        for (int32_t spoils = 1 + below(24); spoils > 0; spoils--)
            below(3) ? spoil_tensor(&m->graph) : spoil_stream(m);
        assert_model_holds(uf_memory_build(&m->arena, &m->catalog, &m->step));

        uf_report report = {0};
        uf_checker *checker = uf_checker_open(&m->catalog);
        m->graph.hash = 1;
        for (m->step.number = 0; m->step.number < 2; m->step.number++)
            uf_checker_step(checker, &m->step);
        uf_checker_close(checker, &report);
        for (size_t i = 0; i < arrlenu(report.findings); i++)
            kinds |= 1U << report.findings[i].kind;
        uf_report_free(&report);
        mock_free(m);
    }
    assert_int_equal(kinds, (1U << (UF_OUT_OF_BOUNDS + 1)) - 1);
}

// Every pair of these copies interleaves over a million rows.
static void an_intricate_layout_is_given_up_with_a_note(void **state)
{
    (void)state;
    enum { COPIES = 2000, ROWS = 1 << 20 };
    mock_run *m = mock_start(2 * COPIES);
    int32_t cache = mock_leaf(m, "cache", MOCK_CACHE, 0, MOCK_ROOM / 4, 1);
    int32_t x = mock_leaf(m, "x", MOCK_WORK, 0, 1, ROWS);
    for (uint64_t i = 0; i < COPIES; i++)
        mock_node(m, "copy", UF_OP_CPY, 0, x,
                  mock_view(m, cache, 4 * i, 1, ROWS, 400 + 4 * (i % 97)));
    for (int32_t i = 0; i < m->graph.node_count; i++)
        m->graph.program_order[i] = m->graph.node_count - 1 - i;
    mock_split(m, MOCK_UNOBSERVED);
    mock_end(m);
    uf_report report = {0};
    uf_check_step(&m->catalog, &m->step, &report);
    assert_contains(arrlast(report.notes), "too complex to check completely");
    uf_report_free(&report);
    mock_free(m);
}

static void work_that_is_never_waited_for_takes_bounded_memory(void **state)
{
    (void)state;
    mock_run *m = mock_start(ROOM);
    int32_t x = mock_leaf(m, "x", MOCK_WORK, 0, N, 1);
    mock_barrier(m);
    MOCK_RUN(m, "sqr_f32", "rw", x, mock_node(m, "y", UF_OP_SQR, ROW, x, NONE));
    mock_finish(m);
    m->step.event_count--;
    uf_report report = {0};
    uf_checker *checker = uf_checker_open(&m->catalog);
    for (m->step.number = 0; m->step.number < 200; m->step.number++)
        uf_checker_step(checker, &m->step);
    uf_checker_close(checker, &report);
    assert_int_equal(arrlen(report.findings), 0);
    assert_contains(arrlast(report.notes), "faults may be missed");
    uf_report_free(&report);
    mock_free(m);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spoilt_steps_are_survived),
        cmocka_unit_test(an_intricate_layout_is_given_up_with_a_note),
        cmocka_unit_test(work_that_is_never_waited_for_takes_bounded_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
