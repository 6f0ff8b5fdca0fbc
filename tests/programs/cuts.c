// Cuts seeded random parts out of each graph of a healthy trace. No part may have a fault that the
// whole lacks, or a command that is no longer explained. Prints the number of parts.
#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/check/check.h"
#include "core/report/output.h"
#include "core/trace/writer.h"
#include "replay/reduce/feeds.h"

enum { PARTS_PER_GRAPH = 12 };

static bool write_part(const uf_selection *selection, uf_trace *source, const char *path,
                       uf_error *error)
{
    uf_cut cut;
    uf_cut_make(selection, &cut);
    const void **bytes = UF_NEW(&cut.arena, const void *, arrlenu(cut.feeds));
    for (size_t i = 0; i < arrlenu(cut.feeds); i++)
        bytes[i] = uf_feed_invent(&cut.arena, &cut, i, NULL);
    uf_feeds_attach(&cut, bytes);
    uf_writer *writer = uf_writer_open(path, &cut.catalog.header, error);
    bool ok = writer && uf_write_catalog(writer, &cut.catalog, source, error) &&
              uf_write_step(writer, &cut.step, source, error) && uf_writer_finish(writer, error);
    uf_writer_close(writer);
    uf_cut_free(&cut);
    return ok;
}

static bool is_healthy(const char *path, uf_error *error)
{
    uf_trace *trace = uf_trace_open(path, UF_OPEN_VERIFY, error);
    if (!trace)
        return false;
    uf_report report = {0};
    uf_step step = {0};
    bool ok = uf_check(trace, &report, error) && uf_trace_step(trace, 0, &step, error);
    if (ok && (arrlen(report.findings) ||
               uf_attribute(&report.arena, uf_trace_catalog(trace), &step)->unattributed)) {
        uf_report_print(&report, stderr);
        ok = uf_fail(error, UF_FOUND, "%s has a fault or an unattributed command", path);
    }
    uf_step_free(&step);
    uf_report_free(&report);
    uf_trace_close(trace);
    return ok;
}

static bool try_parts(uf_trace *trace, const uf_step *step, const char *path, uf_error *error)
{
    uf_arena arena = {0};
    const uf_catalog *catalog = uf_trace_catalog(trace);
    uf_selection selection = {catalog,
                              step,
                              uf_attribute(&arena, catalog, step),
                              UF_NEW(&arena, bool, step->graph->node_count),
                              UF_NEW(&arena, bool, step->event_count),
                              UF_NEW(&arena, bool, step->command_count),
                              true};
    uint64_t seed = step->number;
    bool ok = true;
    for (uint64_t part = 1; ok && part <= PARTS_PER_GRAPH; part++) {
        for (int32_t i = 0; i < step->graph->node_count; i++)
            selection.nodes[i] =
                uf_does_work(&step->graph->tensors[i]) && uf_random(&seed) % part == 0;
        for (int32_t i = 0; i < step->event_count; i++)
            selection.events[i] =
                uf_is_optional_event(&step->events[i]) && uf_random(&seed) % part == 0;
        ok = write_part(&selection, trace, path, error) && is_healthy(path, error);
    }
    uf_arena_free(&arena);
    return ok;
}

int main(int argc, char **argv)
{
    uf_error error = {UF_BAD_INPUT, "usage: cuts TRACE PART"};
    uf_trace *trace = argc == 3 ? uf_trace_open(argv[1], UF_OPEN_VERIFY, &error) : NULL;
    uf_step step = {0};
    bool ok = trace != NULL;
    int parts = 0;
    for (uint64_t i = 0; ok && i < UF_MIN(uf_trace_catalog(trace)->step_count, 2U); i++) {
        ok = uf_trace_step(trace, i, &step, &error) && try_parts(trace, &step, argv[2], &error);
        parts += PARTS_PER_GRAPH;
    }
    if (ok)
        printf("%d\n", parts);
    else
        fprintf(stderr, "%s\n", error.message);
    uf_step_free(&step);
    if (trace)
        uf_trace_close(trace);
    return ok ? UF_OK : (int)error.status;
}
