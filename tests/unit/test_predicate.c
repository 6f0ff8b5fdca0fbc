// The rule for flakiness against a scripted replay, and the delta debugger.
#include "core/base/containers.h"
#include "replay/verdict/minimize.h"
#include "replay/verdict/predicate.h"
#include "tests/support/scratch.h"

// A letter for each coming run: x the fault, c a crash. After the end, no fault.
static const char *script;

static bool scripted_replay(const char *trace, const uf_replay_options *options,
                            uf_verdict *verdict, uf_error *error)
{
    (void)trace, (void)options, (void)error;
    if (*script == 'x' || *script == 'c')
        uf_report_add(&verdict->report, *script == 'x' ? UF_KERNEL_MISMATCH : UF_CRASH, 0, "fault");
    script += *script != '\0';
    return true;
}

typedef struct outcome {
    uf_answer answer;
    uint32_t replays;
    bool in_doubt;
} outcome;

static outcome ask(uf_kind kind, uf_rate earlier, const char *runs)
{
    uf_report report = {0};
    uf_report_add(&report, kind, 0, "fault");
    uf_predicate predicate = {&report, .earlier = earlier, .replay = scripted_replay};
    script = runs;
    uf_trial *trial = uf_predicate_trial(&predicate, "trial", &(uf_replay_options){0});
    uf_answer answer = uf_predicate_ask(&predicate, trial);
    outcome result = {answer, predicate.replays, uf_predicate_in_doubt(&predicate)};
    uf_predicate_clear(&predicate);
    uf_report_free(&report);
    return result;
}

static void the_runs_that_make_a_finding_absent_follow_its_rate(void **state)
{
    (void)state;
    assert_int_equal(ask(UF_KERNEL_MISMATCH, (uf_rate){3, 3}, "").replays, 1);
    assert_int_equal(ask(UF_KERNEL_MISMATCH, (uf_rate){1, 1}, "").replays, 3);
    assert_int_equal(ask(UF_KERNEL_MISMATCH, (uf_rate){4, 7}, "").replays, 7);
    assert_int_equal(ask(UF_KERNEL_MISMATCH, (uf_rate){1, 50}, "").replays, 20);
    assert_int_equal(ask(UF_NONDETERMINISTIC, (uf_rate){3, 3}, "").replays, 4);
}

static void a_late_hit_puts_earlier_answers_in_doubt(void **state)
{
    (void)state;
    outcome late = ask(UF_KERNEL_MISMATCH, (uf_rate){1, 1}, "..x");
    assert_int_equal(late.answer, UF_PRESENT);
    assert_true(late.in_doubt);
    assert_false(ask(UF_KERNEL_MISMATCH, (uf_rate){1, 1}, "x").in_doubt);
}

static void a_crash_does_not_clear_another_fault(void **state)
{
    (void)state;
    assert_int_equal(ask(UF_KERNEL_MISMATCH, (uf_rate){3, 3}, "c").answer, UF_UNUSABLE);
    assert_int_equal(ask(UF_CRASH, (uf_rate){3, 3}, "c").answer, UF_PRESENT);
}

static bool has_all_bits(void *context, const int32_t *set)
{
    uint32_t missing = *(const uint32_t *)context;
    for (ptrdiff_t i = 0; i < arrlen(set); i++)
        missing &= ~(1U << set[i]);
    return !missing;
}

static void exactly_the_needed_members_stay(void **state)
{
    (void)state;
    for (int32_t count = 0; count <= 9; count++)
        for (uint32_t needed = 0; needed < 1U << count; needed++) {
            int32_t *set = NULL;
            for (int32_t i = 0; i < count; i++)
                arrput(set, i);
            uf_minimize(&set, has_all_bits, &needed);
            uint32_t kept = 0;
            for (ptrdiff_t i = 0; i < arrlen(set); i++)
                kept |= 1U << set[i];
            assert_int_equal(kept, needed);
            arrfree(set);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_runs_that_make_a_finding_absent_follow_its_rate),
        cmocka_unit_test(a_late_hit_puts_earlier_answers_in_doubt),
        cmocka_unit_test(a_crash_does_not_clear_another_fault),
        cmocka_unit_test(exactly_the_needed_members_stay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
