// The fetch job: replays up to a graph, and saves what some bytes hold at given points of it.
#include "core/base/containers.h"
#include "core/os/file.h"
#include "replay/worker/jobs.h"

typedef struct fetch_state {
    uf_worker *worker;
    uf_engine *engine;
    uint64_t step, wanted_step;
    uf_wanted_value *pending; // an stb_ds array
} fetch_state;

static bool save_due_values(fetch_state *s, int32_t time, uf_error *error)
{
    for (ptrdiff_t i = arrlen(s->pending) - 1; i >= 0; i--) {
        uf_wanted_value value = s->pending[i];
        if (value.time > time)
            continue;
        const uf_buffer *buffer =
            uf_find_buffer(uf_trace_catalog(s->worker->trace), value.range.buffer);
        arrdelswap(s->pending, i);
        if (!buffer || !uf_range_holds((uf_range){buffer->id, 0, buffer->size}, value.range))
            continue;
        void *bytes = uf_alloc(1, value.range.size);
        bool ok = s->engine->calls->read(s->engine, value.range, bytes, error) &&
                  uf_write_file(value.path, bytes, value.range.size, error);
        free(bytes);
        if (!ok)
            return false;
    }
    return true;
}

// The wanted graph runs node by node, and no further than needed: its fault may be a crash.
static bool run_split(void *context, const uf_slice *split, uf_error *error)
{
    fetch_state *s = context;
    if (s->step != s->wanted_step)
        return s->engine->calls->run(s->engine, split, error);
    for (int32_t i = split->first; i < split->first + split->count; i++) {
        uf_slice one = *split;
        one.first = i;
        one.count = 1;
        if (!save_due_values(s, 2 * i, error))
            return false;
        if (arrlen(s->pending) == 0)
            return true;
        uf_worker_announce(s->worker, s->step, i, 1);
        if ((uf_does_work(&split->graph->tensors[i]) && !uf_engine_run(s->engine, &one, error)) ||
            !save_due_values(s, 2 * i + 1, error))
            return false;
    }
    return true;
}

bool uf_run_fetch_job(uf_worker *worker, uf_error *error)
{
    const uf_fetch_arguments *asked = &worker->job.fetch;
    fetch_state s = {.worker = worker};
    if (!uf_trace_find(worker->trace, asked->graph, &s.wanted_step, error) ||
        !(s.engine = uf_worker_open_engine(worker, worker->job.engine, true, false, error)))
        return false;
    for (size_t i = 0; i < asked->value_count; i++)
        arrput(s.pending, asked->values[i]);
    uf_player *player =
        uf_worker_open_player(worker, s.engine, &(uf_player_hooks){&s, .split = run_split});
    bool ok = true;
    for (s.step = 0; ok && s.step <= s.wanted_step; s.step++)
        ok = uf_player_step(player, s.step, error);
    uf_player_close(player);
    s.engine->calls->close(s.engine);
    arrfree(s.pending);
    return ok;
}
