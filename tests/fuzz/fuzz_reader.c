// The reader, with the index and without, and the writer on what the reader gives.
#include "core/trace/writer.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

static void read_steps(uf_trace *trace, uf_writer *writer)
{
    uf_error error;
    uf_step step = {0};
    for (uint64_t i = 0, found; i < uf_trace_catalog(trace)->step_count; i++) {
        if (!uf_trace_step(trace, i, &step, &error))
            break;
        if (!uf_trace_find(trace, step.number, &found, &error) || found != i)
            abort();
        if (writer)
            uf_write_step(writer, &step, trace, &error);
    }
    uf_step_free(&step);
}

static void copy(uf_trace *trace)
{
    const uf_catalog *catalog = uf_trace_catalog(trace);
    uf_error error;
    uf_writer *writer = uf_writer_open("/dev/null", &catalog->header, &error);
    if (writer)
        uf_write_catalog(writer, catalog, trace, &error);
    read_steps(trace, writer);
    if (writer)
        uf_writer_finish(writer, &error);
    uf_writer_close(writer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = fuzz_trace_file(data, size, true);
    uf_error error;
    uf_trace *trace = uf_trace_open(path, UF_OPEN_VERIFY, &error);
    if (trace)
        read_steps(trace, NULL);
    uf_trace_close(trace);
    trace = uf_trace_open(path, UF_OPEN_QUICK, &error);
    if (trace)
        copy(trace);
    uf_trace_close(trace);
    return 0;
}
