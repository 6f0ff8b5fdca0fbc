// Each kind of fault beside its harmless twin, on streams that no release produces.
#include "core/base/containers.h"
#include "core/check/check.h"
#include "core/memory/memory.h"
#include "tests/support/mock_run.h"
#include "tests/support/scratch.h"

#include <string.h>

enum { N = 256, ROW = 4 * N, FAR = 1 << 20, NOTHING = -1 };

#define RUN(...) MOCK_RUN(m, __VA_ARGS__)
#define TENSOR(index) (&m->graph.tensors[index])

static uf_report report;

static void expect_at(int kind, int line)
{
    size_t count = arrlenu(report.findings);
    if (count != (kind != NOTHING) || (count && (int)report.findings[0].kind != kind))
        fail_msg("line %d: %zu findings; %s", line, count, count ? report.findings[0].message : "");
}

static void check(mock_run *m)
{
    uf_report_free(&report);
    uf_check_step(&m->catalog, &m->step, &report);
    mock_free(m);
}

// Checks the run and lets go of it: there must be one finding of that kind, or NOTHING.
#define expect(m, kind) (check(m), expect_at(kind, __LINE__))

static bool noted(const char *part)
{
    for (size_t i = 0; i < arrlenu(report.notes); i++)
        if (strstr(report.notes[i], part))
            return true;
    return false;
}

static int free_report(void **state)
{
    (void)state;
    uf_report_free(&report);
    return 0;
}

static int32_t input(mock_run *m, const char *name, uint64_t offset, int64_t rows)
{
    return mock_leaf(m, name, MOCK_WORK, offset, N, rows);
}

// y = W x + b, with x at ROW and b at 4 ROW.
static mock_run *biased_product(uint64_t y_offset, bool fused)
{
    mock_run *m = mock_start(8);
    int32_t x = input(m, "x", ROW, 1), b = input(m, "b", 4 * ROW, 1), w = mock_weight(m, N, N);
    int32_t product = mock_node(m, "p", UF_OP_MUL_MAT, FAR, w, x);
    int32_t y = mock_node(m, "y", UF_OP_ADD, y_offset, product, b);
    if (fused)
        RUN("mul_mat_vec_f32_f32_f32", "rrwrr", w, x, y, b, y);
    return m;
}

static void a_product_may_overwrite_its_bias_but_not_its_input(void **state)
{
    (void)state;
    static const struct {
        uint64_t y;
        const char *cause;
    } cases[] = {{ROW, "its output 'y' overlaps 'x' at bytes 1024 to 2047"},
                 {16, "its output 'y' overlaps 'x' at bytes 1024 to 1039"},
                 {2 * ROW - 16, "its output 'y' overlaps 'x' at bytes 2032 to 2047"},
                 {4 * ROW + 16, "its output 'y' overlaps 'b' at bytes 4112 to 5119"},
                 {0, NULL},
                 {2 * ROW, NULL},
                 {4 * ROW, NULL}};
    for (size_t i = 0; i < UF_COUNT(cases); i++) {
        mock_run *m = biased_product(cases[i].y, true);
        mock_finish(m);
        expect(m, cases[i].cause ? UF_FUSION_OVERLAP : NOTHING);
        if (!cases[i].cause)
            continue;
        assert_string_equal(report.findings[0].cause, cases[i].cause);
        assert_string_equal(report.findings[0].kernel, "mul_mat_vec_f32_f32_f32");
        assert_int_equal(arrlen(report.findings[0].nodes), 2);
    }
}

// Gives one of the mock's backends another registry, and so another profile.
static void set_registry(mock_run *m, uint32_t backend, const char *registry)
{
    uf_backend *backends =
        uf_arena_copy(&m->arena, m->catalog.backends, m->catalog.backend_count * sizeof *backends);
    backends[backend - 1].registry = registry;
    m->catalog.backends = backends;
}

