// What is written is what is read: fields, steps, shared blobs and the file's name.
#include "core/base/hash.h"
#include "core/trace/bytes.h"
#include "tests/support/forge.h"
#include "tests/support/sample_trace.h"
#include "tests/support/scratch.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static uf_error error;

static uf_trace *open_trace(const char *path, uf_open_mode mode)
{
    uf_trace *trace = uf_trace_open(path, mode, &error);
    assert_ok(trace, &error);
    return trace;
}

static void assert_trace_is(const char *path, const char *expected)
{
    for (uf_open_mode mode = UF_OPEN_VERIFY; mode <= UF_OPEN_QUICK; mode++) {
        uf_trace *trace = open_trace(path, mode);
        assert_int_equal(uf_trace_catalog(trace)->integrity, UF_COMPLETE);
        char *text = describe_trace(trace, &error);
        assert_ok(text, &error);
        assert_string_equal(text, expected);
        free(text);
        uf_trace_close(trace);
    }
}

static uf_writer *start(const char *path)
{
    uf_writer *writer = uf_writer_open(path, &(uf_header){0}, &error);
    assert_ok(writer, &error);
    uf_write_backend(writer, &(uf_backend){.id = 1});
    uf_write_buffer(writer, &(uf_buffer){.id = 1, .size = UINT64_C(8) << 30});
    return writer;
}

static void finish(uf_writer *writer)
{
    assert_ok(uf_writer_finish(writer, &error), &error);
    uf_writer_close(writer);
}

static uf_blob write_node(uf_writer *writer, int64_t length)
{
    uf_tensor node = uf_tensor_make(UF_OP_ADD, UF_TYPE_F32, length, 1, 1, 1);
    return uf_write_graph(writer, &(uf_graph){&node, 1, 1, &(int32_t){0}, 0});
}

static uint64_t size_of(const char *path)
{
    struct stat info;
    assert_int_equal(stat(path, &info), 0);
    return (uint64_t)info.st_size;
}

static void every_field_survives(void **state)
{
    (void)state;
    for (int seed = 0; seed < 200; seed++) {
        char *expected = write_sample_trace("t.uft", seed, seed % 9);
        assert_trace_is("t.uft", expected);
        free(expected);
        unlink("t.uft");
    }
}

static void steps_come_in_any_order_across_index_pages(void **state)
{
    (void)state;
    enum { STEPS = 2 * UF_PAGE_STEPS + 5 };
    char *expected = write_sample_trace("t.uft", 1, STEPS);
    assert_trace_is("t.uft", expected);
    uf_trace *trace = open_trace("t.uft", UF_OPEN_QUICK);
    for (uint64_t seed = 0; seed < 100;) {
        uint64_t index = uf_random(&seed) % (STEPS - 1), found;
        char *text = describe_step(trace, index, &error);
        assert_ok(text, &error);
        assert_non_null(memmem(expected, strlen(expected), text, strlen(text)));
        free(text);
        uint64_t number = uf_trace_number(trace, index);
        assert_ok(uf_trace_find(trace, number, &found, &error), &error);
        assert_int_equal(found, index);
        assert_int_equal(uf_trace_find(trace, number + 1, &found, &error),
                         uf_trace_number(trace, index + 1) == number + 1);
    }
    assert_false(uf_trace_step(trace, STEPS, &(uf_step){0}, &error));
    uf_trace_close(trace);
    free(expected);
}

static void a_derived_trace_equals_its_source(void **state)
{
    (void)state;
    char *expected = write_sample_trace("t.uft", 2, 20);
    uf_trace *source = open_trace("t.uft", UF_OPEN_VERIFY);
    const uf_catalog *catalog = uf_trace_catalog(source);
    uf_writer *writer = uf_writer_open("t.uft", &catalog->header, &error);
    assert_ok(writer && uf_write_catalog(writer, catalog, source, &error), &error);
    uf_step step = {0};
    for (uint64_t i = 0; i < catalog->step_count; i++)
        assert_ok(uf_trace_step(source, i, &step, &error) &&
                      uf_write_step(writer, &step, source, &error),
                  &error);
    uf_step_free(&step);
    finish(writer);
    uf_trace_close(source);
    assert_trace_is("t.uft", expected);
    free(expected);
}

