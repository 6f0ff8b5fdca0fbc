#include "replay/tools/triage/triage.h"
#include "cli/cli.h"

typedef struct values {
    const char *folder;
    uf_window graphs;
} values;

static int run(cli_call *call, uf_error *error)
{
    const values *v = call->values;
    uf_triage_setup setup = {call->command, v->folder, v->graphs, cli_warn, cli_say_how_it_ended};
    uf_triage_result result;
    if (!uf_triage(&call->arena, &setup, &result, error))
        return error->status;
    printf("\n%s\n", result.text);
    fflush(stdout);
    cli_warn("wrote %s; paste it into your issue%s", result.path,
             result.has_attachments ? ", and attach the files beside it" : "");
    if (result.recording)
        cli_warn("%s is the whole recording; it holds your prompt and data, so think before you "
                 "share it",
                 result.recording);
    return result.status;
}

static const cli_option options[] = {
    {"--output", 'o', CLI_TEXT, offsetof(values, folder), "DIR",
     "the folder to write (unfuse-report)"},
    {"--graphs", 0, CLI_WINDOW, offsetof(values, graphs), "A-B", "record only these graphs"},
    {0},
};

static const cli_command command = {
    .name = "triage",
    .usage = "[-o DIR] -- COMMAND...",
    .summary = "Record a command, find its fault and a workaround, and write a bug report\n"
               "The folder gets report.md, a small trace, a picture and repro.c.",
    .example = "unfuse triage -- llama-completion -m model.gguf -ngl 99 -no-cnv -n 10 -p hello",
    .options = options,
    .values_size = sizeof(values),
    .runs_program = true,
    .run = run,
};
CLI_REGISTER(command, 9)