static void unobserved_fusion_gives_a_note(void **state)
{
    (void)state;
    const char *registries[] = {"MTL", "Vulkan", "CUDA"};
    for (int i = 0; i < 6; i++) {
        bool overlap = i & 1, has_rules = i >= 2;
        mock_run *m = biased_product(overlap ? ROW : 0, false);
        set_registry(m, MOCK_UNOBSERVED, registries[i / 2]);
        mock_split(m, MOCK_UNOBSERVED);
        mock_end(m);
        expect(m, NOTHING);
        assert_true(noted("cannot see which nodes CUDA0 fuses"));
        assert_int_equal(noted("MUL_MAT+ADD would be unsafe"), overlap && has_rules);
    }
}

static void an_in_order_queue_needs_no_barrier(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        bool in_order = i & 1, two_queues = i & 2;
        mock_run *m = mock_start(8);
        set_registry(m, MOCK_GPU, in_order ? "CUDA" : "Vulkan");
        int32_t x = input(m, "x", 0, 1);
        int32_t y = mock_node(m, "y", UF_OP_SQR, ROW, x, NONE);
        int32_t z = mock_node(m, "z", UF_OP_SIN, 2 * ROW, y, NONE);
        mock_split(m, MOCK_GPU);
        RUN("sqr_f32", "rw", x, y);
        if (two_queues)
            mock_submit(m, 2);
        RUN("sin_f32", "rw", y, z);
        mock_submit(m, 1);
        mock_end(m);
        expect(m, in_order && !two_queues ? NOTHING : UF_MISSING_BARRIER);
    }
}

// The sizes come from the graph, so an overlap is found far from the start of either tensor.
static void pointer_arguments_need_no_extent(void **state)
{
    (void)state;
    for (int overlap = 0; overlap < 2; overlap++) {
        mock_run *m = biased_product(overlap ? 2 * ROW - 16 : 2 * ROW, true);
        set_registry(m, MOCK_GPU, "CUDA");
        uf_command *launch = &m->step.commands[0];
        uf_range *starts = uf_arena_copy(&m->arena, launch->ranges, 4 * sizeof *starts);
        for (int i = 0; i < 4; i++)
            starts[i].size = 0;
        launch->ranges = starts;
        launch->range_count = 4;
        mock_finish(m);
        const uf_attribution *attribution = uf_attribute(&m->arena, &m->catalog, &m->step);
        assert_int_equal(attribution->group_count, 1);
        assert_true(attribution->groups[0].fused);
        assert_int_equal(attribution->unattributed, 0);
        expect(m, overlap ? UF_FUSION_OVERLAP : NOTHING);
    }
    assert_string_equal(report.findings[0].cause,
                        "its output 'y' overlaps 'x' at bytes 2032 to 2047");
}

static void an_unknown_fusion_is_judged_by_its_ops(void **state)
{
    (void)state;
    for (int broadcast = 0; broadcast < 2; broadcast++) {
        mock_run *m = mock_start(8);
        int32_t x = input(m, "x", 0, 4), scale = input(m, "scale", 8 * ROW, 1);
        int32_t norm = mock_node(m, "norm", UF_OP_NORM, FAR, x, NONE);
        int32_t y = mock_node(m, "y", UF_OP_MUL, broadcast ? 8 * ROW : 0, norm, scale);
        RUN("mystery", "rrw", x, scale, y);
        mock_finish(m);
        expect(m, broadcast ? UF_FUSION_OVERLAP : NOTHING);
        assert_true(noted("kernel mystery is unknown"));
    }
}

static void an_unknown_op_is_neither_blamed_nor_passed(void **state)
{
    (void)state;
    mock_run *m = mock_start(8);
    int32_t x = input(m, "x", 0, 1), y = mock_node(m, "y", UF_OP_UNKNOWN, 0, x, NONE);
    TENSOR(y)->op_name = "NOVEL";
    RUN("novel", "rw", x, y);
    mock_finish(m);
    expect(m, NOTHING);
    assert_true(noted("op NOVEL is unknown"));
    assert_true(noted("possible stale-read"));
}