static void a_stale_hash_is_not_trusted(void **state)
{
    (void)state;
    uf_tensor node = uf_tensor_make(UF_OP_ADD, UF_TYPE_F32, 1, 1, 1, 1);
    uf_graph graph = {&node, 1, 1, &(int32_t){0}, 42};
    uf_event events[] = {{.kind = UF_EVENT_BEGIN, .graph = 9}, {.kind = UF_EVENT_END}};
    uf_writer *writer = start("t.uft");
    for (uint64_t i = 0; i < 3; i++) {
        node.ne[0] = (int64_t)i % 2;
        uf_step step = {.number = i, .graph = &graph, .events = events, .event_count = 2};
        assert_ok(uf_write_step(writer, &step, NULL, &error), &error);
    }
    finish(writer);
    uf_trace *trace = open_trace("t.uft", UF_OPEN_VERIFY);
    uf_step steps[3] = {0};
    for (int i = 0; i < 3; i++) {
        assert_ok(uf_trace_step(trace, i, &steps[i], &error), &error);
        assert_int_equal(steps[i].graph->tensors[0].ne[0], i % 2);
    }
    assert_int_not_equal(steps[0].graph->hash, steps[1].graph->hash);
    assert_ptr_equal(steps[0].graph, steps[2].graph);
    for (int i = 0; i < 3; i++)
        uf_step_free(&steps[i]);
    uf_trace_close(trace);
}

// A letter for each kind of event, in their order.
static const char letters[] = "AFUWRTCYBSZEQK";

// Each word of `script` is a kind, a tag, and the digit of its graph or '-'. Steps are expected
// as the tags of their events, each ended by '.' if it finished and by '!' if not.
static void assert_steps(const char *script, const char *expected)
{
    for (int flush = 0; flush < 2; flush++) {
        uf_writer *writer = start("t.uft");
        for (const char *word = script; word < script + strlen(script); word += 4) {
            uf_event event = {.kind = strchr(letters, word[0]) - letters, .backend = 1};
            event.serial = (uint8_t)word[1];
            event.in_graph = word[2] != '-';
            event.graph = event.in_graph ? word[2] - '0' : 0;
            event.range.buffer = event.other.buffer = 1;
            uf_command fill = {UF_COMMAND_FILL, &event.range, 1, .fill = (uint8_t)word[1]};
            uf_write_event(writer, &event,
                           word[0] == 'B'   ? write_node(writer, 1)
                           : word[0] == 'Q' ? uf_write_commands(writer, &fill, 1)
                                            : (uf_blob){0});
            assert_ok(!flush || uf_writer_flush(writer, &error), &error);
        }
        finish(writer);
        for (uf_open_mode mode = UF_OPEN_VERIFY; mode <= UF_OPEN_QUICK; mode++) {
            uf_trace *trace = open_trace("t.uft", mode);
            char text[64] = "", *out = text;
            uf_step step = {0};
            for (uint64_t i = 0; i < uf_trace_catalog(trace)->step_count; i++) {
                assert_ok(uf_trace_step(trace, i, &step, &error), &error);
                int32_t submitted = 0;
                for (uf_event *e = step.events; e < step.events + step.event_count; e++) {
                    *out++ = (char)e->serial;
                    if (e->kind == UF_EVENT_SUBMIT) {
                        assert_int_equal(e->first, submitted++);
                        assert_int_equal(step.commands[e->first].fill, e->serial);
                    }
                }
                *out++ = step.finished ? '.' : '!';
            }
            assert_string_equal(text, expected);
            uf_step_free(&step);
            uf_trace_close(trace);
        }
    }
}

