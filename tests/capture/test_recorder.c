// The recorder through unfuse.h, with two contexts computing at once. The program records itself.
#include "capture/inject/launch.h"
#include "capture/recorder/spans.h"
#include "capture/unfuse.h"
#include "core/base/hash.h"
#include "core/os/file.h"
#include "core/trace/bytes.h"
#include "tests/support/scratch.h"

#include <pthread.h>
#include <string.h>

enum { N = 64, ROUNDS = 300, CONTEXTS = 2, SIZE = N * sizeof(float), MAX_ID = 16 };

enum { GRAPHS = 2 + CONTEXTS * ROUNDS };

// A made-up device, whose one op adds an input in host memory to its state.
typedef struct context {
    float state[N], input[N];
    uint32_t backend, state_buffer, input_buffer;
    uint64_t seed;
} context;

static bool fetch(void *owner, unfuse_range range, void *bytes)
{
    memcpy(bytes, (const char *)((context *)owner)->state + range.offset, range.size);
    return true;
}

static unfuse_tensor vector(const char *name, uint32_t buffer, uint32_t flags)
{
    unfuse_tensor tensor = {.name = name,
                            .type = {"f32", 1, 4},
                            .ne = {N, 1, 1, 1},
                            .nb = {4, SIZE, SIZE, SIZE},
                            .flags = flags,
                            .root = UNFUSE_NO_TENSOR,
                            .buffer = buffer};
    memset(tensor.src, 0xff, sizeof tensor.src);
    return tensor;
}

static void compute(context *c)
{
    unfuse_tensor tensors[] = {vector("sum", c->state_buffer, 0),
                               vector("state", c->state_buffer, 0),
                               vector("input", c->input_buffer, UNFUSE_INPUT)};
    tensors[0].op = "ADD";
    tensors[0].src[0] = tensors[0].root = 1;
    tensors[0].src[1] = 2;
    for (int i = 0; i < N; i++)
        c->input[i] = (float)uf_random_unit(&c->seed);
    unfuse_graph_begin(&(unfuse_graph){tensors, 3, 1, NULL, fetch, c});
    unfuse_split_begin(c->backend, 0, 1, 0);
    for (int i = 0; i < N; i++)
        c->state[i] += c->input[i];
    unfuse_split_end(true);
    unfuse_graph_end(true);
    unfuse_read(&(unfuse_transfer){{c->state_buffer, 0, SIZE}, .backend = c->backend}, c->state);
    unfuse_sync(c->backend);
}

static pthread_barrier_t in_step;

static void open_context(context *c)
{
    c->backend = unfuse_backend_new(&(unfuse_backend){.name = "Toy"});
    c->state_buffer = unfuse_buffer_new(&(unfuse_buffer){.size = SIZE});
    c->input_buffer = unfuse_buffer_new(&(unfuse_buffer){.size = SIZE, .host = c->input});
    unfuse_fill(&(unfuse_transfer){.range = {c->state_buffer, 0, SIZE}}, 0);
}

static void *run_context(void *argument)
{
    context *c = argument;
    open_context(c);
    for (int round = 0; round < ROUNDS; round++) {
        pthread_barrier_wait(&in_step);
        compute(c);
    }
    unfuse_buffer_free(c->input_buffer);
    unfuse_buffer_free(c->state_buffer);
    return NULL;
}

static int run_engine(void)
{
    context contexts[CONTEXTS] = {{.seed = 1}, {.seed = 1 << 20}};
    pthread_t other;
    unfuse_engine("toy", "1", NULL);
    // Before the threads start: graph 0 is read only once graph 1, of another context, has run.
    context early = {.seed = 2}, late = {.seed = 3};
    open_context(&early);
    open_context(&late);
    compute(&early);
    compute(&late);
    unfuse_read(&(unfuse_transfer){{early.state_buffer, 0, SIZE}, .backend = early.backend},
                early.state);
    unfuse_sync(early.backend);
    pthread_barrier_init(&in_step, NULL, CONTEXTS);
    pthread_create(&other, NULL, run_context, &contexts[1]);
    run_context(&contexts[0]);
    pthread_join(other, NULL);
    return 0;
}

// Replays the made-up device from the trace alone.
typedef struct replay {
    float memory[MAX_ID][N];
    uint64_t read_hashes[GRAPHS + 2], results;
    uf_bytes *bytes;
} replay;

