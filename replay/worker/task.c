#include "replay/worker/task.h"

#include "core/base/containers.h"
#include "core/os/process.h"
#include "core/report/output.h"
#include "replay/protocol/encoding.h"
#include "replay/worker/validation.h"

#include <inttypes.h>
#include <string.h>

static void send_json(char letter, json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT);
    uf_tell_parent("%c%s", letter, text ? text : "null");
    free(text);
    json_decref(value);
}

static void send_report(uf_task *task)
{
    if (!arrlenu(task->report.findings) && !arrlenu(task->report.notes))
        return;
    json_t *object = json_object();
    uf_report_to_json(&task->report, object);
    send_json(UF_LINE_REPORT, object);
    uf_report_free(&task->report);
}

void uf_task_announce(uf_task *task, uint64_t step, int32_t first, int32_t count)
{
    send_report(task);
    if (count > 0)
        uf_validation_mark(uf_trace_number(task->trace, step));
    uf_tell_parent("%c%" PRIu64 " %" PRIu64 " %d %d", UF_LINE_PROGRESS, step,
                   uf_trace_catalog(task->trace)->step_count, first, count);
}

void uf_task_conclude(uf_task *task, const uf_error *error)
{
    send_report(task);
    if (error)
        send_json(UF_LINE_ERROR,
                  json_pack("[i o]", (int)error->status, uf_json_text(error->message)));
    else
        uf_tell_parent("%c", UF_LINE_DONE);
}

uf_engine *uf_task_engine(uf_task *task, uf_engine_id id, bool unfused, bool timestamps,
                          uf_error *error)
{
    uf_engine_setup setup = {task->job.options, task->trace,
                             unfused,           timestamps,
                             &task->report,     .repeating = task->job.kind != UF_JOB_WHOLE};
    return uf_engine_open(id, &setup, error);
}

static void announce(void *task, uint64_t step, int32_t first, int32_t count)
{
    uf_task_announce(task, step, first, count);
}

uf_player *uf_task_player(uf_task *task, uf_engine *engine, const uf_player_hooks *hooks)
{
    return uf_player_open(&(uf_player_setup){engine, task->trace, task->job.options->model,
                                             hooks ? *hooks : (uf_player_hooks){0}, announce,
                                             task});
}