static void reads_stay_with_their_graph_and_uploads_start_the_next(void **state)
{
    (void)state;
    assert_steps("Ya- Ab- Bc3 Ed3 Re- Qf- Kg- Yh- Ti- Wj- Yk- Bl5 Em5 Rn- Fo- Yp-",
                 "abcdefghi.jklmnop.");
    assert_steps("Ba0 Eb0 Cc- Bd1 Ee1 Uf- Bg2 Eh2 Ri- Bj3", "ab.cde.fghi.j!");
    assert_steps("Aa- Wb-", "");
}

static void threads_that_compute_at_once_are_sorted_out(void **state)
{
    (void)state;
    assert_steps("Ba0 Qb- Wc- Qd0 Be1 Qf1 Wg0 Eh1 Ri- Bj2 Qk0 El0 Em2", "adgklb.cefhi.jm.");
    assert_steps("Ba0 Bb1 Sc0 Ed1 Be2 Ef2 Qg0", "acg!bd.ef.");
}

static void an_event_of_a_graph_that_is_not_running_lies_outside(void **state)
{
    (void)state;
    assert_steps("Wa4 Bb5 Qc4 Ed5 Re5", "abdce.");
}

static void repeats_cost_a_few_bytes(void **state)
{
    (void)state;
    static uint64_t weights[4096];
    for (uint64_t seed = 0; seed < UF_COUNT(weights); seed++)
        weights[seed] = uf_hash(&seed, sizeof seed);
    uf_event write = {.kind = UF_EVENT_WRITE, .range = {1, 0, sizeof weights}};
    write.data = (uf_data){.kind = UF_BYTES_STORED, .bytes = weights};
    uf_writer *writer = start("t.uft");
    for (uint64_t i = 0; i < 1000; i++) {
        uf_write_event(writer, &write, (uf_blob){0});
        uf_write_event(writer, &(uf_event){.kind = UF_EVENT_BEGIN, .graph = i},
                       write_node(writer, (int64_t)i % 10));
    }
    finish(writer);
    assert_in_range(size_of("t.uft"), sizeof weights, sizeof weights + 1000 * 10);
}

static void a_long_write_becomes_pieces_of_whole_blocks(void **state)
{
    (void)state;
    enum { SIZE = 34 * 300000 };
    const uint64_t offset = UINT64_C(5) << 30;
    uint8_t *data = uf_alloc(SIZE, 1);
    for (size_t i = 0; i < SIZE; i++)
        data[i] = (uint8_t)(i % 251);
    uf_event write = {.kind = UF_EVENT_WRITE, .range = {1, offset, SIZE}};
    write.type = uf_type_of(UF_TYPE_Q8_0);
    write.data = (uf_data){.kind = UF_BYTES_STORED, .bytes = data};
    uf_writer *writer = start("t.uft");
    uf_write_event(writer, &write, (uf_blob){0});
    uf_write_event(writer, &(uf_event){.kind = UF_EVENT_BEGIN}, write_node(writer, 1));
    finish(writer);

    uf_trace *trace = open_trace("t.uft", UF_OPEN_VERIFY);
    uf_bytes *bytes = uf_bytes_open(trace, NULL);
    uf_step step = {0};
    assert_ok(uf_trace_step(trace, 0, &step, &error), &error);
    assert_int_equal(step.event_count, 4);
    uint64_t done = 0;
    for (const uf_event *piece = step.events; piece->kind == UF_EVENT_WRITE; piece++) {
        assert_int_equal(piece->range.offset, offset + done);
        assert_int_equal(piece->range.size % 34, 0);
        const void *got = uf_bytes_get(bytes, piece, &error);
        assert_ok(got, &error);
        assert_int_equal(memcmp(got, data + done, piece->range.size), 0);
        done += piece->range.size;
    }
    assert_int_equal(done, SIZE);
    uf_step_free(&step);
    uf_bytes_close(bytes);
    uf_trace_close(trace);
    free(data);
}

