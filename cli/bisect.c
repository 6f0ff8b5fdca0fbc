#include "replay/tools/bisect/bisect.h"
#include "cli/cli.h"
#include "core/base/containers.h"
#include "core/base/text.h"

typedef struct bisect_values {
    const char *const *builds, *const *kernels;
    bool switches, fusions, variants, time;
} bisect_values;

#define VALUE(member) offsetof(bisect_values, member)

static const cli_option options[] = {
    {"--builds", 0, CLI_WORDS, VALUE(builds), "DIR...",
     "find the first of these builds where the fault appears or goes away"},
    {"--switches", 0, CLI_FLAG, VALUE(switches), NULL,
     "find the fewest backend switches that clear the fault"},
    {"--fusions", 0, CLI_FLAG, VALUE(fusions), NULL, "find the fused nodes that cause the fault"},
    {"--kernels", 0, CLI_WORDS, VALUE(kernels), "GOOD BAD",
     "find the changed kernel that causes the fault"},
    {"--variants", 0, CLI_FLAG, VALUE(variants), NULL,
     "check and time every variant mask of a kernel"},
    {"--time", 0, CLI_FLAG, VALUE(time), NULL, "look for a slowdown, not for a wrong result"},
    {0},
};

static void show_progress(const char *tried, const char *outcome)
{
    cli_warn("%s: %s", tried, outcome);
}

static bool search(const cli_call *call, uf_bisection *result, uf_error *error)
{
    const bisect_values *v = call->values;
    uf_bisect_setup setup = {call->trace, call->replay, v->time, .progress = show_progress};
    if (!!v->builds + !!v->kernels + v->switches + v->fusions + v->variants != 1)
        return uf_fail(error, UF_BAD_INPUT,
                       "choose one of --builds, --switches, --fusions, --kernels and --variants");
    if (v->kernels && (!v->kernels[0] || !v->kernels[1] || v->kernels[2]))
        return uf_fail(error, UF_BAD_INPUT, "--kernels takes two builds: GOOD BAD");
    if (v->builds)
        return uf_bisect_builds(&setup, v->builds, result, error);
    if (v->kernels)
        return uf_bisect_kernels(&setup, v->kernels[0], v->kernels[1], result, error);
    if (v->switches)
        return uf_bisect_switches(&setup, result, error);
    return (v->fusions ? uf_bisect_fusions : uf_bisect_variants)(&setup, result, error);
}

static json_t *time_to_json(const uf_compared_times *compared, int side)
{
    const uf_measure *time = &compared->times[side];
    return json_pack("{so sf sf sf}", "name", uf_json_text(compared->names[side]), "median",
                     time->median, "low", time->low, "high", time->high);
}

// The search as a whole was as sharp as its bluntest comparison.
static void add_timings(json_t *object, const uf_compared_times *timings)
{
    json_t *list = json_array();
    double noise = 0, smallest = 0;
    for (const uf_compared_times *t = timings; t < timings + arrlen(timings); t++) {
        json_array_append_new(list,
                              json_pack("{so so ss so so}", "baseline", time_to_json(t, 0), "other",
                                        time_to_json(t, 1), "outcome", t->outcome, "noise",
                                        uf_json_number(t->noise), "smallest_slowdown",
                                        uf_json_number(t->smallest_slowdown)));
        noise = UF_MAX(noise, t->noise);
        smallest = UF_MAX(smallest, t->smallest_slowdown);
    }
    json_object_set_new(object, "timings", list);
    json_object_set_new(object, "noise", uf_json_number(noise));
    json_object_set_new(object, "smallest_slowdown", uf_json_number(smallest));
}

static void print_json(const uf_bisection *result)
{
    json_t *skipped = json_array();
    for (ptrdiff_t i = 0; i < arrlen(result->skipped); i++)
        json_array_append_new(skipped,
                              json_pack("{so so}", "name", uf_json_text(result->skipped[i].name),
                                        "reason", uf_json_text(result->skipped[i].reason)));
    json_t *rate = result->rate.runs ? json_pack("{si si}", "shown", (int)result->rate.shown,
                                                 "runs", (int)result->rate.runs)
                                     : json_null();
    json_t *object = json_pack(
        "{so so so so so sb so si}", "changed_at",
        result->changed_at ? uf_json_text(result->changed_at) : json_null(), "culprits",
        uf_json_texts(result->culprits, arrlenu(result->culprits)), "conclusion",
        uf_json_text(result->conclusion), "evidence",
        uf_json_texts(result->evidence, arrlenu(result->evidence)), "skipped", skipped, "flaky",
        result->rate.shown < result->rate.runs, "rate", rate, "replays", (int)result->replays);
    uf_report_to_json(&result->report, object);
    json_object_update(object, result->details);
    if (result->timings)
        add_timings(object, result->timings);
    if (result->exchanged)
        json_object_set_new(object, "exchanged", json_true());
    cli_print_json(object);
}

static void print_text(uf_arena *arena, const uf_bisection *result)
{
    uf_report_print(&result->report, stdout);
    for (ptrdiff_t i = 0; i < arrlen(result->skipped); i++)
        printf("skipped %s: %s\n", uf_text_clean(arena, result->skipped[i].name),
               uf_text_clean(arena, result->skipped[i].reason));
    if (result->rate.shown < result->rate.runs)
        printf("flaky: the fault showed in %u of %u replays, so replays without it were repeated\n",
               result->rate.shown, result->rate.runs);
    if (result->timings)
        printf("GPU times, as the median of %d runs and the quartiles:\n",
               UF_TIME_ROUNDS * UF_TIME_RUNS);
    for (ptrdiff_t i = 0; i < arrlen(result->timings); i++)
        printf("    %s\n", uf_text_clean(arena, result->timings[i].text));
    puts(uf_text_clean(arena, result->conclusion));
    for (ptrdiff_t i = 0; i < arrlen(result->evidence); i++)
        printf("    %s\n", uf_text_clean(arena, result->evidence[i]));
}

static int run(cli_call *call, uf_error *error)
{
    uf_bisection result = {0};
    bool ok = search(call, &result, error);
    // What replay would suggest next may be this very command.
    for (ptrdiff_t i = 0; i < arrlen(result.report.findings); i++)
        result.report.findings[i].next = "";
    if (ok && call->json)
        print_json(&result);
    else if (ok)
        print_text(&call->arena, &result);
    uf_status status = !ok ? error->status : arrlen(result.report.findings) ? UF_FOUND : UF_OK;
    uf_bisection_free(&result);
    return (int)status;
}

static const cli_command command = {
    .name = "bisect",
    .usage = "TRACE --builds DIR... | --switches | --fusions | --kernels GOOD BAD | --variants",
    .summary = "Find the build, switch, fusion, kernel or variant behind a fault or a slowdown",
    .example = "unfuse bisect bug.uft --switches --ggml llama.cpp/build",
    .options = options,
    .values_size = sizeof(bisect_values),
    .has_json = true,
    .replays = true,
    .run = run,
};
CLI_REGISTER(command, 6)
