// The largest values of a result's rows, against a plain search, and through a trace.
#include "core/base/hash.h"
#include "core/trace/reader.h"
#include "core/trace/top.h"
#include "core/trace/writer.h"
#include "tests/support/scratch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// Takes the largest value out of the row.
static uf_top_entry take_largest(float *row, uint32_t length)
{
    uf_top_entry best = {0, -INFINITY};
    for (uint32_t i = 0; i < length; i++)
        best = row[i] > best.value ? (uf_top_entry){i, row[i]} : best;
    row[best.column] = -INFINITY;
    return best;
}

static void any_rows_give_what_a_plain_search_gives(void **state)
{
    (void)state;
    static const float odd[] = {NAN, -INFINITY, INFINITY};
    uint64_t seed = 0;
    for (int round = 0; round < 200; round++) {
        uint32_t length = 4 + uf_random(&seed) % 700, rows = 1 + uf_random(&seed) % 20;
        size_t count = (size_t)length * rows;
        float *values = uf_alloc(count, sizeof *values);
        for (size_t i = 0; i < count; i++)
            values[i] = uf_random(&seed) % 500 ? roundf(200 * (float)uf_random_unit(&seed))
                                               : odd[i % UF_COUNT(odd)];
        uint8_t *unaligned = uf_alloc(count + 1, sizeof *values);
        memcpy(unaligned + 1, values, count * sizeof *values);

        uf_top_entry top[UF_MAX_TOP];
        uint32_t found = uf_find_top(unaligned + 1, count * sizeof *values, length, top);
        assert_int_equal(found, UF_MIN(rows * UF_TOP_PER_ROW, UF_MAX_TOP));
        for (uint32_t i = 0; i < found; i++) {
            size_t row = rows - found / UF_TOP_PER_ROW + i / UF_TOP_PER_ROW;
            uf_top_entry expected = take_largest(values + row * length, length);
            assert_memory_equal(&top[i], &expected, sizeof expected);
        }
        free(unaligned);
        free(values);
    }
}

static void a_part_of_a_row_gives_nothing(void **state)
{
    (void)state;
    const float values[12] = {0};
    uf_top_entry top[UF_MAX_TOP];
    assert_int_equal(uf_find_top(values, sizeof values, 0, top), 0);
    assert_int_equal(uf_find_top(values, sizeof values, 3, top), 0);
    assert_int_equal(uf_find_top(values, sizeof values, 8, top), 0);
    assert_int_equal(uf_find_top(values, sizeof values, 24, top), 0);
}

static void a_trace_keeps_them(void **state)
{
    (void)state;
    const uf_top_entry top[UF_TOP_PER_ROW] = {
        {151935, 19.5F}, {0, 1e-30F}, {7, -2}, {0, -INFINITY}};
    uf_error error = {0};
    uf_writer *writer = uf_writer_open("t.uft", &(uf_header){0}, &error);
    assert_ok(writer, &error);
    uf_tensor node = uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, 4, 1, 1, 1);
    uf_write_event(writer, &(uf_event){UF_EVENT_BEGIN, .in_graph = true},
                   uf_write_graph(writer, &(uf_graph){&node, 1, 1, (int32_t[]){0}, 0}));
    uf_write_event(writer,
                   &(uf_event){UF_EVENT_RESULT, true, .top = top, .top_count = UF_COUNT(top)},
                   (uf_blob){0});
    assert_ok(uf_writer_finish(writer, &error), &error);
    uf_writer_close(writer);

    uf_step step = {0};
    uf_trace *trace = uf_trace_open("t.uft", UF_OPEN_VERIFY, &error);
    assert_ok(trace && uf_trace_step(trace, 0, &step, &error), &error);
    assert_int_equal(step.events[1].top_count, UF_COUNT(top));
    assert_memory_equal(step.events[1].top, top, sizeof top);
    uf_step_free(&step);
    uf_trace_close(trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_rows_give_what_a_plain_search_gives),
        cmocka_unit_test(a_part_of_a_row_gives_nothing),
        cmocka_unit_test(a_trace_keeps_them),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
