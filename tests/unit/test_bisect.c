// The searches, against a scripted replay: real builds cannot be made to flake or to crash on cue.
#include "core/base/containers.h"
#include "core/base/hash.h"
#include "replay/tools/bisect/minimal_set.h"
#include "tests/support/sample_trace.h"
#include "tests/support/scratch.h"

#include <string.h>

enum { BUILD_COUNT = 40 };

// A letter for each build: . clean, x the fault, o another fault, b both, f the fault at times,
// c a crash, ! cannot run, s slow.
static const char *history;
// Whether the fault is there, where switches decide.
static bool (*faulty)(const uf_replay_options *options);
static uint64_t luck;
static const char *builds[BUILD_COUNT + 1];
static uf_bisection result;
static uf_error error;

static void add_finding(uf_verdict *verdict, uf_kind kind, uf_op op)
{
    uf_tensor node = uf_tensor_make(op, UF_TYPE_F32, 1, 1, 1, 1);
    uf_finding *finding = uf_report_add(&verdict->report, kind, 0, "scripted");
    uf_finding_node(&verdict->report, finding, &(uf_graph){&node, 1, .node_count = 1}, 0);
}

static bool is_set(const uf_replay_options *options, const char *word)
{
    for (const char *const *setting = options->switches; setting && *setting; setting++)
        if (strstr(*setting, word))
            return true;
    return false;
}

static bool at_times(void)
{
    return uf_random(&luck) % 2;
}

static bool scripted_replay(const char *trace, const uf_replay_options *options,
                            uf_verdict *verdict, uf_error *failure)
{
    (void)trace;
    char state = history[strtol(options->ggml, NULL, 10)];
    if (faulty && !is_set(options, history + 1))
        state = faulty(options) ? 'x' : '.';
    if (state == '!')
        return uf_fail(failure, UF_CANNOT_RUN, "no such op");
    if (state == 'o' || state == 'b')
        add_finding(verdict, UF_KERNEL_MISMATCH, UF_OP_ROPE);
    if (state == 'x' || state == 'b' || (state == 'f' && at_times()))
        add_finding(verdict, UF_KERNEL_MISMATCH, UF_OP_NORM);
    if (state == 'c')
        add_finding(verdict, UF_CRASH, UF_OP_NORM);
    return true;
}

static uf_measure noisy_measure(const char *name, double seconds)
{
    uf_measure measure = {.name = name, .median = seconds};
    for (int round = 0; round < UF_TIME_ROUNDS; round++)
        for (int run = 0; run < UF_TIME_RUNS; run++)
            measure.runs[round][run] = seconds * (1 + 0.02 * uf_random_unit(&luck));
    return measure;
}

static uf_measures measures(uf_arena *arena, const uf_measure *items, size_t count)
{
    return (uf_measures){uf_arena_copy(arena, items, count * sizeof *items), count};
}

// In a slow build, fusing RMS_NORM+MUL costs time, and so do matrix products unless MMVQ is off.
static bool scripted_time(uf_arena *arena, const char *trace, const uf_time_side *sides,
                          size_t count, uf_profile *profiles, uf_report *report, uf_error *failure)
{
    (void)trace, (void)report;
    for (size_t i = 0; i < count; i++) {
        char state = history[strtol(sides[i].options.ggml, NULL, 10)];
        if (state == '!')
            return uf_fail(failure, UF_CANNOT_RUN, "no such op");
        double norm = state == 's' && !sides[i].unfused ? 0.02 : 0.01;
        double product = state == 's' && !is_set(&sides[i].options, "MMVQ") ? 2 : 1;
        uf_measure kernels[] = {noisy_measure("matmul", product), noisy_measure("norm", norm)};
        uf_measure groups[] = {noisy_measure("MUL_MAT", product),
                               noisy_measure("RMS_NORM+MUL", norm)};
        groups[1].fused = !sides[i].unfused;
        uf_measure total = noisy_measure("", product + norm);
        uf_measure shapes[] = {noisy_measure("MUL_MAT wide", product - 0.5),
                               noisy_measure("MUL_MAT narrow", 0.5)};
        shapes[0].kernel = shapes[1].kernel = "matmul";
        profiles[i] = (uf_profile){UF_ENGINE_GGML,
                                   "",
                                   measures(arena, &total, 1),
                                   measures(arena, kernels, 2),
                                   measures(arena, groups, 2),
                                   total,
                                   measures(arena, shapes, 2)};
    }
    return true;
}

