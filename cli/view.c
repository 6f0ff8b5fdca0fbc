#include "cli/cli.h"
#include "cli/outputs.h"
#include "replay/tools/view/viewer.h"

#include <inttypes.h>

typedef struct values {
    cli_number graph;
    uf_viewer_arguments viewer;
} values;

static int run(cli_call *call, uf_error *error)
{
    values *v = call->values;
    v->viewer.trace = call->trace;
    if (v->graph.given)
        v->viewer.graph = uf_arena_printf(&call->arena, "%" PRIu64, v->graph.value);
    if (v->viewer.png && !cli_claim_output(call, v->viewer.png, CLI_PNG_FILE, error))
        return error->status;
    int status;
    return uf_run_viewer(&call->arena, v->viewer, &status, error) ? status : UF_CANNOT_RUN;
}

static const cli_option options[] = {
    {"--graph", 0, CLI_NUMBER, offsetof(values, graph), "N", "open on this graph"},
    {"--at", 0, CLI_TEXT, offsetof(values, viewer.at), "BUFFER:OFFSET",
     "list the history of this address"},
    {"--linear", 0, CLI_FLAG, offsetof(values, viewer.linear), NULL, "draw addresses to scale"},
    {"--report", 0, CLI_TEXT, offsetof(values, viewer.report), "FILE",
     "also show the output of 'unfuse replay --json' or 'diff --json'"},
    {"--png", 0, CLI_TEXT, offsetof(values, viewer.png), "FILE",
     "write the picture; needs no display"},
    {"--size", 0, CLI_TEXT, offsetof(values, viewer.size), "WxH",
     "of the picture (1600x900) or window"},
    {"--scale", 0, CLI_TEXT, offsetof(values, viewer.scale), "FACTOR",
     "of text and lines, such as 1.5"},
    {0},
};

static const cli_command command = {
    .name = "view",
    .usage = "TRACE [OPTIONS]",
    .summary = "See overlaps, fusions and elided copies on a map of memory\n"
               "It opens on the first finding. In the window, ? shows the keys.",
    .example = "unfuse view run.uft --png bug.png",
    .options = options,
    .values_size = sizeof(values),
    .run = run,
};

CLI_REGISTER(command, 10)
