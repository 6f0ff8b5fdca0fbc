#include "replay/tools/export/export.h"
#include "cli/cli.h"
#include "cli/outputs.h"
#include "core/base/text.h"

#include <string.h>

typedef struct values {
    const char *output;
} values;

static bool has_ending(const char *path, const char *ending)
{
    const char *dot = strrchr(path, '.');
    return dot && uf_same_name(dot, ending);
}

static bool export_program(cli_call *call, const char *output, uf_error *error)
{
    uf_exported exported;
    if (!uf_reduce_and_export(&call->arena, call->trace, &call->replay, output, &exported, error))
        return false;
    if (exported.whole_graph)
        cli_warn("no fault was found%s, so a whole graph is exported",
                 call->replay.ggml ? "" : " without a replay (see --ggml)");
    if (exported.privacy)
        puts(exported.privacy);
    return true;
}

static int run(cli_call *call, uf_error *error)
{
    const char *output = ((const values *)call->values)->output;
    if (!output || !(has_ending(output, ".c") || has_ending(output, ".json")))
        return uf_fail(error, UF_BAD_INPUT,
                       "export needs -o NAME.c for a reproducer, or -o NAME.json for a timeline");
    if (strcmp(strrchr(output, '.'), ".C") == 0)
        return uf_fail(error, UF_BAD_INPUT,
                       "a compiler takes %s for C++; the reproducer is C, so end its name in .c",
                       output);
    bool program = has_ending(output, ".c");
    if (!cli_claim_output(call, output, program ? CLI_C_FILE : CLI_JSON_FILE, error))
        return error->status;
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