static void top_k_may_overwrite_its_own_row_only(void **state)
{
    (void)state;
    static const struct {
        int64_t rows;
        uint64_t ids, weights;
        bool harms;
    } cases[] = {{1, 2 * FAR, 16, false},
                 {2, 2 * FAR, 16, true},
                 {2, ROW - 32, 3 * FAR, false},
                 {2, ROW - 16, 3 * FAR, true}};
    for (size_t i = 0; i < UF_COUNT(cases); i++) {
        int64_t rows = cases[i].rows;
        mock_run *m = mock_start(8);
        int32_t logits = input(m, "logits", 0, rows);
        int32_t probabilities = mock_node(m, "p", UF_OP_SOFT_MAX, FAR, logits, NONE);
        TENSOR(mock_view(m, probabilities, 0, N, rows, ROW))->op = UF_OP_RESHAPE;
        int32_t sorted = mock_node(m, "sorted", UF_OP_ARGSORT, cases[i].ids, probabilities, NONE);
        int32_t ids = mock_view(m, sorted, 0, 8, rows, ROW);
        int32_t weights = mock_node(m, "weights", UF_OP_GET_ROWS, cases[i].weights, ids, ids);
        TENSOR(weights)->src[0] = probabilities + 1;
        RUN("topk_moe_f32_8", "rww", logits, weights, sorted);
        mock_finish(m);
        expect(m, cases[i].harms ? UF_FUSION_OVERLAP : NOTHING);
    }
}

static void a_norm_may_shift_one_row_only_if_a_rope_follows(void **state)
{
    (void)state;
    for (int way = 0; way < 3; way++) {
        mock_run *m = mock_start(8);
        int32_t x = input(m, "x", 0, way == 1 ? 2 : 1), w = mock_weight(m, N, 1);
        int32_t norm = mock_node(m, "norm", UF_OP_RMS_NORM, FAR, x, NONE);
        int32_t y = mock_node(m, "y", UF_OP_MUL, way == 2 ? 16 : FAR, norm, w);
        int32_t at = mock_weight(m, 1, 1);
        if (way == 2)
            RUN("rms_norm_mul_f32", "rrw", x, w, y);
        else
            RUN("rms_norm_mul_rope_f32_f32", "rrrrrw", x, w, y, at, x,
                mock_node(m, "z", UF_OP_ROPE, 16, y, at));
        mock_finish(m);
        expect(m, way ? UF_FUSION_OVERLAP : NOTHING);
    }
}

// One node copies into some columns of a cache while another, with no barrier, reads the left half.
static void crossing_spans_are_no_overlap(void **state)
{
    (void)state;
    for (uint64_t skip = ROW / 2 - 16; skip <= ROW / 2; skip += 16) {
        mock_run *m = mock_start(8);
        int32_t cache = mock_leaf(m, "cache", MOCK_CACHE, 0, N, 4);
        int32_t x = mock_leaf(m, "x", MOCK_WORK, 0, N / 2, 4);
        int32_t left = mock_view(m, cache, 0, N / 2, 4, ROW);
        int32_t y = mock_node(m, "y", UF_OP_SQR, FAR, left, NONE);
        int32_t copy =
            mock_node(m, "copy", UF_OP_CPY, 0, x, mock_view(m, cache, skip, N / 2, 4, ROW));
        RUN("sqr_f32", "rw", left, y);
        RUN("cpy_f32_f32", "rw", x, copy);
        mock_finish(m);
        expect(m, skip < ROW / 2 ? UF_MISSING_BARRIER : NOTHING);
        if (skip < ROW / 2)
            assert_contains(report.findings[0].message, "64 of the bytes 496 to 3583");
    }
}

static void a_write_through_a_view_keeps_its_place(void **state)
{
    (void)state;
    for (uint64_t skip = 0; skip <= ROW; skip += ROW) {
        mock_run *m = mock_start(8);
        int32_t cache = mock_leaf(m, "S", MOCK_CACHE, 0, N, 2), x = input(m, "x", 0, 1);
        int32_t copy = mock_node(m, "copy", UF_OP_CPY, 0, x, mock_view(m, cache, skip, N, 1, ROW));
        mock_node(m, "r", UF_OP_SQR, FAR, mock_view(m, cache, 0, N, 1, ROW), NONE);
        memcpy(m->graph.program_order, (int32_t[]){2, 3, 0, copy}, 4 * sizeof(int32_t));
        mock_split(m, MOCK_UNOBSERVED);
        mock_end(m);
        expect(m, skip ? NOTHING : UF_REORDER);
        if (skip)
            continue;
        assert_string_equal(report.findings[0].nodes[0].name, "copy");
        assert_string_equal(report.findings[0].nodes[1].name, "r");
    }
}

