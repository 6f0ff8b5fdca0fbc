// Traces with right checksums that break a rule or a limit, read under a memory cap of 1 GB.
#include "core/trace/writer.h"
#include "tests/support/forge.h"
#include "tests/support/scratch.h"

#include <sys/resource.h>
#include <time.h>

static uf_error error;
static double slowest;

static void assert_refused(forge *f, uint64_t index, const char *words)
{
    forge_finish(f, index, "t.uft");
    clock_t start = clock();
    uf_trace *trace = uf_trace_open("t.uft", UF_OPEN_QUICK, &error);
    uf_step step = {0};
    assert_false(trace && uf_trace_step(trace, 0, &step, &error));
    uf_trace_close(trace);
    slowest = UF_MAX(slowest, (double)(clock() - start) / CLOCKS_PER_SEC);
    assert_int_equal(error.status, UF_BAD_INPUT);
    assert_contains(error.message, words);
}

// With backend 1 and buffer 1.
static forge declared(void)
{
    forge f = forge_start();
    forge_header(&f);
    FORGE_RECORD(&f, UF_RECORD_BACKEND, false, 1, 0, 0, 0, 0, 0);
    FORGE_RECORD(&f, UF_RECORD_BUFFER, false, 1, 64, 0, 0, 0, 0, 0, 0, 0);
    forge_frame(&f, UF_FRAME_LOG);
    return f;
}

static void begin(forge *f, uf_blob graph, uint64_t number)
{
    forge_event(f, (uf_event){.kind = UF_EVENT_BEGIN, .in_graph = true, .graph = number}, graph);
}

static uf_blob empty_graph(forge *f)
{
    uf_encode_graph(&f->records, &(uf_graph){0});
    return forge_frame(f, UF_FRAME_GRAPH);
}

// Takes `records` for the frame of graph 0.
static void assert_graph_refused(forge *f, const char *words)
{
    begin(f, forge_frame(f, UF_FRAME_GRAPH), 0);
    forge_frame(f, UF_FRAME_LOG);
    assert_refused(f, 0, words);
}

// Takes `records` for commands that graph 0 submits `times` times.
static void assert_commands_refused(forge *f, int times, const char *words)
{
    uf_blob commands = forge_frame(f, UF_FRAME_COMMANDS);
    begin(f, empty_graph(f), 0);
    for (int i = 0; i < times; i++)
        forge_event(f, (uf_event){.kind = UF_EVENT_SUBMIT, .in_graph = true}, commands);
    forge_frame(f, UF_FRAME_LOG);
    assert_refused(f, 0, words);
}

static void a_newer_format_is_named(void **state)
{
    (void)state;
    forge f = forge_start();
    FORGE_RECORD(&f, UF_RECORD_HEADER, true, 3, 2, 1, 'x');
    forge_frame(&f, UF_FRAME_LOG);
    assert_refused(&f, 0, "needs a newer unfuse: x wrote it for format 2");
    f = declared();
    FORGE_RECORD(&f, 1000, true, 0);
    forge_frame(&f, UF_FRAME_LOG);
    assert_refused(&f, 0, "type 1000 needs a newer unfuse");
}

static void declarations_are_checked(void **state)
{
    (void)state;
    static const struct {
        uint64_t buffer[9];
        const char *words;
    } cases[] = {
        {{1}, "declared twice"},
        {{0}, "id 0"},
        {{UINT64_C(1) << 32}, "32-bit"},
        {{2, UINT64_MAX}, "limit on sizes"},
        {{2, 0, 0, 2000}, "limit on bytes of text"},
        {{2, 0, 0, 100}, "too short"},
        {{2, 0, 0, 0, 0, 5}, "device 5, which is not declared"},
    };
    for (size_t i = 0; i < UF_COUNT(cases); i++) {
        forge f = declared();
        forge_record(&f, UF_RECORD_BUFFER, false, cases[i].buffer, UF_COUNT(cases[i].buffer));
        forge_frame(&f, UF_FRAME_LOG);
        assert_refused(&f, 0, cases[i].words);
    }
    forge f = forge_start();
    assert_refused(&f, 0, "no header");
}