static void play(replay *r, const uf_step *step, const uf_event *event)
{
    uf_error error;
    const uf_tensor *tensors = step->graph->tensors;
    assert_true(event->range.buffer < MAX_ID);
    float *memory = r->memory[event->range.buffer];
    if (event->kind == UF_EVENT_ALLOC) {
        memset(memory, 0x7f, SIZE);
    } else if (event->kind == UF_EVENT_WRITE && event->data.kind == UF_BYTES_FILL) {
        memset(memory, event->data.fill, SIZE);
    } else if (event->kind == UF_EVENT_WRITE) {
        const void *bytes = uf_bytes_get(r->bytes, event, &error);
        assert_non_null(bytes);
        memcpy(memory, bytes ? bytes : memory, SIZE);
    } else if (event->kind == UF_EVENT_SPLIT) {
        for (int i = 0; i < N; i++)
            r->memory[tensors[0].buffer][i] += r->memory[tensors[2].buffer][i];
    } else if (event->kind == UF_EVENT_READ) {
        r->read_hashes[event->serial] = uf_hash(memory, SIZE);
    } else if (event->kind == UF_EVENT_RESULT) {
        assert_int_equal(event->hash, r->read_hashes[event->serial]);
        r->results++;
    }
}

// Returns how many graphs the trace has, and the number of its first.
static uint64_t record_and_replay(uf_capture_options options, uint64_t *first)
{
    uf_arena arena = {0};
    uf_error error;
    uf_captured captured;
    const char *argv[] = {uf_real_path(&arena, "/proc/self/exe"), "engine", NULL};
    options.output = "toy.uft";
    assert_true(
        uf_run_captured(&arena, &(uf_command_line){.argv = argv}, &options, &captured, &error));
    assert_true(captured.ending.code == 0 && captured.ending.kind == UF_EXITED && !captured.failed);
    assert_int_equal(captured.trace_count, 1);

    uf_trace *trace = uf_trace_open(captured.traces[0], UF_OPEN_VERIFY, &error);
    assert_non_null(trace);
    const uf_catalog *catalog = uf_trace_catalog(trace);
    assert_int_equal(catalog->integrity, UF_COMPLETE);
    assert_string_equal(catalog->build.name, "toy");
    replay r = {.bytes = uf_bytes_open(trace, NULL)};
    uf_step step = {0};
    uint64_t count = catalog->step_count;
    for (uint64_t i = 0; i < count; i++) {
        assert_true(uf_trace_step(trace, i, &step, &error) && step.finished);
        for (int32_t e = 0; e < step.event_count; e++)
            play(&r, &step, &step.events[e]);
    }
    // A window may close between another thread's graph and its read.
    assert_true(r.results + CONTEXTS >= count);
    *first = uf_trace_number(trace, 0);
    uf_step_free(&step);
    uf_bytes_close(r.bytes);
    uf_trace_close(trace);
    uf_arena_free(&arena);
    return count;
}

static void whole_run_replays(void **state)
{
    (void)state;
    uint64_t first;
    assert_int_equal(record_and_replay((uf_capture_options){0}, &first), GRAPHS);
    assert_int_equal(first, 0);
}

static void window_replays(void **state)
{
    (void)state;
    uint64_t first;
    uf_capture_options options = {.windowed = true, .first = 101, .final = 140};
    assert_int_equal(record_and_replay(options, &first), 40);
    assert_int_equal(first, 101);
}

static void a_read_of_what_came_before_the_window_is_left_out(void **state)
{
    (void)state;
    uint64_t first;
    uf_capture_options options = {.windowed = true, .first = 1, .final = 1};
    assert_int_equal(record_and_replay(options, &first), 1);
}

static void last_graphs_replay(void **state)
{
    (void)state;
    for (uint64_t last = 1, first; last < 100; last *= 7) {
        uint64_t count = record_and_replay((uf_capture_options){.last = last}, &first);
        assert_in_range(count, last, 2 * last);
        assert_int_equal(first + count, GRAPHS);
    }
}

static void calls_do_nothing_without_a_recording(void **state)
{
    (void)state;
    context c = {0};
    assert_false(unfuse_recording());
    assert_int_equal(unfuse_buffer_new(&(unfuse_buffer){.size = SIZE}), 0);
    compute(&c);
}

static void spans_agree_with_a_bitmap(void **state)
{
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 200; round++) {
        rec_spans set = {0};
        uint64_t bits = 0;
        for (int i = 0; i < 30; i++) {
            uint64_t offset = uf_random(&seed) % 56, size = uf_random(&seed) % 8;
            uint64_t mask = ((UINT64_C(1) << size) - 1) << offset;
            assert_int_equal(rec_spans_hold(&set, offset, size), (bits & mask) == mask);
            assert_int_equal(rec_spans_meet(&set, offset, size), (bits & mask) != 0);
            if (i % 2) {
                rec_spans_add(&set, offset, size);
                bits |= mask;
            }
        }
        rec_spans_free(&set);
    }
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "engine") == 0)
        return run_engine();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spans_agree_with_a_bitmap),
        cmocka_unit_test(whole_run_replays),
        cmocka_unit_test(window_replays),
        cmocka_unit_test(a_read_of_what_came_before_the_window_is_left_out),
        cmocka_unit_test(last_graphs_replay),
        cmocka_unit_test(calls_do_nothing_without_a_recording),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