// Two SET_ROWS into one cache with no barrier. The first writes row 0.
static void rows_are_settled_by_their_indices(void **state)
{
    (void)state;
    static const int32_t indices[] = {0, 0, 3};
    for (int given = 0; given < 3; given++) {
        mock_run *m = mock_start(8);
        int32_t cache = mock_leaf(m, "cache", MOCK_CACHE, 0, N, 4);
        for (int k = 0; k < 2; k++) {
            int32_t rows = input(m, "rows", (uint64_t)k * ROW, 1);
            int32_t ids = mock_leaf(m, "ids", MOCK_WORK, FAR + (uint64_t)k * ROW, 1, 1);
            uf_data data = {given ? UF_BYTES_STORED : UF_BYTES_ABSENT,
                            .bytes = &indices[k * given]};
            mock_event(m, (uf_event){UF_EVENT_WRITE, .range = uf_tensor_range(TENSOR(ids)),
                                     .name = "ids", .data = data});
            RUN("set_rows_f32_i32", "rrw", rows, ids, mock_set_rows(m, rows, ids, cache));
        }
        mock_finish(m);
        expect(m, given == 1 ? UF_MISSING_BARRIER : NOTHING);
        assert_int_equal(noted("possible missing-barrier"), !given);
    }
}

// Returns the barrier between a write and its reader.
static uf_command *two_in_a_row(mock_run *m)
{
    int32_t x = input(m, "x", 0, 1), a = mock_node(m, "a", UF_OP_SQR, ROW, x, NONE);
    RUN("sqr_f32", "rw", x, a);
    mock_barrier(m);
    RUN("sin_f32", "rw", a, mock_node(m, "b", UF_OP_SIN, 2 * ROW, a, NONE));
    return &m->step.commands[1];
}

static void a_barrier_counts_only_for_its_stages_and_ranges(void **state)
{
    (void)state;
    static const uf_range right = {MOCK_WORK, ROW, ROW}, wrong = {MOCK_WORK, 0, ROW};
    static const struct {
        uf_command barrier;
        bool orders;
    } cases[] = {
        {{.barrier = {0x800, 0x800, 0x40, 0x20}}, true},
        {{.barrier = {0x10000, 0x10000, 0x10000, 0x8000}}, true},
        {{.ranges = &right, .range_count = 1, .barrier = {0x800, 0x800, 0x40, 0x20}}, true},
        {{.ranges = &wrong, .range_count = 1, .barrier = {0x800, 0x800, 0x40, 0x20}}, false},
        {{.barrier = {0x1000, 0x1000, 0x1800, 0x1800}}, false},
        {{.barrier = {0x800, 0x800, 0, 0}}, false},
    };
    for (size_t i = 0; i < UF_COUNT(cases); i++) {
        mock_run *m = mock_start(8);
        uf_command *barrier = two_in_a_row(m);
        *barrier = cases[i].barrier;
        barrier->kind = UF_COMMAND_BARRIER;
        mock_finish(m);
        expect(m, cases[i].orders ? NOTHING : UF_MISSING_BARRIER);
    }
}

static void queues_need_a_semaphore_or_a_wait(void **state)
{
    (void)state;
    static const uf_submit_id first = {1, 1};
    for (int way = 0; way < 3; way++) {
        mock_run *m = mock_start(8);
        two_in_a_row(m);
        mock_split(m, MOCK_GPU);
        m->step.command_count = 2;
        mock_submit(m, 1);
        if (way == 1)
            mock_wait(m, 1);
        m->step.command_count = 3;
        uf_event *second = mock_submit(m, 2);
        second->after = &first;
        second->after_count = way == 2;
        mock_end(m);
        expect(m, way ? NOTHING : UF_MISSING_BARRIER);
    }
}

