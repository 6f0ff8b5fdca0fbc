// The sorting of messages, on logs in the two layouts that layers print.
#include "core/base/containers.h"
#include "core/os/file.h"
#include "replay/verdict/validation.h"
#include "tests/support/testing.h"

#include <string.h>

#define OLD(id, text)                                                                              \
    id "(ERROR / SPEC): msgNum: -1 - Validation Error: [ " id " ] Object 0: handle = 0x1; | "      \
       "MessageID = 0xb0 | " text "\n    Objects: 1\n        [0] 0x1, type: 9, name: NULL\n"
#define NEW(id, text)                                                                              \
    "Validation Error: [ " id " ] | MessageID = 0xe4\n" text "\nObjects: 1\n    [0] VkBuffer\n\n"
#define HAZARD(kernel) "SYNC-HAZARD-READ-AFTER-WRITE", "a hazard in VkPipeline 0x1b[" kernel "]."
#define APPLY(layout, ...) layout(__VA_ARGS__)

static uf_validation_summary conclude(const char *log, const uf_report *exact, uf_report *report)
{
    uf_error error;
    const char *folder = uf_make_temp_dir(&report->arena, &error);
    assert_ok(folder, &error);
    uf_validation validation = {.wanted = true, .path = "layer.json", .version = "1.3.239"};
    validation.log = uf_arena_printf(&report->arena, "%s/log", folder);
    assert_ok(uf_write_file(validation.log, log, strlen(log), &error), &error);
    uf_validation_summary summary = uf_validation_conclude(&validation, exact, report);
    uf_remove_tree(folder);
    return summary;
}

static void assert_counts(uf_validation_summary summary, int errors, int newer, int spurious)
{
    assert_int_equal(summary.errors, errors);
    assert_int_equal(summary.newer, newer);
    assert_int_equal(summary.spurious, spurious);
}

static void core_errors_are_findings_once(void **state)
{
    (void)state;
    uf_report report = {0};
    const char *log = "unfuse graph 4\n" OLD(
        "VUID-a", "too\nlarge. The Vulkan spec states: be small (https://x)") "unfuse graph 5\n" //
        NEW("VUID-a", "too large.") NEW("VUID-b", "bad \x1b[2J name");
    assert_counts(conclude(log, NULL, &report), 3, 0, 0);
    assert_int_equal(arrlenu(report.findings), 2);
    assert_string_equal(report.findings[0].message, "VUID-a: too large.");
    assert_string_equal(report.findings[0].evidence[0], "the specification says: be small");
    assert_int_equal(report.findings[0].graph, 4);
    assert_string_equal(report.findings[1].message, "VUID-b: bad \\x1b[2J name");
    assert_int_equal(report.findings[1].graph, 5);
    uf_report_free(&report);
}

static void shader_rules_count_unless_a_shader_is_too_new(void **state)
{
    (void)state;
#define STRUCTURE OLD("VUID-pNext", "a structure with unknown VkStructureType (1000496000)")
#define STAGE OLD("VUID-VkPipelineShaderStageCreateInfo-x", "the stage is wrong")
    uf_report report = {0};
    assert_counts(conclude(STRUCTURE STAGE, NULL, &report), 1, 1, 0);
    uf_report_free(&report);
    const char *log = STRUCTURE STAGE OLD("UNASSIGNED-x", "Invalid capability operand: 6022");
    assert_counts(conclude(log, NULL, &report), 0, 3, 0);
    assert_int_equal(arrlenu(report.findings), 0);
    assert_int_equal(arrlenu(report.notes), 1);
    uf_report_free(&report);
}

static void a_hazard_needs_proof_in_the_exact_bytes(void **state)
{
    (void)state;
    const char *log = APPLY(OLD, HAZARD("matmul")) APPLY(NEW, HAZARD("scale"));
    uf_report report = {0};
    assert_counts(conclude(log, &report, &report), 0, 0, 2);
    uf_report_add(&report, UF_MISSING_BARRIER, 0, "no barrier")->kernel = "scale";
    assert_counts(conclude(log, &report, &report), 1, 0, 1);
    assert_int_equal(arrlenu(report.findings), 1);
    assert_non_null(strstr(report.findings[0].evidence[0], "READ-AFTER-WRITE in kernel scale"));
    uf_report_free(&report);
}

static void a_silent_layer_did_not_load(void **state)
{
    (void)state;
    uf_report report = {0};
    assert_false(conclude("unfuse graph 0\n", NULL, &report).enabled);
    assert_non_null(strstr(report.notes[0], "did not load"));
    uf_report_free(&report);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(core_errors_are_findings_once),
        cmocka_unit_test(shader_rules_count_unless_a_shader_is_too_new),
        cmocka_unit_test(a_hazard_needs_proof_in_the_exact_bytes),
        cmocka_unit_test(a_silent_layer_did_not_load),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
