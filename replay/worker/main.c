// unfuse-worker: runs one job for unfuse, which survives whatever happens here.
#include "replay/protocol/protocol.h"
#include "replay/tools/reduce/fetch.h"
#include "replay/tools/reduce/predicate.h"
#include "replay/verdict/validation.h"
#include "replay/worker/locate.h"
#include "replay/worker/timing.h"
#include "replay/worker/whole.h"

#include <string.h>

static const struct {
    const char *name;
    bool (*run)(uf_task *task, uf_error *error);
} tasks[] = {
    {"whole", uf_whole_task}, {"locate", uf_locate_task}, {"fetch", uf_fetch_task},
    {"check", uf_check_task}, {"time", uf_time_task},
};

static bool run_task(uf_task *task, uf_arena *arena, uf_error *error)
{
    task->job.arguments = json_load_file(uf_job_arguments_path(arena, &task->job), 0, NULL);
    task->trace = uf_trace_open(task->job.trace, UF_OPEN_QUICK, error);
    if (!task->trace)
        return false;
    for (size_t i = 0; i < UF_COUNT(tasks); i++)
        if (strcmp(tasks[i].name, task->job.task) == 0)
            return tasks[i].run(task, error);
    return uf_fail(error, UF_BAD_INPUT, "the worker has no task '%s'", task->job.task);
}

int main(int argc, char **argv)
{
    (void)argc;
    uf_validation_attach();
    uf_arena arena = {0};
    uf_error error = {0};
    uf_task task = {0};
    if (uf_job_from_words(&arena, argv + 1, &task.job, &error)) {
        task.result = json_object();
        uf_task_conclude(&task, run_task(&task, &arena, &error) ? NULL : &error);
    } else {
        fprintf(stderr, "unfuse-worker: %s\n", error.message);
    }
    json_decref(task.result);
    json_decref(task.job.arguments);
    if (task.trace)
        uf_trace_close(task.trace);
    uf_arena_free(&arena);
    return (int)error.status;
}
