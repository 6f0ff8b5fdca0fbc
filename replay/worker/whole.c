// The whole-run job: the graphs run as they are, and their outputs are compared with the recorded
// ones.
#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/base/text.h"
#include "core/graph/non_finite.h"
#include "replay/protocol/sketch.h"
#include "replay/worker/jobs.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

// Healthy runs on different devices are within 1e-3 of each other in the logits of small models.
#define CLOSE 5e-3
// With skip_repeats. A hazard can lie between a graph and its repeat.
enum { KEPT_REPEATS = 2 };

typedef struct whole_run {
    uf_worker *worker;
    uf_engine *engine;
    FILE *sketches;
    struct {
        uint64_t key;
        uint64_t value;
    } * times_seen;
    bool skipping;
} whole_run;

// Bytes of a type that has no single elements count as small integers.
static uf_type plain_type(uf_type type)
{
    return type.id != UF_TYPE_UNKNOWN && type.block == 1 ? type : uf_type_of(UF_TYPE_I8);
}

static uf_reproduced compare_with_recorded(const uf_event *read, const uint8_t *bytes,
                                           uint64_t hash, const uf_event *recorded)
{
    uint64_t words = read->range.size / sizeof(uint32_t);
    uint32_t count =
        (uint32_t)UF_MIN(UF_MIN(recorded->sample_count, (uint32_t)UF_MAX_SAMPLES), words);
    uf_type type = plain_type(read->type);
    // A derived trace reads results that no run has seen.
    if (recorded->hash == 0 && recorded->sample_count == 0)
        return UF_UNKNOWN;
    if (hash == recorded->hash)
        return UF_EXACT;
    // Integers are right or wrong.
    if (count == 0 || (type.id != UF_TYPE_F32 && type.id != UF_TYPE_F16 && type.id != UF_TYPE_BF16))
        return UF_DIFFERS;
    uint32_t samples[UF_MAX_SAMPLES];
    for (uint32_t i = 0; i < count; i++)
        memcpy(&samples[i], bytes + sizeof(uint32_t) * uf_sample_index(words, count, i),
               sizeof(uint32_t));
    uf_sketch now = {.hash = hash}, then = {.hash = recorded->hash};
    uf_sketch_add(&now, type, (const uint8_t *)samples, count * sizeof(uint32_t));
    uf_sketch_add(&then, type, (const uint8_t *)recorded->samples, count * sizeof(uint32_t));
    return uf_sketch_distance(&now, &then) <= CLOSE ? UF_CLOSE : UF_DIFFERS;
}

static void take_result(void *context, const uf_event *read, const void *bytes,
                        const uf_event *recorded)
{
    whole_run *run = context;
    uf_whole_result *result = &run->worker->result.whole;
    const uf_window *window = &run->worker->job.options->graphs;
    // The scheduler reads which experts were picked. That is no output, and rounding may flip it.
    bool routing = read->in_graph && read->type.id == UF_TYPE_I32;
    // A program's callback reads nodes between the pieces of a graph, but a rescheduled graph runs
    // whole and keeps no intermediate value.
    bool unkept = read->in_graph && run->worker->job.options->reschedule;
    if (unkept && !routing)
        uf_report_unexamined(&run->worker->report, UF_GAP_LIMIT,
                             "values that the program read in the middle of a graph are not "
                             "compared when it is rescheduled");
    if (routing || unkept || (window->limited && read->graph < window->first))
        return;
    uf_sketch sketch = {.graph = read->graph, .hash = uf_hash(bytes, read->range.size)};
    uf_reproduced reproduced = compare_with_recorded(read, bytes, sketch.hash, recorded);
    if (reproduced == UF_DIFFERS && result->reproduced != UF_DIFFERS)
        result->differs_at = read->graph;
    result->reproduced = UF_MAX(result->reproduced, reproduced);
    if (!result->spoiled.seen && !read->in_graph &&
        uf_bytes_are_spoiled(read->type, bytes, read->range.size))
        result->spoiled = (uf_first_spoiled){true, read->graph};
    if (run->sketches) {
        uf_sketch_add(&sketch, plain_type(read->type), bytes, read->range.size);
        fwrite(&sketch, sizeof sketch, 1, run->sketches);
    }
}

static uint64_t count_step(whole_run *run, const uf_step *step)
{
    uint64_t key = uf_step_key(step), times = hmget(run->times_seen, key) + 1;
    hmput(run->times_seen, key, times);
    return times;
}

// The transfers of the skipped graphs that follow would only take the device from other workers.
static uint64_t last_not_skipped(uf_trace *trace, uint64_t last)
{
    whole_run counter = {0};
    uf_step step = {0};
    uint64_t found = 0;
    for (uint64_t index = 0; index <= last; index++)
        if (!uf_trace_step(trace, index, &step, &(uf_error){0}) ||
            count_step(&counter, &step) <= KEPT_REPEATS)
            found = index;
    uf_step_free(&step);
    hmfree(counter.times_seen);
    return found;
}

static bool begin_step(void *context, const uf_step *step, uf_error *error)
{
    whole_run *run = context;
    uint64_t times = count_step(run, step);
    run->skipping = times > KEPT_REPEATS && run->worker->job.whole.skip_repeats;
    if (times > 1)
        return true;
    for (const uf_event *event = step->events; event < step->events + step->event_count; event++) {
        uf_slice split = uf_split_slice(step, event);
        if (event->kind == UF_EVENT_SPLIT &&
            !run->engine->calls->supports(run->engine, &split, error))
            return false;
    }
    return true;
}

static bool run_split(void *context, const uf_slice *split, uf_error *error)
{
    whole_run *run = context;
    return run->skipping || run->engine->calls->run(run->engine, split, error);
}

bool uf_run_whole_job(uf_worker *worker, uf_error *error)
{
    const uf_job *job = &worker->job;
    const char *sketches = job->whole.sketches;
    whole_run run = {worker, uf_worker_open_engine(worker, job->engine, job->unfused, false, error),
                     .sketches = NULL};
    if (!run.engine)
        return false;
    run.sketches = sketches ? fopen(sketches, "wbe") : NULL;
    uf_player_hooks hooks = {&run, .split = run_split, .begin = begin_step, .result = take_result};
    uf_player *player = uf_worker_open_player(worker, run.engine, &hooks);
    uint64_t last = uf_last_step(worker->trace, job->options);
    if (job->whole.skip_repeats)
        last = last_not_skipped(worker->trace, last);
    bool ok = true;
    for (uint64_t index = 0; ok && index <= last; index++)
        ok = uf_player_step(player, index, error);
    ok = ok && run.engine->calls->wait(run.engine, error);
    if (sketches && (!run.sketches || fclose(run.sketches) != 0) && ok)
        ok = uf_fail(error, UF_CANNOT_RUN, "cannot write %s: %s", sketches, strerror(errno));

    const char *version = run.engine->calls->version ? run.engine->calls->version(run.engine) : "";
    worker->result.whole.device = uf_text_clean(&worker->arena, run.engine->device);
    worker->result.whole.version = uf_text_clean(&worker->arena, version);
    uf_player_close(player);
    uf_worker_announce(worker, last, 0, 0);
    run.engine->calls->close(run.engine);
    hmfree(run.times_seen);
    return ok;
}