// Queue 3 waits for a submission of queue 2, of which only the second has waited for queue 1.
static void a_semaphore_carries_only_the_waits_before_its_signal(void **state)
{
    (void)state;
    static const uf_submit_id writer = {1, 1};
    for (uint64_t nth = 1; nth <= 3; nth++) {
        mock_run *m = mock_start(8);
        two_in_a_row(m);
        mock_split(m, MOCK_GPU);
        m->step.command_count = 2;
        mock_submit(m, 1);
        for (int i = 1; i <= 3; i++) {
            uf_event *relay = mock_submit(m, 2);
            relay->after = &writer;
            relay->after_count = i == 2;
        }
        m->step.command_count = 3;
        uf_event *reader = mock_submit(m, 3);
        reader->after = &(uf_submit_id){2, 1 + nth}; // the mock numbers all queues together
        reader->after_count = 1;
        mock_end(m);
        expect(m, nth >= 2 ? NOTHING : UF_MISSING_BARRIER);
    }
}

static void order_runs_across_graphs_and_repeats_are_folded(void **state)
{
    (void)state;
    for (int waits = 0; waits < 2; waits++) {
        mock_run *m = mock_start(8);
        two_in_a_row(m);
        mock_finish(m);
        m->step.event_count -= !waits;
        m->graph.hash = 1;
        uf_checker *checker = uf_checker_open(&m->catalog);
        for (m->step.number = 0; m->step.number < 5; m->step.number++) {
            for (int32_t e = 0; e < m->step.event_count; e++)
                m->step.events[e].serial = m->step.number + 1;
            uf_checker_step(checker, &m->step);
        }
        uf_report_free(&report);
        uf_checker_close(checker, &report);
        mock_free(m);
        expect_at(waits ? NOTHING : UF_MISSING_BARRIER, __LINE__);
        if (waits)
            continue;
        assert_int_equal(report.findings[0].graph, 1);
        assert_int_equal(report.findings[0].repeats, 3);
        assert_contains(report.findings[0].message, "of graph 0");
    }
}

typedef enum upload_state { REQUESTED, SUBMITTED, FINISHED } upload_state;

static void the_host_waits_before_it_reuses_pinned_bytes(void **state)
{
    (void)state;
    for (upload_state upload = REQUESTED; upload <= FINISHED; upload++) {
        mock_run *m = mock_start(8);
        int32_t w = mock_leaf(m, "w", MOCK_PINNED, FAR, N, 1);
        int32_t copy = mock_leaf(m, "Vulkan0#embed#0", MOCK_WORK, 0, N, 1);
        int32_t embed = mock_node(m, "embed", UF_OP_SQR, 0, w, NONE);
        TENSOR(embed)->buffer = MOCK_PINNED;
        mock_split(m, MOCK_CPU);
        uf_range from = uf_tensor_range(TENSOR(embed)), to = uf_tensor_range(TENSOR(copy));
        mock_event(m, (uf_event){UF_EVENT_COPY, .backend = MOCK_GPU, .async = true, .range = to,
                                 .other = from, .name = "embed"});
        mock_copy(m, from, to);
        mock_barrier(m);
        RUN("sin_f32", "rw", copy, mock_node(m, "y", UF_OP_SIN, ROW, copy, NONE));
        mock_split(m, MOCK_GPU);
        if (upload >= SUBMITTED)
            mock_submit(m, 1);
        if (upload == FINISHED)
            mock_wait(m, 1);
        TENSOR(mock_node(m, "states", UF_OP_COS, 0, w, NONE))->buffer = MOCK_PINNED;
        mock_split(m, MOCK_CPU);
        mock_submit(m, 1);
        mock_end(m);
        expect(m, upload == FINISHED ? NOTHING : UF_HOST_RACE);
        if (upload == FINISHED)
            continue;
        assert_contains(report.findings[0].message, "'states'");
        assert_contains(report.findings[0].message, "upload of 'embed'");
    }
}

