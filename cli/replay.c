#include "cli/cli.h"
#include "cli/outputs.h"
#include "cli/replay_time.h"
#include "core/base/containers.h"
#include "core/base/text.h"
#include "replay/tools/shake/shake.h"

#include <inttypes.h>
#include <math.h>

typedef struct values {
    bool time;
    cli_number shake, seed;
    const char *output;
} values;

static const cli_option options[] = {
    {"--time", 0, CLI_FLAG, offsetof(values, time), NULL,
     "measure each kernel and fusion, instead of checking them"},
    {"--shake", 0, CLI_NUMBER, offsetof(values, shake), "N",
     "replay under N other legal memory layouts"},
    {"--seed", 0, CLI_NUMBER, offsetof(values, seed), "S", "the first of those layouts (1)"},
    {"--output", 'o', CLI_TEXT, offsetof(values, output), "FILE",
     "save a failing layout as a trace"},
    {0},
};

static void print_engine(const char *label, const uf_engine_used *used)
{
    const char *version = used->version ? used->version : "",
               *device = used->device ? used->device : "";
    if (used->engine)
        printf("%-12s%s%s%s%s%s\n", label, uf_engines[used->engine].name, *version ? " " : "",
               version, *device ? " on " : "", device);
}

static void print_shake(uf_arena *arena, const uf_shake_summary *shake)
{
    printf("shaken:     %" PRIu64 " layout%s from seed %" PRIu64, shake->layouts,
           uf_plural(shake->layouts), shake->seed);
    if (shake->failed)
        printf("; the layout of seed %" PRIu64 " fails", shake->failing_seed);
    if (shake->saved)
        printf(", and is saved in %s", uf_text_clean(arena, shake->saved));
    putchar('\n');
}

static void print_summary(uf_verdict *verdict)
{
    static const char *const meanings[] = {
        [UF_UNKNOWN] = "the outputs could not be compared with recorded ones",
        [UF_EXACT] = "the outputs equal the recorded ones bit for bit",
        [UF_CLOSE] = "the outputs equal the recorded ones up to rounding",
        [UF_DIFFERS] = "the outputs are not the recorded ones",
    };
    uf_arena *arena = &verdict->report.arena;
    const uf_compare_result *examined = &verdict->examined;
    print_engine("fused:", &verdict->fused);
    print_engine("unfused:", &verdict->unfused);
    if (verdict->validation.enabled)
        printf("validation: %s, version %s\n", uf_text_clean(arena, verdict->validation.path),
               uf_text_clean(arena, verdict->validation.version));
    else
        puts("validation: off");
    if (!isfinite(verdict->fused_nmse))
        puts("outputs:    fused and unfused disagree on which values are NaN or infinite");
    else if (verdict->outputs_compared)
        printf("outputs:    fused and unfused are within an NMSE of %.2g\n", verdict->fused_nmse);
    if (verdict->groups_compared)
        printf("examined:   %" PRIu64 " group%s of nodes in %" PRIu64
               " graph%s, each also against a CPU reference\n",
               examined->groups, uf_plural(examined->groups), examined->graphs,
               uf_plural(examined->graphs));
    if (verdict->shake.layouts)
        print_shake(arena, &verdict->shake);
    printf("reproduced: %s", uf_reproduced_name(verdict->reproduced));
    if (verdict->reproduced == UF_DIFFERS)
        printf(", from graph %" PRIu64, verdict->differs_at);
    printf(" (%s%s)\n", verdict->rescheduled ? "rescheduled; " : "", meanings[verdict->reproduced]);

    uf_report_print_verdict(&verdict->report, "no finding", "", stdout);
}

static bool reach_verdict(const cli_call *call, uf_verdict *verdict, uf_error *error)
{
    const values *v = call->values;
    uf_shake_options shake = {v->shake.value, v->seed.given ? v->seed.value : 1, v->output};
    return v->shake.given ? uf_shake(call->trace, &call->replay, &shake, verdict, error)
                          : uf_replay(call->trace, &call->replay, verdict, error);
}

static bool check_modes(const values *v, uf_error *error)
{
    if (v->time && v->shake.given)
        return uf_fail(error, UF_BAD_INPUT, "--time and --shake do not go together");
    return v->shake.given || !(v->seed.given || v->output) ||
           uf_fail(error, UF_BAD_INPUT, "--seed and -o need --shake N");
}

static int run(cli_call *call, uf_error *error)
{
    const values *v = call->values;
    if (!check_modes(v, error) ||
        (v->output && !cli_claim_output(call, v->output, CLI_TRACE_FILE, error)))
        return (int)error->status;
    if (v->time)
        return cli_replay_time(call, error);
    uf_verdict verdict;
    if (!reach_verdict(call, &verdict, error))
        return (int)error->status;
    if (call->json) {
        cli_print_json(uf_verdict_to_json(&verdict));
    } else {
        uf_report_print(&verdict.report, stdout);
        if (arrlenu(verdict.report.notes) + arrlenu(verdict.report.unexamined))
            putchar('\n');
        print_summary(&verdict);
    }
    int status = (int)uf_report_status(&verdict.report);
    uf_verdict_free(&verdict);
    return status;
}

static const cli_command command = {
    .name = "replay",
    .usage = "TRACE [--ggml DIR] [OPTIONS]",
    .summary = "Rerun a trace fused and unfused, and name the faulty fusion or kernel.\n"
               "With --ggml it runs inside that build; without, the recorded commands run beside\n"
               "unfuse's builtin kernels.",
    .example = "unfuse replay run.uft --ggml ~/llama.cpp/build",
    .options = options,
    .values_size = sizeof(values),
    .has_json = true,
    .gives_verdict = true,
    .replays = true,
    .run = run,
};
CLI_REGISTER(command, 5)
