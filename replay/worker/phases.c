#include "replay/worker/phases.h"

#include "core/os/system.h"

#include <stdio.h>

static double spent[UF_PHASES];
// By engine id.
static const uf_engine_calls *inner[UF_COUNT(uf_engines)];
static uf_engine_calls outer[UF_COUNT(uf_engines)];

void uf_phase_add(uf_phase phase, double since)
{
    spent[phase] += uf_now() - since;
}

static bool count(uf_phase phase, double since, bool result)
{
    uf_phase_add(phase, since);
    return result;
}

static void close_engine(uf_engine *engine)
{
    double since = uf_now();
    inner[engine->id]->close(engine);
    uf_phase_add(UF_PHASE_CLOSE, since);
}

static bool alloc(uf_engine *engine, const uf_buffer *buffer, uf_error *error)
{
    double since = uf_now();
    return count(UF_PHASE_BUFFERS, since, inner[engine->id]->alloc(engine, buffer, error));
}

static void release(uf_engine *engine, uint32_t buffer)
{
    double since = uf_now();
    inner[engine->id]->release(engine, buffer);
    uf_phase_add(UF_PHASE_BUFFERS, since);
}

static bool write_range(uf_engine *engine, uf_range range, const void *bytes, uf_error *error)
{
    double since = uf_now();
    return count(UF_PHASE_WRITE, since, inner[engine->id]->write(engine, range, bytes, error));
}

static bool read_range(uf_engine *engine, uf_range range, void *bytes, uf_error *error)
{
    double since = uf_now();
    return count(UF_PHASE_READ, since, inner[engine->id]->read(engine, range, bytes, error));
}

static bool run(uf_engine *engine, const uf_slice *slice, uf_error *error)
{
    double since = uf_now();
    return count(UF_PHASE_RUN, since, inner[engine->id]->run(engine, slice, error));
}

static bool wait_for_all(uf_engine *engine, uf_error *error)
{
    double since = uf_now();
    return count(UF_PHASE_RUN, since, inner[engine->id]->wait(engine, error));
}

static bool play(uf_engine *engine, const uf_step *step, const uf_event *event, void *bytes,
                 bool *done, uf_error *error)
{
    uf_phase phase = event->kind == UF_EVENT_WRITE  ? UF_PHASE_WRITE
                     : event->kind == UF_EVENT_READ ? UF_PHASE_READ
                                                    : UF_PHASE_RUN;
    double since = uf_now();
    return count(phase, since, inner[engine->id]->event(engine, step, event, bytes, done, error));
}

void uf_phases_watch(uf_engine *engine)
{
    uf_engine_calls *calls = &outer[engine->id];
    inner[engine->id] = engine->calls;
    *calls = *engine->calls;
    calls->close = close_engine;
    calls->alloc = alloc;
    calls->release = release;
    calls->write = write_range;
    calls->read = read_range;
    calls->run = run;
    calls->wait = wait_for_all;
    calls->event = calls->event ? play : NULL;
    engine->calls = calls;
}

void uf_phases_print(double since)
{
    static const char *const names[UF_PHASES] = {
        "starting", "allocating", "uploading", "reading back", "running", "reference", "closing"};
    double rest = uf_now() - since;
    fputs("unfuse: seconds by phase:", stderr);
    for (int i = 0; i < UF_PHASES; rest -= spent[i++])
        fprintf(stderr, " %s %.2f,", names[i], spent[i]);
    fprintf(stderr, " hashing and comparing %.2f\n", UF_MAX(rest, 0));
}
