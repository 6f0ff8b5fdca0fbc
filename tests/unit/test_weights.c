// Weights by reference: reading GGUF files, and finding the one that a trace means.
#include "core/base/hash.h"
#include "core/trace/bytes.h"
#include "core/trace/codec.h"
#include "core/trace/gguf.h"
#include "core/trace/writer.h"
#include "tests/support/scratch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ALIGNMENT = 64, TENSOR_SIZE = 128 };

static uf_error error;

static void put_name(uf_codec *out, const char *name)
{
    uf_code_bytes(out, name, uf_code_fixed(out, strlen(name), 8));
}

// A tensor for each letter of `names`, named after it and filled with it, plus `change`.
static void make_gguf(const char *path, const char *names, int change)
{
    uf_codec out = {.writing = true};
    uf_code_bytes(&out, "GGUF\3\0\0", 8);
    uf_code_fixed(&out, strlen(names), 8);
    uf_code_fixed(&out, 2, 8);
    put_name(&out, "tokens");
    uf_code_bytes(&out, "\x09\0\0\0\x08\0\0\0\2\0\0\0\0\0\0", 16);
    put_name(&out, "one");
    put_name(&out, "two");
    put_name(&out, "general.alignment");
    uf_code_fixed(&out, 4, 4);
    uf_code_fixed(&out, ALIGNMENT, 4);
    for (size_t i = 0; names[i]; i++) {
        put_name(&out, (char[]){names[i], 0});
        uf_code_fixed(&out, 1, 4);
        uf_code_fixed(&out, TENSOR_SIZE / 4, 8);
        uf_code_fixed(&out, 0, 4);
        uf_code_fixed(&out, i * TENSOR_SIZE, 8);
    }
    while (out.size % ALIGNMENT)
        uf_code_fixed(&out, 0, 1);
    for (size_t i = 0; i < strlen(names) * TENSOR_SIZE; i++)
        uf_code_fixed(&out, names[i / TENSOR_SIZE] + change, 1);
    scratch_write(path, out.out, out.size);
    free(out.out);
}

static uf_trace *trace_of(const char *first, const char *second)
{
    mkdir("traces", 0777);
    uf_writer *writer = uf_writer_open("traces/t.uft", &(uf_header){0}, &error);
    assert_ok(writer, &error);
    uf_write_model(writer, &(uf_model){1, first, 2048});
    if (second)
        uf_write_model(writer, &(uf_model){2, second, 2048});
    assert_ok(uf_writer_finish(writer, &error), &error);
    uf_writer_close(writer);
    uf_trace *trace = uf_trace_open("traces/t.uft", UF_OPEN_VERIFY, &error);
    assert_ok(trace, &error);
    return trace;
}

// Whether the second half of a tensor can be had.
static bool fetch(uf_trace *trace, const char *given, uint32_t model, const char *name)
{
    char expected[TENSOR_SIZE / 2];
    memset(expected, name[0], sizeof expected);
    uf_event write = {.kind = UF_EVENT_WRITE, .name = name, .range.size = sizeof expected};
    write.data = (uf_data){.kind = UF_BYTES_MODEL, .model = model, .model_offset = sizeof expected};
    write.data.hash = uf_hash(expected, sizeof expected);
    uf_bytes *bytes = uf_bytes_open(trace, given);
    const void *got = uf_bytes_get(bytes, &write, &error);
    if (got)
        assert_memory_equal(got, expected, sizeof expected);
    else
        assert_int_equal(error.status, UF_BAD_INPUT);
    uf_bytes_close(bytes);
    return got;
}

static void a_moved_model_is_found(void **state)
{
    (void)state;
    make_gguf("m.gguf", "ba", 0);
    uf_trace *trace = trace_of("m.gguf", NULL);
    assert_ok(fetch(trace, NULL, 1, "a"), &error);
    assert_int_equal(rename("m.gguf", "traces/m.gguf"), 0);
    assert_ok(fetch(trace, NULL, 1, "a"), &error);
    assert_int_equal(mkdir("мои модели", 0777) || rename("traces/m.gguf", "мои модели/m.gguf"), 0);
    assert_false(fetch(trace, NULL, 1, "a"));
    assert_contains(error.message,
                    "m.gguf (2.0 KiB), which is missing; say where it is with --model");
    assert_ok(fetch(trace, "мои модели/", 1, "a"), &error);
    make_gguf("rewritten.gguf", "cab", 0);
    assert_ok(fetch(trace, "rewritten.gguf", 1, "b"), &error);
    uf_trace_close(trace);
}

