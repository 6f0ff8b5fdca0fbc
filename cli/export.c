#include "replay/tools/export/export.h"
#include "cli/cli.h"
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/file.h"
#include "replay/tools/reduce/reduce.h"

#include <string.h>

typedef struct values {
    const char *output;
} values;

static bool has_ending(const char *path, const char *ending)
{
    const char *dot = strrchr(path, '.');
    return dot && uf_same_name(dot, ending);
}

static bool reduce_and_export(cli_call *call, const char *output, uf_error *error)
{
    const char *folder = uf_make_temp_dir(&call->arena, error);
    if (!folder)
        return false;
    uf_reduce_setup setup = {call->trace, uf_arena_printf(&call->arena, "%s/small.uft", folder),
                             call->replay, .keep_healthy = true};
    uf_reduction result = {0};
    bool ok = uf_reduce(&setup, &result, error) &&
              uf_export_repro(setup.output, result.report.findings, output, error);
    if (ok && !result.report.findings)
        cli_warn("no fault was found%s, so a whole graph is exported",
                 call->replay.ggml ? "" : " without a replay (see --ggml)");
    if (ok)
        puts(uf_reduction_privacy(&call->arena, &result));
    uf_reduction_free(&result);
    uf_remove_tree(folder);
    return ok;
}

static bool export_program(cli_call *call, const char *output, uf_error *error)
{
    uf_trace *trace = uf_trace_open(call->trace, UF_OPEN_QUICK, error);
    if (!trace)
        return false;
    bool reduced = uf_is_reduced(uf_trace_catalog(trace));
    uf_trace_close(trace);
    return reduced ? uf_export_repro(call->trace, NULL, output, error)
                   : reduce_and_export(call, output, error);
}

static int run(cli_call *call, uf_error *error)
{
    const char *output = ((const values *)call->values)->output;
    if (!output || !(has_ending(output, ".c") || has_ending(output, ".json")))
        return uf_fail(error, UF_BAD_INPUT,
                       "export needs -o NAME.c for a reproducer, or -o NAME.json for a timeline");
    if (uf_same_file(call->trace, output))
        return uf_fail(error, UF_BAD_INPUT, "%s is the trace itself; choose another output",
                       output);
    bool program = has_ending(output, ".c");
    if (program ? export_program(call, output, error)
                : uf_export_timeline(call->trace, call->replay.graphs, output, error))
        printf("Wrote %s; %s.\n", uf_text_clean(&call->arena, output),
               program ? "its first lines say how to build it" : "open it in Perfetto");
    return error->status;
}

static const cli_option options[] = {
    {"--output", 'o', CLI_TEXT, offsetof(values, output), "FILE",
     "NAME.c for a reproducer, NAME.json for a timeline"},
    {0},
};

static const cli_command command = {
    .name = "export",
    .usage = "TRACE -o repro.c | timeline.json",
    .summary = "Write a C reproducer on ggml's public API, or a timeline for Perfetto\n"
               "For a reproducer, a trace that has not been reduced is reduced first.",
    .example = "unfuse export small.uft -o repro.c",
    .options = options,
    .values_size = sizeof(values),
    .replays = true,
    .run = run,
};
CLI_REGISTER(command, 8)
