#include "replay/tools/triage/triage.h"
#include "cli/cli.h"

typedef struct values {
    const char *folder;
    uf_window graphs;
} values;

static json_t *texts(const char *const *list)
{
    size_t count = 0;
    while (list[count])
        count++;
    return uf_json_texts(list, count);
}

static void print_json(const uf_triage_result *result)
{
    json_t *object =
        json_pack("{so so so so?}", "report", uf_json_text(result->path), "attachments",
                  texts(result->attachments), "workaround", texts(result->workaround), "recording",
                  result->recording ? uf_json_text(result->recording) : NULL);
    uf_report_verdict_to_json(&result->report, object);
    cli_print_json(object);
}

static int run(cli_call *call, uf_error *error)
{
    const values *v = call->values;
    uf_triage_setup setup = {call->command, v->folder, v->graphs,
                             call->json,    cli_warn,  cli_say_how_it_ended};
    uf_triage_result result;
    if (!uf_triage(&call->arena, &setup, &result, error))
        return error->status;
    if (!call->json)
        printf("\n%s\n", result.text);
    fflush(stdout);
    cli_warn("wrote %s; paste it into your issue%s", result.path,
             *result.attachments ? ", and attach the files beside it" : "");
    if (result.recording)
        cli_warn("%s is the whole recording; it holds your prompt and data, so think before you "
                 "share it",
                 result.recording);
    if (call->json)
        print_json(&result);
    else
        uf_report_print_verdict(&result.report, "no finding", "", stdout);
    int status = (int)uf_report_status(&result.report);
    uf_report_free(&result.report);
    return status;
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
    .has_json = true,
    .gives_verdict = true,
    .run = run,
};
CLI_REGISTER(command, 9)
