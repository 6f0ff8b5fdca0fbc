// Attribution, the static checks and the report on memory.
#include "core/attribution/summary.h"
#include "core/check/check.h"
#include "core/memory/buffers.h"
#include "core/report/output.h"
#include "tests/fuzz/fuzz.h"

static void judge(uf_trace *trace)
{
    uf_error error;
    uf_summary summary = {0};
    uf_report report = {0};
    if (uf_summarise(trace, &summary, &error))
        uf_check(trace, &report, &error);
    uf_buffer_reports buffers = {0};
    uf_report_buffers(trace, (uf_buffer_query){0}, &buffers, &error);
    uf_buffer_reports_free(&buffers);
    json_t *object = json_object();
    uf_report_to_json(&report, object);
    json_decref(object);
    uf_report_free(&report);
    uf_summary_free(&summary);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uf_error error;
    uf_trace *trace = uf_trace_open(fuzz_trace_file(data, size, false), UF_OPEN_VERIFY, &error);
    if (trace)
        judge(trace);
    uf_trace_close(trace);
    return 0;
}