static void scratch_is_prepared_and_ordered(void **state)
{
    (void)state;
    static const int kinds[] = {NOTHING, UF_MISSING_BARRIER, UF_STALE_READ};
    for (int fault = 0; fault < 3; fault++) {
        mock_run *m = mock_start(8);
        int32_t x = input(m, "x", 0, 1), other = input(m, "other", ROW, 1);
        RUN("quantize_q8_1", "rw", x, MOCK_TO_SCRATCH);
        if (fault != 1)
            mock_barrier(m);
        for (uint64_t k = 1; k <= 2; k++) {
            int32_t w = mock_weight(m, N, N);
            int32_t y = mock_node(m, "y", UF_OP_MUL_MAT, k * FAR, w, k + fault == 4 ? other : x);
            RUN("mul_mat_vec_q8_1", "rrw", w, MOCK_TO_SCRATCH, y);
        }
        mock_finish(m);
        expect(m, kinds[fault]);
    }
}

// Two in a row, in place, so that the passes of the second are those of the first over again.
static void every_pass_runs_and_waits_for_the_last(void **state)
{
    (void)state;
    static const int kinds[] = {NOTHING, UF_MISSING_BARRIER, UF_STALE_READ};
    for (int fault = 0; fault < 3; fault++) {
        mock_run *m = mock_start(8);
        int32_t x = input(m, "x", 0, 1);
        for (int round = 0; round < 2; round++) {
            x = mock_node(m, "y", UF_OP_SOFT_MAX, 0, x, NONE);
            RUN("soft_max_large1_f32", "rw", x, MOCK_TO_SCRATCH);
            mock_barrier(m);
            RUN("soft_max_large2_f32", "rwr", x, x, MOCK_TO_SCRATCH);
            if (round || fault != 1)
                mock_barrier(m);
            if (round || fault != 2)
                RUN("soft_max_large3_f32", "rwr", x, x, MOCK_TO_SCRATCH);
            mock_barrier(m);
        }
        mock_finish(m);
        expect(m, kinds[fault]);
    }
}

// Two products share one conversion of x, and a node between them writes over x.
static void a_conversion_outlives_its_source_but_not_a_change_to_it(void **state)
{
    (void)state;
    for (int changes = 0; changes < 2; changes++) {
        mock_run *m = mock_start(8);
        int32_t x = input(m, "x", 0, 1), w = mock_weight(m, N, N), other = mock_weight(m, N, 1);
        RUN("quantize_q8_1", "rw", x, MOCK_TO_SCRATCH);
        mock_barrier(m);
        RUN("mul_mat_vec_q8_1", "rrw", w, MOCK_TO_SCRATCH,
            mock_node(m, "a", UF_OP_MUL_MAT, FAR, w, x));
        RUN("cpy_f32_f32", "rw", other,
            mock_node(m, "over", changes ? UF_OP_CPY : UF_OP_CONT, 0, other, changes ? x : NONE));
        RUN("mul_mat_vec_q8_1", "rrw", w, MOCK_TO_SCRATCH,
            mock_node(m, "b", UF_OP_MUL_MAT, ROW, w, x));
        mock_finish(m);
        expect(m, changes ? UF_STALE_READ : NOTHING);
    }
}

static void clearing_zeros_late_is_only_latent(void **state)
{
    (void)state;
    for (uint8_t fill = 0; fill < 2; fill++) {
        mock_run *m = mock_start(8);
        int32_t cache = mock_leaf(m, "state", MOCK_CACHE, 0, N, 1);
        mock_event(m, (uf_event){UF_EVENT_WRITE, .range = {MOCK_CACHE, 0, MOCK_ROOM},
                                 .data = {UF_BYTES_FILL, .fill = fill}});
        mock_node(m, "reader", UF_OP_SQR, 0, cache, NONE);
        uf_tensor *clear = TENSOR(mock_node(m, "clear", UF_OP_SCALE, 0, cache, NONE));
        clear->root = cache;
        clear->buffer = MOCK_CACHE;
        memcpy(m->graph.program_order, (int32_t[]){1, 0}, 2 * sizeof(int32_t));
        mock_split(m, MOCK_UNOBSERVED);
        mock_end(m);
        expect(m, fill ? UF_REORDER : NOTHING);
        assert_int_equal(noted("latent reorder"), !fill);
    }
}

