// Accidents: a trace that is cut, has a wrong byte or was converted, and files that are no trace.
#include "core/trace/frame.h"
#include "tests/support/sample_trace.h"
#include "tests/support/scratch.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { STEPS = 3 };

static uf_error error;
static uint8_t *whole;
static size_t whole_size;
static char *whole_text, *step_text[STEPS];
// Where the header's frame ends, and the frame of each step's events.
static uint64_t header_end, step_end[STEPS];

static int make_sample(void **state)
{
    assert_int_equal(scratch_enter(state), 0);
    whole_text = write_sample_trace("whole.uft", 5, STEPS);
    whole = scratch_read("whole.uft", &whole_size);
    uf_trace *trace = uf_trace_open("whole.uft", UF_OPEN_VERIFY, &error);
    assert_ok(trace, &error);
    for (int i = 0; i < STEPS; i++)
        step_text[i] = describe_step(trace, i, &error);
    uf_trace_close(trace);

    uf_frames frames;
    uf_frame frame = {0};
    int logs = 0;
    assert_ok(uf_frames_open(&frames, "whole.uft", &error), &error);
    for (uint64_t at = UF_SIGNATURE_SIZE; logs <= STEPS; at = uf_frame_end(&frame)) {
        assert_ok(uf_frames_label(&frames, at, &frame, &error), &error);
        if (frame.kind == UF_FRAME_LOG) {
            *(logs ? &step_end[logs - 1] : &header_end) = uf_frame_end(&frame);
            logs++;
        }
    }
    uf_frames_close(&frames);
    return 0;
}

static int free_sample(void **state)
{
    free(whole_text);
    for (int i = 0; i < STEPS; i++)
        free(step_text[i]);
    return scratch_leave(state);
}

// The file's first `intact` bytes are the sample's: it must give exactly the steps within them.
static void assert_intact_part(uf_open_mode mode, size_t intact, uf_integrity integrity)
{
    const char *word = integrity == UF_CUT ? intact ? "is cut" : "is empty" : "corrupt";
    uf_trace *trace = uf_trace_open("t.uft", mode, &error);
    if (intact < header_end) {
        assert_null(trace);
        assert_int_equal(error.status, UF_BAD_INPUT);
        assert_contains(error.message, word);
        return;
    }
    assert_ok(trace, &error);
    const uf_catalog *catalog = uf_trace_catalog(trace);
    assert_int_equal(catalog->integrity, integrity);
    assert_contains(catalog->damage, word);
    uint64_t count = 0;
    for (; count < STEPS && step_end[count] <= intact; count++) {
        char *text = describe_step(trace, count, &error);
        assert_ok(text, &error);
        assert_string_equal(text, step_text[count]);
        free(text);
    }
    assert_int_equal(catalog->step_count, count);
    uf_trace_close(trace);
}

static void a_cut_at_any_byte_gives_all_before_it(void **state)
{
    (void)state;
    for (size_t size = 0; size < whole_size; size++) {
        scratch_write("t.uft", whole, size);
        assert_intact_part(size % 2 ? UF_OPEN_QUICK : UF_OPEN_VERIFY, size, UF_CUT);
    }
}

// A quick open may not meet the damage at all, but it never gives other content.
static void assert_quick_is_never_wrong(void)
{
    uf_trace *trace = uf_trace_open("t.uft", UF_OPEN_QUICK, &error);
    char *text = trace ? describe_trace(trace, &error) : NULL;
    if (!text)
        assert_contains(error.message, "corrupt");
    else if (uf_trace_catalog(trace)->integrity == UF_COMPLETE)
        assert_string_equal(text, whole_text);
    else
        assert_int_equal(uf_trace_catalog(trace)->integrity, UF_CORRUPT);
    free(text);
    uf_trace_close(trace);
}

static void any_wrong_byte_is_corruption(void **state)
{
    (void)state;
    for (size_t i = 0; i < 2 * whole_size; i++) {
        size_t at = i / 2;
        uint8_t flip = i % 2 ? 0xff : (uint8_t)(1 << at % 8);
        whole[at] ^= flip;
        scratch_write("t.uft", whole, whole_size);
        whole[at] ^= flip;
        assert_intact_part(UF_OPEN_VERIFY, at, UF_CORRUPT);
        assert_quick_is_never_wrong();
    }
}

static void a_lost_frame_or_a_second_trace_is_corruption(void **state)
{
    (void)state;
    uint8_t *bytes = uf_alloc(2, whole_size);
    memcpy(bytes, whole, whole_size);
    memcpy(bytes + whole_size, whole, whole_size);
    scratch_write("t.uft", bytes, 2 * whole_size);
    assert_intact_part(UF_OPEN_VERIFY, whole_size, UF_CORRUPT);
    assert_intact_part(UF_OPEN_QUICK, whole_size, UF_CORRUPT);

    memcpy(bytes + step_end[0], whole + step_end[1], whole_size - step_end[1]);
    scratch_write("t.uft", bytes, whole_size - (step_end[1] - step_end[0]));
    assert_intact_part(UF_OPEN_QUICK, step_end[0], UF_CORRUPT);
    free(bytes);
}

static void assert_refused(const char *path, const char *words)
{
    assert_null(uf_trace_open(path, UF_OPEN_VERIFY, &error));
    assert_int_equal(error.status, UF_BAD_INPUT);
    assert_contains(error.message, path);
    assert_contains(error.message, words);
}

static void a_conversion_of_line_ends_is_named(void **state)
{
    (void)state;
    enum { TO_CRLF, TO_CRLF_WHERE_BARE, TO_LF };
    uint8_t *bytes = uf_alloc(2, whole_size);
    for (int how = TO_CRLF; how <= TO_LF; how++) {
        size_t size = 0;
        for (size_t i = 0; i < whole_size; i++) {
            if (whole[i] == '\n' && (how == TO_CRLF || (how != TO_LF && whole[i - 1] != '\r')))
                bytes[size++] = '\r';
            if (how != TO_LF || whole[i] != '\r' || whole[i + 1] != '\n')
                bytes[size++] = whole[i];
        }
        scratch_write("t.uft", bytes, size);
        assert_refused("t.uft", "line ends");
    }
    free(bytes);
}

static void other_files_are_named(void **state)
{
    (void)state;
    static const char *const files[][2] = {
        {"GGUF\3", "GGUF model"},
        {"GFXR", ".gfxr"},
        {"PK\3\4", "zip archive"},
        {"\x1f\x8b\x08", "gzip"},
        {"\x28\xb5\x2f\xfd", "zstd file"},
        {"", "empty"},
        {"\xef\xbb\xbfllama_model_loader: loaded\r\n", "text file"},
        {"version https://git-lfs", "git lfs pull"},
        {"\1\2\3", "is another kind of file, not an unfuse trace"},
    };
    for (size_t i = 0; i < UF_COUNT(files); i++) {
        scratch_write("t.uft", files[i][0], strlen(files[i][0]));
        assert_refused("t.uft", files[i][1]);
    }
    assert_refused("missing.uft", "No such file");
    assert_refused(".", "a folder");
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_refused("pipe", "not a regular file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cut_at_any_byte_gives_all_before_it),
        cmocka_unit_test(any_wrong_byte_is_corruption),
        cmocka_unit_test(a_lost_frame_or_a_second_trace_is_corruption),
        cmocka_unit_test(a_conversion_of_line_ends_is_named),
        cmocka_unit_test(other_files_are_named),
    };
    return cmocka_run_group_tests(tests, make_sample, free_sample);
}
