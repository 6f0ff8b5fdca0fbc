#include "replay/worker/task.h"

#include "core/base/containers.h"
#include "core/os/process.h"
#include "replay/protocol/protocol.h"
#include "replay/verdict/validation.h"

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
    uf_tell_parent("%c%" PRIu64 " %" PRIu64 " %d %d", UF_LINE_PLACE, step,
                   uf_trace_catalog(task->trace)->step_count, first, count);
}

void uf_task_conclude(uf_task *task, const uf_error *error)
{
    send_report(task);
    if (error)
        send_json(UF_LINE_ERROR,
                  json_pack("[i o]", (int)error->status, uf_json_text(error->message)));
    else
        send_json(UF_LINE_RESULT, json_incref(task->result));
}

uf_engine *uf_task_engine(uf_task *task, const char *name, bool unfused, bool timestamps,
                          uf_error *error)
{
    static const struct {
        const char *name;
        uf_engine *(*open)(const uf_engine_setup *setup, uf_error *error);
    } engines[] = {
        {"ggml", uf_ggml_engine_open},
        {"recorded", uf_recorded_engine_open},
        {"builtin", uf_builtin_engine_open},
        {"reference", uf_reference_engine_open},
    };
    uf_engine_setup setup = {task->job.options, task->trace,
                             unfused,           timestamps,
                             &task->report,     .repeating = strcmp(task->job.task, "whole") != 0};
    for (size_t i = 0; i < UF_COUNT(engines); i++)
        if (name && strcmp(engines[i].name, name) == 0)
            return engines[i].open(&setup, error);
    uf_error_set(error, UF_BAD_INPUT, "there is no engine '%s'", name ? name : "");
    return NULL;
}
