#include "replay/verdict/static_checks.h"

#include "core/attribution/summary.h"
#include "core/base/containers.h"
#include "core/check/check.h"

// A replay makes the original's buffers in their order, with its own scratch in between.
static const uf_buffer *with_aliases(uf_arena *arena, const uf_catalog *replayed,
                                     const uf_catalog *original)
{
    uf_buffer *buffers =
        uf_arena_copy(arena, replayed->buffers, replayed->buffer_count * sizeof *buffers);
    for (uint32_t i = 0, next = 0; i < replayed->buffer_count; i++) {
        for (uint32_t k = next; !buffers[i].scratch && k < original->buffer_count; k++) {
            if (!original->buffers[k].scratch && original->buffers[k].size == buffers[i].size) {
                buffers[i].alias = original->buffers[k].id;
                next = k + 1;
                break;
            }
        }
    }
    return buffers;
}

bool uf_was_scheduled(uf_trace *trace, uint64_t graph)
{
    uf_step step = {0};
    uint64_t index;
    bool scheduled = uf_trace_find(trace, graph, &index, &(uf_error){0}) &&
                     uf_trace_step(trace, index, &step, &(uf_error){0}) && uf_is_scheduled(&step);
    uf_step_free(&step);
    return scheduled;
}

// A replay hands the splits over by itself, but their layout is still the scheduler's work.
static void mark_scheduled(uf_step *step, bool scheduled)
{
    for (int32_t i = 0; i < step->event_count; i++)
        step->events[i].scheduled |= scheduled && step->events[i].kind == UF_EVENT_BEGIN;
}

bool uf_check_commands(const char *path, uf_trace *original, const uf_window *window,
                       uf_report *checked, uf_error *error)
{
    uf_trace *trace = uf_trace_open(path, UF_OPEN_QUICK, error);
    if (!trace)
        return false;
    uf_catalog catalog = *uf_trace_catalog(trace);
    if (original)
        catalog.buffers = with_aliases(&checked->arena, &catalog, uf_trace_catalog(original));
    uf_checker *checker = uf_checker_open(&catalog);
    uf_step step = {0};
    bool ok = true, scheduled = false;
    for (uint64_t i = 0, hash = 0; ok && i < catalog.step_count; i++) {
        uint64_t number = uf_trace_number(trace, i);
        if (window->limited && (number < window->first || number > window->last))
            continue;
        ok = uf_trace_step(trace, i, &step, error);
        if (!ok)
            break;
        if (original && step.graph->hash != hash)
            scheduled = uf_was_scheduled(original, number);
        hash = step.graph->hash;
        mark_scheduled(&step, scheduled);
        uf_checker_step(checker, &step);
    }
    uf_checker_close(checker, checked);
    for (size_t i = 0; i < arrlenu(checked->findings); i++) {
        const uf_buffer *buffer = uf_find_buffer(&catalog, checked->findings[i].bytes.buffer);
        if (buffer && buffer->alias)
            checked->findings[i].bytes.buffer = buffer->alias;
    }
    uf_step_free(&step);
    uf_trace_close(trace);
    return ok;
}

void uf_log_fusions(const char *path, const uf_window *window)
{
    uf_error error = {0};
    uf_summary summary = {0};
    uf_trace *trace = path ? uf_trace_open(path, UF_OPEN_QUICK, &error) : NULL;
    if (trace)
        uf_summarise_graphs(trace, window->limited ? window->first : 0,
                            window->limited ? window->last : UINT64_MAX, &summary, &error);
    if (summary.dispatches) {
        uf_print_fusions(&summary, stderr);
        fputc('\n', stderr);
    } else {
        fputs("fusion decisions are unknown: no GPU command of this run was recorded\n", stderr);
    }
    uf_summary_free(&summary);
    if (trace)
        uf_trace_close(trace);
}
