// Jobs and results come back from their files as they went in.
#include "core/os/file.h"
#include "replay/protocol/encoding.h"
#include "tests/support/testing.h"

typedef struct fixture {
    uf_arena arena;
    const char *folder;
} fixture;

static int set_up(void **state)
{
    static fixture f;
    f.folder = uf_make_temp_dir(&f.arena, &(uf_error){0});
    *state = &f;
    return !f.folder;
}

static int tear_down(void **state)
{
    fixture *f = *state;
    uf_remove_tree(f->folder);
    uf_arena_free(&f->arena);
    return 0;
}

static void a_job_keeps_its_sides_and_any_bytes_of_a_path(void **state)
{
    fixture *f = *state;
    uf_error error;
    uf_replay_options plain = {0};
    uf_replay_options tuned = {.model = "",
                               .kernels = (const char *[]){"a=\xff", "", NULL},
                               .unfused_nodes = (int32_t[]){7, 9},
                               .unfused_node_count = 2};
    uf_job sides[] = {{UF_JOB_TIME, "caf\xe9\n.uft", &plain, .unfused = true},
                      {UF_JOB_TIME, "b.uft", &tuned, .engine = UF_ENGINE_BUILTIN}};
    uf_job sent = sides[0], job;
    sent.time = (uf_time_arguments){sides, 2, (uint64_t[]){3, UINT64_MAX}, 2};
    assert_ok(uf_job_write(f->folder, &sent, &error), &error);
    assert_ok(uf_job_read(&f->arena, f->folder, &job, &error), &error);

    assert_string_equal(job.trace, sent.trace);
    assert_true(job.unfused);
    assert_null(job.options->model);
    assert_null(job.options->kernels);
    assert_int_equal(job.time.graphs[1], UINT64_MAX);
    assert_int_equal(job.time.side_count, 2);
    assert_int_equal(job.time.sides[1].engine, UF_ENGINE_BUILTIN);
    const uf_replay_options *options = job.time.sides[1].options;
    assert_string_equal(options->model, "");
    assert_string_equal(options->kernels[0], "a=\xff");
    assert_string_equal(options->kernels[1], "");
    assert_null(options->kernels[2]);
    assert_int_equal(options->unfused_node_count, 2);
    assert_int_equal(options->unfused_nodes[1], 9);
}

static void a_result_is_read_whole_or_not_at_all(void **state)
{
    fixture *f = *state;
    uf_error error;
    uf_dispatch_times dispatch = {1, "add", 2, 3, {[UF_TIME_RUNS - 1] = 0.5}};
    uf_job_result sent = {.time = {&(uf_side_times){UF_ENGINE_RECORDED, "GPU", &dispatch, 1}, 1}};
    uf_job_result result;
    assert_ok(uf_result_write(f->folder, &sent, &error), &error);
    assert_ok(uf_result_read(&f->arena, f->folder, &result, &error), &error);
    assert_string_equal(result.time.sides->dispatches->kernel, "add");
    assert_true(result.time.sides->dispatches->seconds[UF_TIME_RUNS - 1] == 0.5);

    size_t size;
    const char *path = uf_arena_printf(&f->arena, "%s/result", f->folder);
    const char *bytes = uf_read_file(&f->arena, path, &size, &error);
    assert_ok(bytes, &error);
    for (size_t kept = 0; kept < size; kept += 7) {
        assert_ok(uf_write_file(path, bytes, kept, &error), &error);
        assert_false(uf_result_read(&f->arena, f->folder, &result, &error));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_keeps_its_sides_and_any_bytes_of_a_path),
        cmocka_unit_test(a_result_is_read_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