static void a_held_graph_outlives_the_cache(void **state)
{
    (void)state;
    enum { TENSORS = 20000, GRAPHS = 12 };
    uf_graph graph = {uf_alloc(TENSORS, sizeof(uf_tensor)), TENSORS, 0, NULL, 0};
    for (int i = 0; i < TENSORS; i++)
        graph.tensors[i] = uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, 1, 1, 1, 1);
    uf_writer *writer = start("t.uft");
    for (uint64_t i = 0; i < GRAPHS; i++) {
        graph.tensors[0].offset = 100 + i;
        uf_write_event(writer, &(uf_event){.kind = UF_EVENT_BEGIN, .graph = i},
                       uf_write_graph(writer, &graph));
    }
    finish(writer);
    free(graph.tensors);

    uf_trace *trace = open_trace("t.uft", UF_OPEN_VERIFY);
    uf_step held = {0}, step = {0};
    assert_ok(uf_trace_step(trace, 0, &held, &error), &error);
    for (uint64_t i = 1; i <= GRAPHS; i++) {
        assert_ok(uf_trace_step(trace, i % GRAPHS, &step, &error), &error);
        assert_int_equal(step.graph->tensors[0].offset, 100 + i % GRAPHS);
    }
    assert_ptr_equal(step.graph, held.graph);
    uf_step_free(&held);
    uf_step_free(&step);
    uf_trace_close(trace);
}

static void the_catalog_has_the_last_usage_and_clean_names(void **state)
{
    (void)state;
    uf_writer *writer = start("t.uft");
    uf_write_build(writer, &(uf_build){.name = "a\033[2J\n\xff"});
    uf_write_model(writer, &(uf_model){1, "caf\xe9.gguf", 1});
    for (uf_usage usage = UF_USAGE_COMPUTE; usage > UF_USAGE_ANY; usage--) {
        assert_ok(uf_writer_flush(writer, &error), &error);
        uf_write_event(writer,
                       &(uf_event){.kind = UF_EVENT_USAGE, .range.buffer = 1, .usage = usage},
                       (uf_blob){0});
    }
    finish(writer);
    for (uf_open_mode mode = UF_OPEN_VERIFY; mode <= UF_OPEN_QUICK; mode++) {
        uf_trace *trace = open_trace("t.uft", mode);
        const uf_catalog *catalog = uf_trace_catalog(trace);
        assert_int_equal(uf_find_buffer(catalog, 1)->usage, UF_USAGE_WEIGHTS);
        assert_null(uf_find_buffer(catalog, 2));
        assert_string_equal(catalog->build.name, "a\\x1b[2J\\x0a\\xff");
        assert_string_equal(uf_find_model(catalog, 1)->path, "caf\xe9.gguf");
        uf_trace_close(trace);
    }
}

static void what_a_later_version_adds_is_skipped(void **state)
{
    (void)state;
    forge f = forge_start();
    FORGE_RECORD(&f, UF_RECORD_HEADER, true, 7, 1, 0, 0, 0, 0, 0, 0, 99);
    FORGE_RECORD(&f, 1000, false, 1, 2, 3);
    forge_frame(&f, UF_FRAME_LOG);
    FORGE_RECORD(&f, 1000, true, 1);
    forge_frame(&f, 77);
    FORGE_RECORD(&f, 1000, false, 1);
    FORGE_RECORD(&f, UF_RECORD_GRAPH, true, 0, 0, 99);
    uf_blob graph = forge_frame(&f, UF_FRAME_GRAPH);
    FORGE_RECORD(&f, UF_RECORD_EVENT + UF_EVENT_BEGIN, true, 4, 8 | 1 << 30, graph.at, graph.size,
                 99);
    FORGE_RECORD(&f, 30, false, 4);
    forge_event(&f, (uf_event){.kind = UF_EVENT_END, .in_graph = true, .graph = 3}, (uf_blob){0});
    forge_frame(&f, UF_FRAME_LOG);
    forge_finish(&f, 0, "t.uft");

    uf_trace *trace = open_trace("t.uft", UF_OPEN_QUICK);
    assert_int_equal(uf_trace_catalog(trace)->format_version, 7);
    uf_step step = {0};
    assert_ok(uf_trace_step(trace, 0, &step, &error), &error);
    assert_true(step.number == 3 && step.event_count == 2 && step.finished);
    uf_step_free(&step);
    uf_trace_close(trace);
}

