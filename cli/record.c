#include "capture/inject/launch.h"
#include "cli/cli.h"
#include "cli/outputs.h"
#include "core/base/text.h"
#include "core/os/file.h"

#include <string.h>

typedef struct values {
    const char *output, *data;
    uf_window graphs;
    cli_number last;
    bool no_shaders;
} values;

static const cli_option options[] = {
    {"--output", 'o', CLI_TEXT, offsetof(values, output), "TRACE", "the file to write (run.uft)"},
    {"--graphs", 0, CLI_WINDOW, offsetof(values, graphs), "A-B",
     "record only these graphs, counted from 0"},
    {"--last", 0, CLI_NUMBER, offsetof(values, last), "N", "keep only the last N to 2N graphs"},
    {"--data", 0, CLI_TEXT, offsetof(values, data), "refs|all|none",
     "weights by reference (the default), every byte, or no bytes"},
    {"--no-shaders", 0, CLI_FLAG, offsetof(values, no_shaders), NULL, "leave out SPIR-V"},
    {0},
};

static bool check_options(const values *given, uf_capture_options *capture, uf_error *error)
{
    static const char *const modes[] = {
        [UF_DATA_REFS] = "refs", [UF_DATA_ALL] = "all", [UF_DATA_NONE] = "none"};
    *capture = (uf_capture_options){.output = given->output ? given->output : "run.uft",
                                    .windowed = given->graphs.limited,
                                    .first = given->graphs.first,
                                    .final = given->graphs.last,
                                    .last = given->last.value,
                                    .no_shaders = given->no_shaders};
    while (given->data && !uf_same_name(given->data, modes[capture->data]))
        if (++capture->data == UF_COUNT(modes))
            return uf_fail(error, UF_BAD_INPUT, "--data takes refs, all or none, not '%s'",
                           given->data);
    if (given->last.given && given->last.value == 0)
        return uf_fail(error, UF_BAD_INPUT, "--last takes a number of graphs from 1 up");
    if (given->last.given && given->graphs.limited)
        return uf_fail(error, UF_BAD_INPUT, "--last and --graphs cannot be used together");
    if (capture->last && uf_is_special(capture->output) && !uf_is_dir(capture->output))
        return uf_fail(error, UF_BAD_INPUT, "--last replaces its file, and %s is no regular file",
                       capture->output);
    return true;
}

static bool claim_output(cli_call *call, uf_capture_options *capture, uf_error *error)
{
    if (((const values *)call->values)->output)
        return cli_claim_output(call, capture->output, CLI_TRACE_FILE, error);
    capture->output = cli_claim_default_output(call, capture->output, CLI_TRACE_FILE, error);
    return capture->output != NULL;
}

void cli_say_how_it_ended(uf_arena *arena, const uf_captured *captured)
{
    const char *death = uf_death(arena, captured->ending);
    if (death)
        cli_warn("the program %s", death);
    if (captured->declined && !captured->why_not)
        cli_warn("one process was not recorded: %s", captured->declined);
}

static int run(cli_call *call, uf_error *error)
{
    uf_capture_options capture;
    uf_captured captured;
    uf_error failure = {0};
    if (!check_options(call->values, &capture, error) || !claim_output(call, &capture, error))
        return UF_BAD_INPUT;
    uf_command_line command = {.argv = call->command, .forwards_signals = true};
    if (!uf_run_captured(&call->arena, &command, &capture, &captured, &failure)) {
        cli_warn("%s", failure.message);
        return captured.ending.kind == UF_NOT_STARTED ? captured.ending.code : (int)failure.status;
    }
    cli_say_how_it_ended(&call->arena, &captured);
    if (captured.why_not)
        cli_warn("no graph was recorded: %s", captured.why_not);
    for (size_t i = 0; i < captured.trace_count && !captured.failed; i++)
        cli_warn("recorded %s", captured.traces[i]);
    if (captured.ending.kind != UF_EXITED)
        uf_end_like(captured.ending);
    return captured.ending.code || captured.trace_count ? captured.ending.code : UF_BAD_INPUT;
}

static const cli_command record = {
    .name = "record",
    .usage = "[OPTIONS] -- COMMAND...",
    .summary = "Run a ggml program and record its graphs, data and GPU commands\n"
               "Exits as the command did; with 2 if that succeeded and no graph was recorded.",
    .example = "unfuse record -o run.uft -- llama-simple -m model.gguf -n 8 -ngl 99 hello",
    .options = options,
    .values_size = sizeof(values),
    .runs_program = true,
    .run = run,
};
CLI_REGISTER(record, 1)
