#include "core/check/check.h"
#include "cli/cli.h"
#include "core/base/text.h"
#include "core/report/sites.h"

#include <inttypes.h>

static void print_report(cli_call *call, const uf_catalog *catalog, const uf_report *report,
                         bool damaged)
{
    if (call->json) {
        json_t *object =
            json_pack("{sb sI}", "complete", !damaged && catalog->integrity == UF_COMPLETE,
                      "graphs", (json_int_t)catalog->step_count);
        uf_report_verdict_to_json(report, object);
        cli_print_json(object);
        return;
    }
    uf_report_print(report, stdout);
    const char *scope =
        uf_arena_printf(&call->arena, " in %" PRIu64 " graph%s%s", catalog->step_count,
                        uf_plural(catalog->step_count), damaged ? " before the damage" : "");
    uf_report_print_verdict(report, "nothing found", scope, stdout);
}

static int run(cli_call *call, uf_error *error)
{
    uf_trace *trace = uf_trace_open(call->trace, UF_OPEN_VERIFY, error);
    if (!trace)
        return error->status;
    const uf_catalog *catalog = uf_trace_catalog(trace);
    uf_report report = {0};
    uf_error damage = {0};
    if (catalog->step_count == 0)
        uf_error_set(&damage, UF_BAD_INPUT, "%s holds no graph%s%s", call->trace,
                     *catalog->damage ? ": " : "", catalog->damage);
    else if (uf_check(trace, &report, &damage) && catalog->integrity == UF_CORRUPT)
        uf_error_set(&damage, UF_BAD_INPUT, "%s is corrupt, so the rest of it is unchecked: %s",
                     call->trace, catalog->damage);

    uf_report_fold_sites(&report);
    // A fault in the part that can be read is still a fault, but its absence proves nothing.
    int status = (int)uf_report_status(&report);
    if (status == UF_FOUND || damage.status == UF_OK)
        print_report(call, catalog, &report, damage.status != UF_OK);
    if (status == UF_FOUND && damage.status != UF_OK)
        cli_warn("%s", damage.message);
    else if (damage.status != UF_OK)
        *error = damage;
    uf_report_free(&report);
    uf_trace_close(trace);
    return error->status ? (int)error->status : status;
}

static const cli_command command = {
    .name = "check",
    .usage = "TRACE",
    .summary = "Find the fusion, aliasing and ordering faults that show without running anything.",
    .example = "unfuse check bug.uft",
    .has_json = true,
    .gives_verdict = true,
    .run = run,
};

CLI_REGISTER(command, 4)
