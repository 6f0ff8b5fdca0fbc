// usage: mutate_launches TRACE...
// Breaks healthy CUDA traces in every one of these ways, one at a time: a launch is dropped or
// doubled, an output pointer is shifted, a stream does not wait for an event. On streams each of
// them does harm. Prints the mutants that the checker misses, then the counts as JSON.
#include "core/attribution/attribution.h"
#include "core/base/containers.h"
#include "core/check/check.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef enum mutation { DROPPED, DOUBLED, SHIFTED, UNAWAITED, MUTATIONS } mutation;

static struct {
    const char *name;
    int caught, missed;
} counts[MUTATIONS] = {
    {.name = "dropped"}, {.name = "doubled"}, {.name = "shifted"}, {.name = "unawaited"}};

typedef struct original {
    uf_arena arena;
    const uf_catalog *catalog;
    const uf_step *step;
    const uf_attribution *attribution;
} original;

static bool has_finding(const original *o, const uf_step *step)
{
    uf_report report = {0};
    uf_check_step(o->catalog, step, &report);
    bool found = arrlen(report.findings);
    uf_report_free(&report);
    return found;
}

static void judge(const original *o, const uf_step *mutant, mutation how, int32_t command)
{
    bool caught = has_finding(o, mutant);
    ++*(caught ? &counts[how].caught : &counts[how].missed);
    const uf_kernel *kernel =
        command < o->step->command_count ? o->attribution->kernels[command] : NULL;
    if (!caught)
        fprintf(stderr, "missed: %s graph %" PRIu64 ", command %d %s, %s\n", o->catalog->path,
                o->step->number, command, kernel ? kernel->pipeline->name : "", counts[how].name);
}

// The step with `times` copies of one command in its place.
static uf_step repeat_command(original *o, int32_t command, int32_t times)
{
    uf_step step = *o->step;
    step.commands = UF_NEW(&o->arena, uf_command, step.command_count + 1);
    step.command_count = 0;
    for (int32_t c = 0; c < o->step->command_count; c++)
        for (int32_t k = 0; k < (c == command ? times : 1); k++)
            step.commands[step.command_count++] = o->step->commands[c];
    step.events =
        uf_arena_copy(&o->arena, step.events, (size_t)step.event_count * sizeof(uf_event));
    for (uf_event *e = step.events; e < step.events + step.event_count; e++)
        if (e->kind == UF_EVENT_SUBMIT && command < e->first + e->count)
            *(command < e->first ? &e->first : &e->count) += times - 1;
    return step;
}

static void shift_outputs(original *o, int32_t command)
{
    static const int64_t shifts[] = {4, 128, -128, 4096};
    uf_command_accesses made;
    const uf_command *launch = &o->step->commands[command];
    uf_accesses_of(o->catalog, launch, o->attribution->kernels[command], &made);
    for (uint32_t slot = 0; slot < made.count; slot++)
        for (size_t i = 0;
             made.slots[slot].writes && !made.slots[slot].scratch && i < UF_COUNT(shifts); i++) {
            if ((int64_t)launch->ranges[slot].offset + shifts[i] < 0)
                continue;
            uf_step mutant = repeat_command(o, command, 1);
            uf_range *ranges =
                uf_arena_copy(&o->arena, launch->ranges, launch->range_count * sizeof *ranges);
            ranges[slot].offset += (uint64_t)shifts[i];
            mutant.commands[command].ranges = ranges;
            judge(o, &mutant, SHIFTED, command);
        }
}

static void lose_waits(original *o, int32_t event)
{
    const uf_event *submit = &o->step->events[event];
    for (uint32_t lost = 0; lost < submit->after_count; lost++) {
        uf_step mutant = repeat_command(o, 0, 1);
        uf_submit_id *after =
            uf_arena_copy(&o->arena, submit->after, submit->after_count * sizeof *after);
        after[lost] = after[--mutant.events[event].after_count];
        mutant.events[event].after = after;
        judge(o, &mutant, UNAWAITED, submit->first);
    }
}

static bool mutate_step(const uf_catalog *catalog, const uf_step *step)
{
    original o = {.catalog = catalog, .step = step};
    o.attribution = uf_attribute(&o.arena, catalog, step);
    bool healthy = !o.attribution->unattributed && !has_finding(&o, step);
    if (!healthy)
        fprintf(stderr, "%s graph %" PRIu64 " is not healthy\n", catalog->path, step->number);
    for (int32_t c = 0; healthy && c < step->command_count; c++) {
        if (!o.attribution->kernels[c] || o.attribution->served[c].group == UF_NO_GROUP)
            continue;
        uf_step dropped = repeat_command(&o, c, 0), doubled = repeat_command(&o, c, 2);
        judge(&o, &dropped, DROPPED, c);
        judge(&o, &doubled, DOUBLED, c);
        shift_outputs(&o, c);
    }
    for (int32_t e = 0; healthy && e < step->event_count; e++)
        if (step->events[e].kind == UF_EVENT_SUBMIT && step->events[e].in_graph)
            lose_waits(&o, e);
    uf_arena_free(&o.arena);
    return healthy;
}

// Takes each graph once.
static bool mutate_trace(const char *path)
{
    uf_error error = {0};
    uf_trace *trace = uf_trace_open(path, UF_OPEN_VERIFY, &error);
    uf_step step = {0};
    bool ok = trace;
    for (uint64_t i = 0, last = 0; ok && i < uf_trace_catalog(trace)->step_count; i++) {
        ok = uf_trace_step(trace, i, &step, &error) &&
             (step.graph->hash == last || mutate_step(uf_trace_catalog(trace), &step));
        last = ok ? step.graph->hash : 0;
    }
    if (error.status != UF_OK)
        fprintf(stderr, "%s\n", error.message);
    uf_step_free(&step);
    uf_trace_close(trace);
    return ok;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fputs("usage: mutate_launches TRACE...\n", stderr);
        return UF_BAD_INPUT;
    }
    bool ok = true;
    for (int i = 1; i < argc; i++)
        ok &= mutate_trace(argv[i]);
    for (mutation how = 0; how < MUTATIONS; how++) {
        printf("%s\"%s\": {\"caught\": %d, \"missed\": %d}", how ? ", " : "{", counts[how].name,
               counts[how].caught, counts[how].missed);
        ok &= !counts[how].missed;
    }
    puts("}");
    return !ok;
}
