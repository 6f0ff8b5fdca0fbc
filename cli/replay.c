#include "cli/cli.h"
#include "cli/replay_time.h"
#include "core/base/containers.h"
#include "core/base/text.h"
#include "replay/tools/shake/shake.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

typedef struct values {
    bool time;
    cli_number shake, seed;
    const char *output;
} values;

static const cli_option options[] = {
    {"--time", 0, CLI_FLAG, offsetof(values, time), NULL,
     "measure each kernel and fusion, in place of a verdict"},
    {"--shake", 0, CLI_NUMBER, offsetof(values, shake), "N",
     "replay under N other legal memory layouts"},
    {"--seed", 0, CLI_NUMBER, offsetof(values, seed), "S", "the first of those layouts (1)"},
    {"--output", 'o', CLI_TEXT, offsetof(values, output), "FILE",
     "save a failing layout as a trace"},
    {0},
};

static void print_engine(const json_t *details, const char *role)
{
    const json_t *run = json_object_get(json_object_get(details, "engines"), role);
    const char *version = uf_json_text_in(run, "version"), *device = uf_json_text_in(run, "device");
    if (run)
        printf("%s:%*s%s%s%s%s%s\n", role, (int)(11 - strlen(role)), "",
               uf_json_text_in(run, "engine"), *version ? " " : "", version, *device ? " on " : "",
               device);
}

static void print_shake(const json_t *shake)
{
    const json_t *failing = json_object_get(shake, "failing_seed");
    printf("shaken:     %" PRIu64 " layout%s from seed %" PRIu64,
           uf_json_count_in(shake, "layouts"), uf_plural(uf_json_count_in(shake, "layouts")),
           uf_json_count_in(shake, "seed"));
    if (json_is_integer(failing))
        printf("; that of seed %" PRIu64 " fails", uf_json_as_count(failing));
    printf("%s%s\n", *uf_json_text_in(shake, "saved") ? ", and is saved in " : "",
           uf_json_text_in(shake, "saved"));
}

static void print_summary(const uf_verdict *verdict)
{
    const json_t *details = verdict->details;
    const json_t *validation = json_object_get(details, "validation");
    const json_t *examined = json_object_get(details, "examined");
    const json_t *drift = json_object_get(details, "fused_nmse");
    print_engine(details, "fused");
    print_engine(details, "unfused");
    if (json_is_true(json_object_get(validation, "enabled")))
        printf("validation: %s, version %s\n", uf_json_text_in(validation, "path"),
               uf_json_text_in(validation, "version"));
    else
        puts("validation: off");
    if (json_number_value(drift) >= DBL_MAX)
        puts("outputs:    only one of fused and unfused is finite");
    else if (drift)
        printf("outputs:    fused and unfused are within an NMSE of %.2g\n",
               json_number_value(drift));
    if (examined)
        printf("examined:   %" PRIu64 " group%s of nodes in %" PRIu64
               " graph%s, against the reference too\n",
               uf_json_count_in(examined, "units"), uf_plural(uf_json_count_in(examined, "units")),
               uf_json_count_in(examined, "graphs"),
               uf_plural(uf_json_count_in(examined, "graphs")));
    if (json_object_get(details, "shake"))
        print_shake(json_object_get(details, "shake"));
    printf("reproduced: %s", uf_reproduced_name(verdict->reproduced));
    if (json_object_get(details, "differs_at"))
        printf(", from graph %" PRIu64, uf_json_count_in(details, "differs_at"));
    puts(json_object_get(details, "rescheduled") ? " (rescheduled)" : "");

    size_t count = arrlenu(verdict->report.findings);
    if (count)
        printf("%zu finding%s\n", count, uf_plural(count));
    else
        puts("no finding");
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
    if (!check_modes(v, error))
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
        if (arrlenu(verdict.report.notes))
            putchar('\n');
        print_summary(&verdict);
    }
    int status = arrlenu(verdict.report.findings) ? UF_FOUND : UF_OK;
    uf_verdict_free(&verdict);
    return status;
}

static const cli_command command = {
    .name = "replay",
    .usage = "TRACE [--ggml DIR] [OPTIONS]",
    .summary = "Rerun a trace fused and unfused, and name the guilty fusion or kernel.\n"
               "With --ggml it runs inside that build; without, the recorded commands run beside\n"
               "our own kernels.",
    .example = "unfuse replay run.uft --ggml ~/llama.cpp/build",
    .options = options,
    .values_size = sizeof(values),
    .has_json = true,
    .replays = true,
    .run = run,
};
CLI_REGISTER(command, 5)