static void events_are_checked(void **state)
{
    (void)state;
    static const struct {
        uf_event event;
        const char *words;
    } cases[] = {
        {{.kind = UF_EVENT_FREE, .range.buffer = 2}, "buffer 2, which is not declared"},
        {{.kind = UF_EVENT_READ, .range.buffer = 1, .other.buffer = 3},
         "buffer 3, which is not declared"},
        {{.kind = UF_EVENT_WRITE}, "names no buffer"},
        {{.kind = UF_EVENT_WRITE, .range = {1, UINT64_MAX, 0}}, "limit on sizes"},
        {{.kind = UF_EVENT_WRITE, .range.buffer = 1, .data = {UF_BYTES_MODEL, .model = 4}},
         "model 4"},
        {{.kind = UF_EVENT_WRITE, .range = {1, 0, 9}, .data = {UF_BYTES_STORED, .blob = {20, 8}}},
         "differ in size"},
        {{.kind = UF_EVENT_SYNC, .backend = 2}, "backend 2"},
        {{.kind = UF_EVENT_SPLIT, .in_graph = true, .backend = 1, .count = 1}, "its graph lacks"},
        {{.kind = UF_EVENT_SPLIT, .backend = 1}, "outside any graph"},
        {{.kind = UF_EVENT_END, .in_graph = true, .graph = 1}, "not running"},
        {{.kind = UF_EVENT_BEGIN, .in_graph = true}, "do not rise"},
    };
    for (size_t i = 0; i < UF_COUNT(cases); i++) {
        forge f = declared();
        begin(&f, empty_graph(&f), 0);
        forge_event(&f, cases[i].event, (uf_blob){0});
        forge_frame(&f, UF_FRAME_LOG);
        assert_refused(&f, 0, cases[i].words);
    }
    forge f = declared();
    begin(&f, (uf_blob){UF_SIGNATURE_SIZE, 1}, 0);
    forge_frame(&f, UF_FRAME_LOG);
    assert_refused(&f, 0, "wrong kind of frame");
}

static void graphs_are_checked(void **state)
{
    (void)state;
    enum { SOURCES = 5, ROOT, BLOCK = 8, NE = 10, NB = 14, BUFFER = 18, FIELDS = 21 };
    static const struct {
        uint64_t field, value;
        const char *words;
    } cases[] = {
        {SOURCES, 11, "limit on sources"},
        {ROOT, 2, "refers to tensor 1 of 1"},
        {ROOT, 1, "itself a view"},
        {BLOCK, 0, "empty block"},
        {NE, UINT64_MAX, "limit on sizes"},
        {NE, UINT64_C(1) << 47, "elements and bytes"},
        {NB + 1, UINT64_C(1) << 48, "elements and bytes"},
        {BUFFER, 2, "buffer 2"},
    };
    for (size_t i = 0; i < UF_COUNT(cases); i++) {
        uint64_t tensor[FIELDS] = {[BLOCK] = 1, 4, 1, 3, 1, 1};
        tensor[cases[i].field] = cases[i].value;
        forge f = declared();
        FORGE_RECORD(&f, UF_RECORD_GRAPH, false, 1, 1, 1);
        forge_record(&f, UF_RECORD_TENSOR, false, tensor, FIELDS);
        assert_graph_refused(&f, cases[i].words);
    }
    forge f = declared();
    FORGE_RECORD(&f, UF_RECORD_GRAPH, false, 2, 2, 1, 3);
    assert_graph_refused(&f, "not a permutation");
    f = declared();
    FORGE_RECORD(&f, UF_RECORD_GRAPH, false, UF_MAX_TENSORS, 0);
    assert_graph_refused(&f, "fewer records");
    f = declared();
    FORGE_RECORD(&f, UF_RECORD_GRAPH, false, UF_MAX_TENSORS + 1, 0);
    assert_graph_refused(&f, "limit on tensors in a graph is 262144");
}

