#include "replay/worker/worker.h"

#include "core/base/containers.h"
#include "core/os/process.h"
#include "core/os/system.h"
#include "core/report/output.h"
#include "replay/protocol/encoding.h"
#include "replay/worker/phases.h"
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

static void send_report(uf_worker *worker)
{
    if (!arrlenu(worker->report.findings) && !arrlenu(worker->report.notes) &&
        !arrlenu(worker->report.unexamined))
        return;
    json_t *object = json_object();
    uf_report_to_json(&worker->report, object);
    send_json(UF_LINE_REPORT, object);
    uf_report_free(&worker->report);
}

void uf_worker_announce(uf_worker *worker, uint64_t step, int32_t first, int32_t count)
{
    send_report(worker);
    if (count > 0)
        uf_validation_mark(uf_trace_number(worker->trace, step));
    uf_tell_parent("%c%" PRIu64 " %" PRIu64 " %d %d", UF_LINE_PROGRESS, step,
                   uf_trace_catalog(worker->trace)->step_count, first, count);
}

void uf_worker_finish(uf_worker *worker, const uf_error *error)
{
    send_report(worker);
    if (error)
        send_json(UF_LINE_ERROR,
                  json_pack("[i o]", (int)error->status, uf_json_text(error->message)));
    else
        uf_tell_parent("%c", UF_LINE_DONE);
}

uf_engine *uf_worker_open_engine(uf_worker *worker, uf_engine_id id, bool unfused, bool timestamps,
                                 uf_error *error)
{
    uf_engine_setup setup = {
        worker->job.options, worker->trace,   unfused,
        timestamps,          &worker->report, .repeating = worker->job.kind != UF_JOB_WHOLE};
    double since = uf_now();
    uf_engine *engine = uf_engine_open(id, &setup, error);
    uf_phase_add(UF_PHASE_START, since);
    if (engine && worker->job.options->verbose)
        uf_phases_watch(engine);
    return engine;
}

static void announce(void *worker, uint64_t step, int32_t first, int32_t count)
{
    uf_worker_announce(worker, step, first, count);
}

uf_player *uf_worker_open_player(uf_worker *worker, uf_engine *engine, const uf_player_hooks *hooks)
{
    return uf_player_open(&(uf_player_setup){engine, worker->trace, worker->job.options->model,
                                             hooks ? *hooks : (uf_player_hooks){0}, announce,
                                             worker, worker->job.options->random_weights});
}
