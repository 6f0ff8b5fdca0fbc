#include "replay/tools/export/export.h"

#include "core/os/file.h"
#include "replay/tools/reduce/reduce.h"

bool uf_reduce_and_export(uf_arena *arena, const char *trace, const uf_replay_options *options,
                          const char *output, uf_exported *exported, uf_error *error)
{
    *exported = (uf_exported){0};
    uf_trace *opened = uf_trace_open(trace, UF_OPEN_QUICK, error);
    if (!opened)
        return false;
    bool reduced = uf_is_reduced(uf_trace_catalog(opened));
    uf_trace_close(opened);
    if (reduced)
        return uf_export_repro(trace, NULL, output, error);

    const char *folder = uf_make_temp_dir(arena, error);
    if (!folder)
        return false;
    uf_reduce_setup setup = {trace, uf_arena_printf(arena, "%s/small.uft", folder), *options,
                             .keep_healthy = true};
    uf_reduction result = {0};
    bool ok = uf_reduce(&setup, &result, error) &&
              uf_export_repro(setup.output, result.report.findings, output, error);
    *exported = (uf_exported){!result.report.findings, uf_reduction_privacy(arena, &result)};
    uf_reduction_free(&result);
    uf_remove_tree(folder);
    return ok;
}
