#include "replay/worker/compare/wild_write.h"

#include "core/base/containers.h"

#include <inttypes.h>
#include <string.h>

// From the first byte that differs to the last. There is one.
static uf_range changed_range(const uf_saved_value *value, const uint8_t *now)
{
    uint64_t first = 0, end = value->range.size;
    while (now[first] == value->bytes[first])
        first++;
    while (now[end - 1] == value->bytes[end - 1])
        end--;
    return (uf_range){value->range.buffer, value->range.offset + first, end - first};
}

static void report_wild_write(uf_comparison *comparison, const uf_group_span *group,
                              const uf_saved_value *value, const uint8_t *now)
{
    uf_report *report = &comparison->worker->report;
    uf_arena *arena = &report->arena;
    const uf_graph *graph = comparison->split->graph;
    const char *victim = uf_tensor_label(arena, graph, value->tensor);
    uf_range changed = changed_range(value, now);
    uf_finding *finding =
        uf_report_add(report, UF_OUT_OF_BOUNDS, comparison->split->step->number,
                      "%s writes outside its result, over %s, which is still needed, at bytes "
                      "%" PRIu64 " to %" PRIu64 " of buffer %u",
                      uf_group_span_label(arena, graph, group), victim, changed.offset,
                      changed.offset + changed.size - 1, changed.buffer);
    for (int32_t i = group->first; i < group->first + group->count; i++)
        uf_finding_node(report, finding, graph, i);
    finding->kernel = uf_arena_text(arena, group->kernel);
    finding->bytes = changed;
    uf_finding_evidence(report, finding,
                        "%s was read just before and just after, and nothing else ran in between",
                        victim);
    comparison->findings++;
}

static bool may_clobber(const uf_slice *group, const uf_saved_value *value)
{
    return group->first >= value->since && group->first < value->until;
}

bool uf_find_wild_write(uf_comparison *comparison, const uf_group_span *groups,
                        const uf_saved_value *clobbered, uf_error *error)
{
    uf_engine *engine = comparison->engine;
    uint8_t *now = uf_alloc(1, clobbered->range.size);
    bool ok = true, found = false;
    for (size_t i = 0; ok && i < arrlenu(groups); i++) {
        uf_slice group = *comparison->split;
        group.first = groups[i].first;
        group.count = groups[i].count;
        bool watched = !found && may_clobber(&group, clobbered);
        uf_worker_announce(comparison->worker, comparison->step_index, group.first, group.count);
        ok =
            (!watched || engine->calls->write(engine, clobbered->range, clobbered->bytes, error)) &&
            uf_engine_run(engine, &group, error) &&
            (!watched || engine->calls->read(engine, clobbered->range, now, error));
        if (ok && watched && memcmp(now, clobbered->bytes, clobbered->range.size) != 0) {
            report_wild_write(comparison, &groups[i], clobbered, now);
            found = true;
        }
    }
    uf_report *report = &comparison->worker->report;
    if (ok && !found)
        uf_report_note(
            report,
            "%s in graph %" PRIu64
            " was overwritten between its producer and its consumer, but not in a second run",
            uf_tensor_label(&report->arena, comparison->split->graph, clobbered->tensor),
            comparison->split->step->number);
    free(now);
    return ok;
}
