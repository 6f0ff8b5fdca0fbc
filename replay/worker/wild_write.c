#include "replay/worker/wild_write.h"

#include "core/base/containers.h"

#include <inttypes.h>
#include <string.h>

// From the first byte that differs to the last. There is one.
static uf_range changed_range(const uf_kept *value, const uint8_t *now)
{
    uint64_t first = 0, end = value->range.size;
    while (now[first] == value->bytes[first])
        first++;
    while (now[end - 1] == value->bytes[end - 1])
        end--;
    return (uf_range){value->range.buffer, value->range.offset + first, end - first};
}

static void convict(uf_judge *judge, const uf_judged_group *unit, const uf_kept *value,
                    const uint8_t *now)
{
    uf_report *report = &judge->task->report;
    uf_arena *arena = &report->arena;
    const uf_graph *graph = judge->split->graph;
    const char *victim = uf_tensor_label(arena, graph, value->tensor);
    uf_range changed = changed_range(value, now);
    uf_finding *finding =
        uf_report_add(report, UF_OUT_OF_BOUNDS, judge->split->step->number,
                      "%s writes outside its result, over %s, which is still needed, at bytes "
                      "%" PRIu64 " to %" PRIu64 " of buffer %u",
                      uf_unit_label(arena, graph, unit), victim, changed.offset,
                      changed.offset + changed.size - 1, changed.buffer);
    for (int32_t i = unit->first; i < unit->first + unit->count; i++)
        uf_finding_node(report, finding, graph, i);
    finding->kernel = uf_arena_text(arena, unit->kernel);
    finding->bytes = changed;
    uf_finding_evidence(report, finding,
                        "%s was read just before and just after, and nothing else ran in between",
                        victim);
    judge->findings++;
}

static bool may_harm(const uf_slice *unit, const uf_kept *value)
{
    return unit->first >= value->since && unit->first < value->until;
}

bool uf_find_wild_write(uf_judge *judge, const uf_judged_group *units, const uf_kept *harmed,
                        uf_error *error)
{
    uf_engine *subject = judge->subject;
    uint8_t *now = uf_alloc(1, harmed->range.size);
    bool ok = true, found = false;
    for (size_t i = 0; ok && i < arrlenu(units); i++) {
        uf_slice unit = *judge->split;
        unit.first = units[i].first;
        unit.count = units[i].count;
        bool watched = !found && may_harm(&unit, harmed);
        uf_task_announce(judge->task, judge->step_index, unit.first, unit.count);
        ok = (!watched || subject->calls->write(subject, harmed->range, harmed->bytes, error)) &&
             uf_engine_run(subject, &unit, error) &&
             (!watched || subject->calls->read(subject, harmed->range, now, error));
        if (ok && watched && memcmp(now, harmed->bytes, harmed->range.size) != 0) {
            convict(judge, &units[i], harmed, now);
            found = true;
        }
    }
    uf_report *report = &judge->task->report;
    if (ok && !found)
        uf_report_note(report,
                       "%s in graph %" PRIu64 " changed between its writer and its reader, "
                       "but not when that was tried again",
                       uf_tensor_label(&report->arena, judge->split->graph, harmed->tensor),
                       judge->split->step->number);
    free(now);
    return ok;
}