static uf_bisect_setup fresh_setup(const char *script, bool time)
{
    uf_bisection_free(&result);
    history = script;
    faulty = NULL;
    return (uf_bisect_setup){"trace.uft", .time = time, .replay = scripted_replay,
                             .measure = scripted_time};
}

// The index of the build where the verdict changes, or -1.
static long changed_at(const char *script, bool time)
{
    const char *list[BUILD_COUNT + 1] = {0};
    memcpy(list, builds, strlen(script) * sizeof *list);
    uf_bisect_setup setup = fresh_setup(script, time);
    assert_ok(uf_bisect_builds(&setup, list, &result, &error), &error);
    return result.changed_at ? strtol(result.changed_at, NULL, 10) : -1;
}

static void every_place_of_a_change_is_found_in_few_replays(void **state)
{
    (void)state;
    for (int place = 1; place < BUILD_COUNT; place++) {
        char script[BUILD_COUNT + 1] = "";
        for (int i = 0; i < BUILD_COUNT; i++)
            script[i] = (i < place) == place % 2 ? 'x' : '.';
        assert_int_equal(changed_at(script, false), place);
        assert_in_range(result.replays, 6, 14);
        assert_int_equal(result.rate.shown, result.rate.runs);
    }
}

static void builds_that_crash_or_cannot_run_are_skipped(void **state)
{
    (void)state;
    assert_int_equal(changed_at("!c.c!xx!", false), 5);
    assert_int_equal(arrlen(result.skipped), 5);
    assert_contains(result.report.notes[0], "skipped between 2 and 5");
    assert_int_equal(changed_at("..c", false), -1);
    assert_string_equal(result.skipped->name, "2");

    uf_bisect_setup setup = fresh_setup("!x", false);
    assert_false(uf_bisect_kernels(&setup, "0", "1", &result, &error));
    assert_int_equal(error.status, UF_CANNOT_RUN);
    assert_contains(error.message, "0: no such op");
}

static void the_search_keeps_to_one_finding(void **state)
{
    (void)state;
    assert_int_equal(changed_at("xxbbbooo", false), 5);
    assert_string_equal(result.report.findings->nodes->op, "NORM");
    assert_int_equal(changed_at("oooobb", false), 4);
    assert_int_equal(changed_at("..xx..", false), 2);
    assert_int_equal(changed_at("xxxx", false), -1);
    assert_int_equal(arrlen(result.report.findings), 1);
    assert_int_equal(changed_at("....", false), -1);
    assert_int_equal(arrlen(result.report.findings), 0);
}

// A fault of rate 1/2 may hide in, or show in, all of the first runs, so a few searches go wrong.
static void a_flaky_finding_is_retried_and_has_a_rate(void **state)
{
    (void)state;
    int right = 0;
    uint32_t shown = 0, runs = 0;
    luck = 0;
    for (int search = 0; search < 200; search++) {
        right += changed_at(".....fffffff", false) == 5;
        shown += result.rate.shown;
        runs += result.rate.runs;
    }
    assert_in_range(right, 180, 200);
    assert_in_range(100 * shown / runs, 45, 60);
}

static const char *culprits(void)
{
    return uf_search_join(&(uf_search){.arena = &result.report.arena}, result.culprits, " ");
}

// `script` is how the build fails, followed by the word of a switch under which it does.
static const char *switches(bool (*fault)(const uf_replay_options *), const char *script)
{
    uf_bisect_setup setup = fresh_setup(script, false);
    setup.options = (uf_replay_options){.ggml = "0", .backend = "vulkan0"};
    faulty = fault;
    assert_ok(uf_bisect_switches(&setup, &result, &error), &error);
    return culprits();
}

static bool until_two(const uf_replay_options *options)
{
    return !(is_set(options, "MMVQ") && is_set(options, "COOPMAT2"));
}

static bool until_two_or_one(const uf_replay_options *options)
{
    return until_two(options) && !is_set(options, "_F16");
}

static bool from_the_optimiser(const uf_replay_options *options)
{
    return !(options->reschedule && is_set(options, "GRAPH_OPTIMIZE"));
}