static void a_cache_in_use_may_be_discarded_but_not_written_or_freed(void **state)
{
    (void)state;
    static const uf_event events[] = {{UF_EVENT_WRITE, .range = {MOCK_CACHE, 0, MOCK_ROOM}},
                                      {UF_EVENT_WRITE, .range = {MOCK_CACHE, 0, ROW}},
                                      {UF_EVENT_FREE, .range = {MOCK_CACHE, 0, 0}},
                                      {UF_EVENT_FREE, .range = {MOCK_CACHE, 0, 0}}};
    for (size_t i = 0; i < UF_COUNT(events); i++) {
        mock_run *m = mock_start(8);
        int32_t cache = mock_leaf(m, "cache", MOCK_CACHE, 0, N, 1);
        RUN("sqr_f32", "rw", cache, mock_node(m, "y", UF_OP_SQR, 0, cache, NONE));
        mock_split(m, MOCK_GPU);
        mock_submit(m, 1);
        bool at_exit = i == 3;
        if (at_exit)
            mock_end(m);
        mock_event(m, events[i]);
        expect(m, i && !at_exit ? UF_HOST_RACE : NOTHING);
        assert_int_equal(noted("is freed while"), at_exit);
        assert_int_equal(noted("possible host-race"), !i);
    }
}

static void a_cancelled_transform_is_named(void **state)
{
    (void)state;
    for (int early_output = 0; early_output < 2; early_output++) {
        mock_run *m = mock_start(8);
        int32_t x = input(m, "x", 0, 1), signs = mock_weight(m, N, 1), h = mock_weight(m, N, N);
        int32_t mul = mock_node(m, "signed", UF_OP_MUL, FAR, x, signs);
        int32_t y = mock_node(m, "y", UF_OP_MUL_MAT, 64, h, mock_view(m, mul, 0, N, 1, ROW));
        TENSOR(y - 1)->op = UF_OP_RESHAPE;
        TENSOR(y)->params[1] = 1;
        RUN("fwht_signed_f32", "rwr", x, early_output ? mul : y, signs);
        mock_barrier(m);
        RUN("fwht_f32", "rw", mul, y);
        mock_finish(m);
        expect(m, UF_DOUBLE_RUN);
        assert_contains(report.findings[0].message,
                        "transform fwht_signed_f32 (command 0) ran instead of a plain MUL");
    }
}

static void a_lost_command_is_blamed_only_in_a_finished_graph(void **state)
{
    (void)state;
    for (int finished = 0; finished < 2; finished++) {
        mock_run *m = mock_start(8);
        two_in_a_row(m);
        m->step.command_count--;
        mock_split(m, MOCK_GPU);
        mock_submit(m, 1);
        if (finished)
            mock_end(m);
        expect(m, finished ? UF_STALE_READ : NOTHING);
        assert_int_equal(noted("did not finish"), !finished);
    }
}

static void accesses_stay_inside_buffer_root_and_binding(void **state)
{
    (void)state;
    static const char *const limits[] = {"outside buffer 1", "outside 'x'", "outside its binding"};
    for (int fault = 0; fault < 4; fault++) {
        mock_run *m = mock_start(8);
        int32_t view = mock_view(m, input(m, "x", 0, 2), fault == 1 ? ROW + 16 : ROW, N, 1, ROW);
        int32_t y = mock_node(m, "y", UF_OP_SQR, MOCK_ROOM - ROW + (fault ? 0 : 16), view, NONE);
        ((uf_range *)RUN("sqr_f32", "rw", view, y)->ranges)->size += fault == 2 ? -16 : 16;
        mock_finish(m);
        expect(m, fault < 3 ? UF_OUT_OF_BOUNDS : NOTHING);
        if (fault == 3)
            continue;
        assert_contains(report.findings[0].message, limits[fault]);
        assert_int_equal(report.findings[0].bytes.size, 16);
    }
}