static void a_changed_model_is_refused_by_tensor(void **state)
{
    (void)state;
    make_gguf("right.gguf", "ab", 0);
    make_gguf("wrong.gguf", "ab", 1);
    uf_trace *trace = trace_of("right.gguf", NULL);
    assert_false(fetch(trace, "wrong.gguf", 1, "b"));
    assert_contains(error.message, "wrong.gguf is not the recorded model: tensor b has changed");
    assert_false(fetch(trace, NULL, 1, "c"));
    assert_contains(error.message, "tensor c is missing");
    assert_false(fetch(trace, "typo.gguf", 1, "a"));
    assert_contains(error.message, "cannot read typo.gguf");
    assert_false(fetch(trace, "traces/t.uft", 1, "a"));
    assert_contains(error.message, "not a GGUF");
    size_t size;
    scratch_read("right.gguf", &size);
    assert_int_equal(truncate("right.gguf", (off_t)size - 1), 0);
    assert_false(fetch(trace, NULL, 1, "b"));
    assert_contains(error.message, "tensor b is cut short");
    uf_trace_close(trace);
}

static void other_parts_and_models_are_found_beside_the_given_one(void **state)
{
    (void)state;
    make_gguf("new-00001-of-00002.gguf", "a", 0);
    make_gguf("new-00002-of-00002.gguf", "b", 0);
    uf_trace *trace = trace_of("gone/old-00001-of-00002.gguf", "gone/old-00002-of-00002.gguf");
    assert_ok(fetch(trace, "new-00001-of-00002.gguf", 2, "b"), &error);
    assert_ok(fetch(trace, "new-00002-of-00002.gguf", 1, "a"), &error);
    uf_trace_close(trace);

    make_gguf("main.gguf", "a", 1);
    make_gguf("draft.gguf", "a", 0);
    trace = trace_of("gone/main.gguf", "gone/draft.gguf");
    assert_ok(fetch(trace, "main.gguf", 2, "a"), &error);
    uf_trace_close(trace);
}

static void a_path_that_is_no_model_is_not_read(void **state)
{
    (void)state;
    assert_int_equal(mkfifo("pipe\033[2J", 0600), 0);
    uf_trace *trace = trace_of("pipe\033[2J", NULL);
    assert_false(fetch(trace, NULL, 1, "a"));
    assert_contains(error.message, "pipe\\x1b[2J");
    uf_trace_close(trace);
}

static void a_damaged_gguf_never_points_outside_itself(void **state)
{
    (void)state;
    make_gguf("m.gguf", "ab", 0);
    size_t size, opened = 0;
    uint8_t *whole = scratch_read("m.gguf", &size);
    for (size_t i = 0; i < 2 * size; i++) {
        uint8_t flip = i % 2 ? 0xff : 0;
        whole[i / 2] ^= flip;
        scratch_write("m.gguf", whole, flip ? size : i / 2);
        whole[i / 2] ^= flip;
        uf_gguf *gguf = uf_gguf_open("m.gguf", &error);
        uint64_t offset;
        if (!gguf)
            assert_contains(error.message, "GGUF model");
        else if (uf_gguf_find(gguf, "b", &offset))
            assert_in_range(offset, 0, uf_gguf_mapping(gguf).size);
        opened += gguf != NULL;
        uf_gguf_close(gguf);
    }
    assert_in_range(opened, 4 * TENSOR_SIZE, 2 * size - 100);
}

static size_t resident_bytes(void)
{
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    assert_true(file && fgets(line, sizeof line, file));
    fclose(file);
    return strtoul(strchr(line, ' '), NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

static void weights_do_not_stay_in_memory(void **state)
{
    (void)state;
    enum { PIECE = 4 << 20, PIECES = 16 };
    make_gguf("large.gguf", "a", -'a');
    assert_int_equal(truncate("large.gguf", PIECE * (PIECES + 1)), 0);
    uf_event write = {.kind = UF_EVENT_WRITE, .name = "a", .range.size = PIECE};
    void *zeros = uf_alloc(PIECE, 1);
    write.data = (uf_data){.kind = UF_BYTES_MODEL, .model = 1, .hash = uf_hash(zeros, PIECE)};
    free(zeros);
    uf_trace *trace = trace_of("large.gguf", NULL);
    uf_bytes *bytes = uf_bytes_open(trace, NULL);
    size_t before = resident_bytes();
    for (int i = 0; i < PIECES; i++, write.data.model_offset += PIECE)
        assert_ok(uf_bytes_get(bytes, &write, &error), &error);
    assert_in_range(resident_bytes(), 0, before + PIECE * PIECES / 4);
    uf_bytes_close(bytes);
    uf_trace_close(trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_moved_model_is_found),
        cmocka_unit_test(a_changed_model_is_refused_by_tensor),
        cmocka_unit_test(other_parts_and_models_are_found_beside_the_given_one),
        cmocka_unit_test(a_path_that_is_no_model_is_not_read),
        cmocka_unit_test(a_damaged_gguf_never_points_outside_itself),
        cmocka_unit_test(weights_do_not_stay_in_memory),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