static bool from_the_old_layout(const uf_replay_options *options)
{
    return !options->reschedule;
}

static bool flaky_until_async(const uf_replay_options *options)
{
    return !is_set(options, "ASYNC") && uf_random(&luck) % 4;
}

static void the_smallest_set_of_switches_is_found(void **state)
{
    (void)state;
    assert_string_equal(switches(until_two, "!never"),
                        "GGML_VK_DISABLE_MMVQ GGML_VK_DISABLE_COOPMAT2");
    assert_string_equal(switches(until_two_or_one, "!never"), "GGML_VK_DISABLE_F16");
    assert_string_equal(switches(from_the_optimiser, "!never"), "GGML_VK_DISABLE_GRAPH_OPTIMIZE");
    luck = 1;
    assert_string_equal(switches(flaky_until_async, "!never"), "GGML_VK_DISABLE_ASYNC");
    assert_true(result.rate.shown < result.rate.runs);
}

static void a_switch_gets_no_credit_that_it_has_not_earned(void **state)
{
    (void)state;
    assert_string_equal(switches(from_the_old_layout, "!never"), "");
    assert_contains(result.report.notes[0], "optimiser");
    assert_string_equal(switches(until_two_or_one, "cMULTI_ADD"), "GGML_VK_DISABLE_F16");
    assert_contains(arrlast(result.skipped).name, "MULTI_ADD");
}

static void slowdowns_are_bisected_too(void **state)
{
    (void)state;
    assert_int_equal(changed_at("!..!.sss", true), 5);
    assert_int_equal(result.report.findings->kind, UF_SLOWDOWN);
    assert_string_equal(culprits(), "matmul");
    assert_int_equal(arrlen(result.evidence), 2);
    assert_contains(result.evidence[1], "MUL_MAT wide: 1500 ms");
    assert_string_equal(result.timings->outcome, "slower");
    assert_int_equal(changed_at("ss...", true), 2);
    assert_contains(result.conclusion, "faster");
    assert_int_equal(changed_at("ssss", true), -1);
    assert_int_equal(arrlen(result.report.findings), 0);
    assert_int_equal(arrlen(result.timings), 3);
    assert_string_equal(result.timings->outcome, "within noise");
    assert_in_range(result.timings->noise * 1000, 5, 15);
    assert_in_range(result.timings->smallest_slowdown * 100, 10, 13);

    for (int slow = 0; slow < 2; slow++) {
        uf_bisect_setup setup = fresh_setup(slow ? "s" : ".", true);
        setup.options = (uf_replay_options){.ggml = "0", .backend = "Vulkan"};
        assert_ok(uf_bisect_switches(&setup, &result, &error), &error);
        assert_string_equal(culprits(), slow ? "GGML_VK_DISABLE_MMVQ" : "");
        uf_bisection_free(&result);
        assert_ok(uf_bisect_fusions(&setup, &result, &error), &error);
        assert_string_equal(culprits(), slow ? "RMS_NORM+MUL" : "");
        assert_contains(arrlast(result.timings).names[1], "RMS_NORM+MUL");
        assert_string_equal(arrlast(result.timings).outcome, slow ? "slower" : "within noise");
    }
}

static int make_files(void **state)
{
    static char names[BUILD_COUNT][12];
    int status = scratch_enter(state);
    free(write_sample_trace("trace.uft", 1, 3));
    for (int i = 0; i < BUILD_COUNT; i++) {
        snprintf(names[i], sizeof names[i], "%d", i);
        scratch_write(builds[i] = names[i], "", 0);
    }
    return status;
}

static int remove_files(void **state)
{
    uf_bisection_free(&result);
    return scratch_leave(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_place_of_a_change_is_found_in_few_replays),
        cmocka_unit_test(builds_that_crash_or_cannot_run_are_skipped),
        cmocka_unit_test(the_search_keeps_to_one_finding),
        cmocka_unit_test(a_flaky_finding_is_retried_and_has_a_rate),
        cmocka_unit_test(the_smallest_set_of_switches_is_found),
        cmocka_unit_test(a_switch_gets_no_credit_that_it_has_not_earned),
        cmocka_unit_test(slowdowns_are_bisected_too),
    };
    return cmocka_run_group_tests(tests, make_files, remove_files);
}
