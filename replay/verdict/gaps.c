#include "replay/verdict/gaps.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/check/check.h"
#include "core/os/file.h"
#include "replay/protocol/ggml_folder.h"
#include "replay/protocol/switches.h"

#include <inttypes.h>
#include <string.h>

// Fused and unfused outputs this far apart get a note, even if every node is correct.
#define LARGE_NMSE 1e-2

static bool is_recorded_device(const uf_stages *s)
{
    const uf_catalog *catalog = uf_trace_catalog(s->trace);
    const char *device = s->verdict->fused.device;
    bool same = false;
    for (uint32_t i = 0; device && i < catalog->backend_count; i++)
        same |= strcmp(catalog->backends[i].description, device) == 0;
    for (uint32_t i = 0; device && i < catalog->device_count; i++)
        same |= strcmp(catalog->devices[i].name, device) == 0;
    return same;
}

bool uf_is_recorded_setup(const uf_stages *s)
{
    const uf_catalog *catalog = uf_trace_catalog(s->trace);
    const char *recorded = uf_arena_printf(&s->verdict->report.arena, "%s %s",
                                           catalog->build.version, catalog->build.commit);
    return is_recorded_device(s) && s->verdict->fused.version &&
           strcmp(s->verdict->fused.version, recorded) == 0 && !s->options->backend &&
           !strstr(recorded, "dirty") &&
           !uf_switches_differ(&catalog->header, s->options->switches);
}

static void note_groups(const uf_stages *s, uf_report *report)
{
    const uf_compare_result *examined = &s->verdict->examined;
    if (!s->verdict->groups_compared || examined->graphs == 0) {
        uf_report_unexamined(report, UF_GAP_LIMIT, "no node was compared with the reference");
        return;
    }
    const char *unproven = uf_arena_printf(
        &report->arena,
        "%" PRIu64 " of %" PRIu64 " groups of nodes could not be verified: they gave only zeros, "
        "NaNs or infinities, or the reference lacks their ops",
        examined->inconclusive, examined->groups);
    // Every model clears some state, so a few such groups are normal.
    if (examined->inconclusive * 4 > examined->groups) {
        uf_report_note(report, "%s", unproven);
        uf_report_unexamined(report,
                             examined->inconclusive * 2 > examined->groups ? UF_GAP_INCONCLUSIVE
                                                                           : UF_GAP_LIMIT,
                             "%s", unproven);
    }
    uint64_t graphs = uf_trace_catalog(s->trace)->step_count;
    if (examined->graphs < graphs)
        uf_report_unexamined(report, UF_GAP_LIMIT,
                             "%" PRIu64 " of %" PRIu64
                             " graphs were compared node by node; the others %s",
                             examined->graphs, graphs,
                             s->options->graphs.limited ? "repeat them or lie outside --graphs"
                                                        : "repeat them with other data");
}

// Without ggml, the CPU's splits run on the reference, whose rounding can flip the choice of an
// expert. Only looking rows up is exact.
static bool computes_on_host(const uf_stages *s, uint64_t graph)
{
    const uf_catalog *catalog = uf_trace_catalog(s->trace);
    uf_step step = {0};
    uint64_t index;
    bool found = false;
    if (uf_trace_find(s->trace, graph, &index, &(uf_error){0}))
        uf_trace_step(s->trace, index, &step, &(uf_error){0});
    for (int32_t i = 0; i < step.event_count; i++) {
        const uf_event *e = &step.events[i];
        const uf_backend *backend = uf_find_backend(catalog, e->backend);
        if (e->kind != UF_EVENT_SPLIT || !backend || !backend->host)
            continue;
        for (int32_t node = e->first; node < e->first + e->count; node++)
            found |= uf_does_work(&step.graph->tensors[node]) &&
                     step.graph->tensors[node].op != UF_OP_GET_ROWS;
    }
    uf_step_free(&step);
    return found;
}

// A patched copy of a build may well have its version and commit.
static bool is_recorded_library(const uf_stages *s)
{
    uf_arena *arena = &s->verdict->report.arena;
    const char *recorded = uf_trace_catalog(s->trace)->build.library;
    const char *used = uf_ggml_find(arena, s->options->ggml, &(uf_error){0});
    return used && *recorded &&
           uf_same_file(uf_dir_name(arena, used), uf_dir_name(arena, recorded));
}

// The recorded commands bring their own kernels, whatever build is at hand.
static bool should_reproduce(const uf_stages *s)
{
    const uf_replay_options *options = s->options;
    if (options->random_weights || options->unfused_node_count)
        return false;
    if (uf_engines[s->engine].uses_build)
        return uf_is_recorded_setup(s) && is_recorded_library(s);
    return uf_engines[s->engine].replays_commands && is_recorded_device(s) && !options->kernels &&
           !options->variant && !computes_on_host(s, s->verdict->differs_at);
}

static void note_outputs(const uf_stages *s, uf_report *report)
{
    const uf_verdict *verdict = s->verdict;
    if (arrlenu(report->findings))
        return;
    if (verdict->reproduced == UF_DIFFERS && should_reproduce(s))
        uf_report_unexamined(report, UF_GAP_INCONCLUSIVE,
                             "the output of graph %" PRIu64
                             " differs from the recorded one, on the recording's own build and "
                             "device, and no finding explains that",
                             verdict->differs_at);
    else if (verdict->reproduced == UF_DIFFERS)
        uf_report_unexamined(report, UF_GAP_LIMIT,
                             "the output of graph %" PRIu64
                             " differs from the recorded one, which came from other kernels, "
                             "switches or hardware; those were not examined",
                             verdict->differs_at);
    if (verdict->fused_nmse > LARGE_NMSE)
        uf_report_note(report,
                       "the output of graph %" PRIu64
                       " differs between fused and unfused by an NMSE "
                       "of %.2g, yet every node agrees from identical inputs; rounding can grow "
                       "that far, as when it flips the choice of an expert, or the program reads "
                       "bytes that a fused kernel need not write",
                       verdict->fused_nmse_graph, verdict->fused_nmse);
}

void uf_note_gaps(const uf_stages *s)
{
    uf_report *report = &s->verdict->report;
    const uf_header *header = &uf_trace_catalog(s->trace)->header;
    uf_note_missing_parts(s->trace, report);
    note_groups(s, report);
    note_outputs(s, report);
    if (s->options->no_validation)
        uf_report_unexamined(report, UF_GAP_LIMIT, "the use of Vulkan was not validated");
    uf_name_overrides(header, report);
}
