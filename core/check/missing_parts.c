// What a trace lacks of its run, which no verdict on it can cover.
#include "core/base/text.h"
#include "core/check/check.h"
#include "core/trace/remarks.h"

#include <inttypes.h>

enum { MOST_REMARKS = 100 };

static bool means_lost_graphs(const char *remark)
{
    return uf_starts_with(remark, UF_REMARK_STOPPED) || uf_starts_with(remark, UF_REMARK_NESTED) ||
           uf_starts_with(remark, UF_REMARK_SECOND_GGML);
}

static void add(uf_report *report, uf_gap_kind kind, const char *text)
{
    uf_report_note(report, "%s", text);
    uf_report_unexamined(report, kind, "%s", text);
}

void uf_note_missing_parts(uf_trace *trace, uf_report *report)
{
    const uf_catalog *catalog = uf_trace_catalog(trace);
    uf_arena *arena = &report->arena;
    for (uint32_t i = 0; i < catalog->remark_count; i++) {
        bool lost = means_lost_graphs(catalog->remarks[i]);
        if (lost || i < MOST_REMARKS)
            add(report, lost ? UF_GAP_INCONCLUSIVE : UF_GAP_LIMIT,
                uf_arena_printf(arena, "from the recording: %s", catalog->remarks[i]));
    }
    // Any program that is killed leaves a cut trace, as a server's idle workers do. It still holds
    // every graph that began.
    if (catalog->integrity != UF_COMPLETE)
        add(report, catalog->integrity == UF_CUT ? UF_GAP_LIMIT : UF_GAP_INCONCLUSIVE,
            uf_arena_printf(
                arena, "the trace is %s, so nothing is known beyond its %" PRIu64 " graph%s: %s",
                catalog->integrity == UF_CUT ? "cut" : "corrupt", catalog->step_count,
                uf_plural(catalog->step_count), catalog->damage));
}