static void every_overlap_has_its_class(void **state)
{
    (void)state;
    mock_run *m = mock_start(8);
    int32_t x = input(m, "x", 0, 1), w = mock_weight(m, N, N), b = mock_weight(m, N, 1);
    int32_t h = mock_node(m, "h", UF_OP_SQR, 0, x, NONE);
    int32_t p = mock_node(m, "p", UF_OP_MUL_MAT, ROW, w, h);
    int32_t y = mock_node(m, "y", UF_OP_ADD, 0, p, b);
    int32_t z = mock_node(m, "z", UF_OP_SIN, ROW, y, NONE);
    int32_t q = mock_node(m, "q", UF_OP_MUL_MAT, FAR, w, z);
    int32_t out = mock_node(m, "out", UF_OP_ADD, ROW, q, b);
    RUN("sqr_f32", "rw", x, h);
    RUN("mul_mat_vec_f32_f32_f32", "rrwrr", w, h, p, p, p);
    RUN("add_f32_f32_f32", "rrw", p, b, y);
    RUN("sin_f32", "rw", y, z);
    RUN("mul_mat_vec_f32_f32_f32", "rrwrr", w, z, out, b, out);
    mock_finish(m);
    const uf_memory *memory = uf_memory_build(&m->arena, &m->catalog, &m->step);
    const int32_t expected[][3] = {{UF_OVERLAP_IN_PLACE, x, h},
                                   {UF_OVERLAP_BLOCKED, h, y},
                                   {UF_OVERLAP_SAFE_REUSE, p, z},
                                   {UF_OVERLAP_HARMFUL, z, out}};
    assert_int_equal(memory->overlap_count, UF_COUNT(expected));
    for (size_t i = 0; i < UF_COUNT(expected); i++) {
        const uf_overlap *overlap = &memory->overlaps[i];
        assert_int_equal(overlap->class, expected[i][0]);
        assert_int_equal(memory->values[overlap->earlier].tensor, expected[i][1]);
        assert_int_equal(memory->values[overlap->later].tensor, expected[i][2]);
        assert_int_equal(overlap->bytes.bytes, ROW);
    }
    const uf_value *source = &memory->values[memory->value_of[z]];
    assert_int_equal(source->dies, q);
    assert_int_equal(source->fused_dies, out);
    assert_int_equal(source->readers[0], q);
    assert_int_equal(memory->values[memory->value_of[q]].state, UF_VALUE_UNWRITTEN);
    assert_int_equal(memory->values[memory->value_of[out]].fused_born, q);
    mock_free(m);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_product_may_overwrite_its_bias_but_not_its_input),
        cmocka_unit_test(unobserved_fusion_gives_a_note),
        cmocka_unit_test(an_in_order_queue_needs_no_barrier),
        cmocka_unit_test(pointer_arguments_need_no_extent),
        cmocka_unit_test(an_unknown_fusion_is_judged_by_its_ops),
        cmocka_unit_test(an_unknown_op_is_neither_blamed_nor_passed),
        cmocka_unit_test(top_k_may_overwrite_its_own_row_only),
        cmocka_unit_test(a_norm_may_shift_one_row_only_if_a_rope_follows),
        cmocka_unit_test(crossing_spans_are_no_overlap),
        cmocka_unit_test(a_write_through_a_view_keeps_its_place),
        cmocka_unit_test(rows_are_settled_by_their_indices),
        cmocka_unit_test(a_barrier_counts_only_for_its_stages_and_ranges),
        cmocka_unit_test(queues_need_a_semaphore_or_a_wait),
        cmocka_unit_test(a_semaphore_carries_only_the_waits_before_its_signal),
        cmocka_unit_test(order_runs_across_graphs_and_repeats_are_folded),
        cmocka_unit_test(the_host_waits_before_it_reuses_pinned_bytes),
        cmocka_unit_test(scratch_is_prepared_and_ordered),
        cmocka_unit_test(every_pass_runs_and_waits_for_the_last),
        cmocka_unit_test(a_conversion_outlives_its_source_but_not_a_change_to_it),
        cmocka_unit_test(clearing_zeros_late_is_only_latent),
        cmocka_unit_test(a_cache_in_use_may_be_discarded_but_not_written_or_freed),
        cmocka_unit_test(a_cancelled_transform_is_named),
        cmocka_unit_test(a_lost_command_is_blamed_only_in_a_finished_graph),
        cmocka_unit_test(accesses_stay_inside_buffer_root_and_binding),
        cmocka_unit_test(every_overlap_has_its_class),
    };
    return cmocka_run_group_tests(tests, NULL, free_report);
}