static void commands_are_checked(void **state)
{
    (void)state;
    static const struct {
        uf_command_kind kind;
        uint64_t fields[6];
        const char *words;
    } cases[] = {
        {UF_COMMAND_DISPATCH, {33}, "limit on ranges"},
        {UF_COMMAND_DISPATCH, {0, 1}, "pipeline 1"},
        {UF_COMMAND_DISPATCH, {0, 1, 1, 1, 1, 257}, "push constants"},
        {UF_COMMAND_COPY, {1, 1}, "lacks a range"},
        {UF_COMMAND_FILL, {1, 2}, "buffer 2"},
    };
    for (size_t i = 0; i < UF_COUNT(cases); i++) {
        forge f = declared();
        forge_record(&f, UF_RECORD_COMMAND + cases[i].kind, false, cases[i].fields, 6);
        assert_commands_refused(&f, 1, cases[i].words);
    }
}

static void an_index_that_lies_is_refused(void **state)
{
    (void)state;
    static const uint64_t extents[][5] = {
        {20, 0, 0, 0, 0}, {20, 1, 0, 1, 0}, {20, 0, 0, 3, 0}, {20, 0, 1000000, 2, 0}};
    for (size_t i = 0; i < UF_COUNT(extents); i++) {
        forge f = forge_start();
        uf_blob graph = empty_graph(&f);
        forge_header(&f);
        begin(&f, graph, 0);
        forge_event(&f, (uf_event){.kind = UF_EVENT_END, .in_graph = true}, (uf_blob){0});
        uint64_t log = forge_frame(&f, UF_FRAME_LOG).at;
        forge_record(&f, UF_RECORD_PAGE, false, extents[i], 5);
        uint64_t page = forge_frame(&f, UF_FRAME_PAGE).at;
        FORGE_RECORD(&f, UF_RECORD_INDEX, false, 1, 0, 1, 1, page, 1, log);
        assert_refused(&f, forge_frame(&f, UF_FRAME_INDEX).at, "index does not match");
    }
}

static void a_decompression_bomb_is_refused(void **state)
{
    (void)state;
    // A zstd frame of 16 GiB: blocks that each repeat a zero 128 Ki times.
    enum { BLOCKS = 1 << 17, SIZE = 6 + 4 * BLOCKS };
    static uint8_t bomb[SIZE] = {0x28, 0xb5, 0x2f, 0xfd, 0, 0x38};
    for (size_t i = 0; i < BLOCKS; i++)
        uf_store_le(bomb + 6 + 4 * i, (128 << 10) << 3 | 2 | (i + 1 == BLOCKS), 3);
    static const struct {
        uint32_t stated;
        const char *words;
    } cases[] = {
        {UINT32_MAX, "limit on bytes in a frame"},
        {UF_MAX_FRAME, "limit on compression"},
        {SIZE * UF_MAX_LOG_RATIO, "its stated size"},
    };
    for (size_t i = 0; i < UF_COUNT(cases); i++) {
        forge f = declared();
        forge_packed(&f, UF_FRAME_LOG, bomb, SIZE, cases[i].stated);
        assert_refused(&f, 0, cases[i].words);
    }
}

