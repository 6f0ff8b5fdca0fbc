// Cuts seeded random parts out of the first graphs of a healthy trace, alone and together. No part
// may have a fault that the whole lacks, or a command that is no longer explained. Prints the
// number of parts.
#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/check/check.h"
#include "core/report/output.h"
#include "replay/tools/reduce/feeds.h"
#include "replay/tools/reduce/pieces.h"

enum { STEPS = 2, PARTS_PER_RUN = 12 };

static bool write_part(const uf_selection *selections, size_t count, uf_trace *source,
                       const char *path, uf_error *error)
{
    uf_excerpt excerpt;
    uf_excerpt_make(uf_trace_catalog(source), selections, count, true, &excerpt);
    for (uf_cut *cut = excerpt.cuts; cut < excerpt.cuts + excerpt.count; cut++) {
        const void **bytes = UF_NEW(&excerpt.arena, const void *, arrlenu(cut->feeds));
        for (size_t i = 0; i < arrlenu(cut->feeds); i++)
            bytes[i] = uf_feed_random(&excerpt.arena, cut, i, NULL);
        uf_feeds_attach(&excerpt.arena, cut, bytes);
    }
    bool ok = uf_excerpt_write(&excerpt, source, path, error);
    uf_excerpt_free(&excerpt);
    return ok;
}

static bool is_healthy(const char *path, uf_error *error)
{
    uf_trace *trace = uf_trace_open(path, UF_OPEN_VERIFY, error);
    if (!trace)
        return false;
    uf_report report = {0};
    uf_step step = {0};
    const uf_catalog *catalog = uf_trace_catalog(trace);
    bool ok = uf_check(trace, &report, error);
    for (uint64_t i = 0; ok && i < catalog->step_count; i++) {
        ok = uf_trace_step(trace, i, &step, error);
        if (ok && (arrlen(report.findings) ||
                   uf_attribute(&report.arena, catalog, &step)->unattributed)) {
            uf_report_print(&report, stderr);
            ok = uf_fail(error, UF_FOUND, "%s has a fault or an unattributed command", path);
        }
    }
    uf_step_free(&step);
    uf_report_free(&report);
    uf_trace_close(trace);
    return ok;
}

static bool try_parts(uf_trace *trace, const uf_step *steps, size_t count, const char *path,
                      uf_error *error)
{
    uf_arena arena = {0};
    uf_selection *selections = UF_NEW(&arena, uf_selection, count);
    uf_piece *pieces = NULL;
    for (size_t i = 0; i < count; i++) {
        selections[i] = uf_selection_make(&arena, uf_trace_catalog(trace), &steps[i]);
        uf_list_pieces(&selections[i], &(uf_target){0}, i > 0, &pieces);
    }
    uint64_t seed = steps->number;
    bool ok = true;
    for (uint64_t part = 1; ok && part <= PARTS_PER_RUN; part++) {
        for (size_t i = 0; i < arrlenu(pieces); i++)
            *pieces[i].flag = uf_random(&seed) % part == 0;
        ok = write_part(selections, count, trace, path, error) && is_healthy(path, error);
    }
    arrfree(pieces);
    uf_arena_free(&arena);
    return ok;
}

int main(int argc, char **argv)
{
    uf_error error = {UF_BAD_INPUT, "usage: cuts TRACE PART"};
    uf_trace *trace = argc == 3 ? uf_trace_open(argv[1], UF_OPEN_VERIFY, &error) : NULL;
    uf_step steps[STEPS] = {0};
    bool ok = trace != NULL;
    int parts = 0;
    for (size_t last = 0; ok && last < UF_MIN(uf_trace_catalog(trace)->step_count, STEPS); last++) {
        ok = uf_trace_step(trace, last, &steps[last], &error);
        for (size_t first = 0; ok && first <= last; first++, parts += PARTS_PER_RUN)
            ok = try_parts(trace, &steps[first], last - first + 1, argv[2], &error);
    }
    if (ok)
        printf("%d\n", parts);
    else
        fprintf(stderr, "%s\n", error.message);
    for (size_t i = 0; i < STEPS; i++)
        uf_step_free(&steps[i]);
    if (trace)
        uf_trace_close(trace);
    return ok ? UF_OK : (int)error.status;
}