static size_t files_in(const char *folder)
{
    uf_arena arena = {0};
    size_t count = 0;
    for (char **name = uf_list_dir(&arena, folder); *name; name++)
        count++;
    uf_arena_free(&arena);
    return count;
}

static void an_old_file_lasts_until_the_new_one_is_published(void **state)
{
    (void)state;
    assert_int_equal(mkdir("новая папка", 0777), 0);
    const char *path = "новая папка/t.uft";
    scratch_write(path, "old", 3);
    uf_writer_close(start(path));
    assert_int_equal(size_of(path), 3);
    assert_int_equal(files_in("новая папка"), 1);

    uf_writer *writer = start(path);
    assert_int_equal(chdir("новая папка"), 0);
    assert_ok(uf_writer_publish(writer, NULL, &error), &error);
    assert_int_equal(chdir(".."), 0);
    uf_trace *trace = open_trace(path, UF_OPEN_VERIFY);
    assert_int_equal(uf_trace_catalog(trace)->integrity, UF_CUT);
    uf_trace_close(trace);
    assert_ok(uf_writer_publish(writer, "новая папка/other.uft", &error), &error);
    finish(writer);
    assert_true(uf_is_file("новая папка/other.uft"));
    assert_int_equal(files_in("новая папка"), 1);
}

static void a_failure_to_write_sticks_and_is_named(void **state)
{
    (void)state;
    assert_null(uf_writer_open("missing/t.uft", &(uf_header){0}, &error));
    assert_contains(error.message, "cannot write missing/t.uft: No such file");
    assert_null(uf_writer_open(".", &(uf_header){0}, &error));
    assert_null(uf_writer_open("/dev/full", &(uf_header){0}, &error));
    assert_contains(error.message, "No space left");

    scratch_write("t.uft", "old", 3);
    struct rlimit before, small;
    getrlimit(RLIMIT_FSIZE, &before);
    small = (struct rlimit){4096, before.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
    uf_writer *writer = start("t.uft");
    for (int i = 1; i < 1000; i++)
        write_node(writer, i);
    bool flushed = uf_writer_flush(writer, &error);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_false(flushed);
    assert_false(uf_writer_finish(writer, &error));
    assert_contains(error.message, "cannot write t.uft: File too large");
    uf_writer_close(writer);
    assert_int_equal(size_of("t.uft"), 3);
}

static void the_golden_trace_of_version_1_opens(void **state)
{
    (void)state;
    assert_trace_is(UF_SOURCE_DIR "/tests/golden/version-1.uft",
                    (char *)scratch_read(UF_SOURCE_DIR "/tests/golden/version-1.txt", NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_survives),
        cmocka_unit_test(steps_come_in_any_order_across_index_pages),
        cmocka_unit_test(a_derived_trace_equals_its_source),
        cmocka_unit_test(a_stale_hash_is_not_trusted),
        cmocka_unit_test(reads_stay_with_their_graph_and_uploads_start_the_next),
        cmocka_unit_test(threads_that_compute_at_once_are_sorted_out),
        cmocka_unit_test(an_event_of_a_graph_that_is_not_running_lies_outside),
        cmocka_unit_test(repeats_cost_a_few_bytes),
        cmocka_unit_test(a_long_write_becomes_pieces_of_whole_blocks),
        cmocka_unit_test(a_held_graph_outlives_the_cache),
        cmocka_unit_test(the_catalog_has_the_last_usage_and_clean_names),
        cmocka_unit_test(what_a_later_version_adds_is_skipped),
        cmocka_unit_test(an_old_file_lasts_until_the_new_one_is_published),
        cmocka_unit_test(a_failure_to_write_sticks_and_is_named),
        cmocka_unit_test(the_golden_trace_of_version_1_opens),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