static void floods_of_records_are_refused(void **state)
{
    (void)state;
    forge f = declared();
    for (uint64_t i = 0; i < UF_MAX_BUFFERS; i++)
        FORGE_RECORD(&f, UF_RECORD_BUFFER, false, i + 2, 0, 0, 0, 0, 0, 0, 0, 0);
    forge_frame(&f, UF_FRAME_LOG);
    assert_refused(&f, 0, "limit on buffers");

    f = declared();
    for (int i = 0; i <= UF_MAX_STEP_EVENTS; i++)
        FORGE_RECORD(&f, UF_RECORD_EVENT + UF_EVENT_WAIT, false, 0, 0);
    forge_frame(&f, UF_FRAME_LOG);
    assert_refused(&f, 0, "limit on events in a step");

    f = declared();
    for (int i = 0; i <= UF_MAX_STEP_COMMANDS; i++)
        FORGE_RECORD(&f, UF_RECORD_COMMAND + UF_COMMAND_OTHER, false, 0);
    assert_commands_refused(&f, 1, "limit on commands in a step");
}

// Small in the file, and large only once decoded or referred to again and again.
static void amplification_is_refused(void **state)
{
    (void)state;
    forge f = declared();
    for (int i = 0; i < 100000; i++)
        FORGE_RECORD(&f, UF_RECORD_COMMAND + UF_COMMAND_OTHER, false, 0);
    assert_commands_refused(&f, 100000, "limit on decoded bytes in a step");

    f = declared();
    static uf_range ranges[UF_MAX_ENTRIES];
    for (int i = 0; i < 2700; i++)
        uf_encode_commands(&f.records,
                           &(uf_command){UF_COMMAND_OTHER, ranges, UF_MAX_ENTRIES, .fill = 0}, 1);
    assert_commands_refused(&f, 2, "limit on decoded bytes");

    f = declared();
    begin(&f, empty_graph(&f), 0);
    static uf_submit_id after[UF_MAX_ENTRIES];
    for (int i = 1; i <= 6000; i++) {
        forge_event(&f, (uf_event){UF_EVENT_SUBMIT, .after = after, .after_count = UF_MAX_ENTRIES},
                    (uf_blob){0});
        if (i % 3000 == 0)
            forge_frame(&f, UF_FRAME_LOG);
    }
    assert_refused(&f, 0, "limit on decoded bytes");
}

static void the_writer_stops_before_it_spoils_the_trace(void **state)
{
    (void)state;
    uf_writer *writer = uf_writer_open("t.uft", &(uf_header){0}, &error);
    assert_ok(writer, &error);
    uf_write_event(writer, &(uf_event){.kind = UF_EVENT_BEGIN},
                   uf_write_graph(writer, &(uf_graph){0}));
    assert_ok(uf_writer_publish(writer, NULL, &error), &error);
    for (int i = 0; i < UF_MAX_STEP_EVENTS; i++)
        uf_write_event(writer, &(uf_event){.kind = UF_EVENT_WAIT}, (uf_blob){0});
    assert_false(uf_writer_finish(writer, &error));
    assert_contains(error.message, "limit on events in a step");
    uf_writer_close(writer);

    uf_trace *trace = uf_trace_open("t.uft", UF_OPEN_VERIFY, &error);
    uf_step step = {0};
    assert_ok(trace && uf_trace_step(trace, 0, &step, &error), &error);
    assert_int_equal(uf_trace_catalog(trace)->integrity, UF_CUT);
    uf_step_free(&step);
    uf_trace_close(trace);
}

int main(void)
{
    // A sanitizer reserves terabytes of addresses.
#ifndef UF_SANITIZED
    setrlimit(RLIMIT_AS, &(struct rlimit){1000000000, 1000000000});
#endif
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_newer_format_is_named),
        cmocka_unit_test(declarations_are_checked),
        cmocka_unit_test(events_are_checked),
        cmocka_unit_test(graphs_are_checked),
        cmocka_unit_test(commands_are_checked),
        cmocka_unit_test(an_index_that_lies_is_refused),
        cmocka_unit_test(a_decompression_bomb_is_refused),
        cmocka_unit_test(floods_of_records_are_refused),
        cmocka_unit_test(amplification_is_refused),
        cmocka_unit_test(the_writer_stops_before_it_spoils_the_trace),
    };
    int failed = cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
    print_message("the slowest refusal took %.2f s of processor time\n", slowest);
    return failed;
}
