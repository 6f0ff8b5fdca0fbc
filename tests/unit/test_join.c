// Several signs of one race are one finding.
#include "core/base/containers.h"
#include "replay/verdict/join.h"
#include "tests/support/testing.h"

static void add_varying_tensor(uf_report *report, const char *op)
{
    uf_finding *finding = uf_report_add(report, UF_NONDETERMINISTIC, 2, "%s varies", op);
    arrput(finding->nodes, ((uf_named_node){.index = 7, .op = op, .name = ""}));
}

static uf_report join(uf_report *measured)
{
    uf_report joined = {0};
    uf_join_findings(measured, &(uf_report){0}, &joined);
    uf_report_free(measured);
    return joined;
}

static void varying_tensors_are_effects_of_a_race_between_launches(void **state)
{
    (void)state;
    uf_report measured = {0};
    uf_report_add(&measured, UF_NONDETERMINISTIC, 2, "the outputs change");
    add_varying_tensor(&measured, "SET_ROWS");
    uf_report joined = join(&measured);
    assert_int_equal(arrlen(joined.findings), 1);
    assert_string_equal(joined.findings->message, "the outputs change");
    assert_int_equal(arrlen(joined.findings->evidence), 1);
    assert_string_equal(joined.findings->evidence[0], "observed effect: SET_ROWS varies");
    uf_report_free(&joined);
}

static void without_that_race_each_stands_alone(void **state)
{
    (void)state;
    uf_report measured = {0};
    add_varying_tensor(&measured, "SET_ROWS");
    add_varying_tensor(&measured, "ADD");
    uf_report joined = join(&measured);
    assert_int_equal(arrlen(joined.findings), 2);
    uf_report_free(&joined);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(varying_tensors_are_effects_of_a_race_between_launches),
        cmocka_unit_test(without_that_race_each_stands_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
