// Copies a trace as a processor with wide vectors would have made it, with the host's weights in
// buffers of the type CPU_REPACK: repacked FROM TO.
#include "core/base/text.h"
#include "core/trace/writer.h"

static bool copy(uf_trace *trace, const char *path, uf_error *error)
{
    uf_arena arena = {0};
    uf_catalog catalog = *uf_trace_catalog(trace);
    uf_buffer *buffers =
        uf_arena_copy(&arena, catalog.buffers, catalog.buffer_count * sizeof *buffers);
    for (uint32_t i = 0; i < catalog.buffer_count; i++)
        if (buffers[i].host && buffers[i].usage == UF_USAGE_WEIGHTS)
            buffers[i].type = "CPU_REPACK";
    catalog.buffers = buffers;
    bool ok = uf_trace_copy(trace, &catalog, path, error);
    uf_arena_free(&arena);
    return ok;
}

int main(int argc, char **argv)
{
    uf_error error = {UF_BAD_INPUT, "usage: repacked FROM TO"};
    uf_trace *trace = argc == 3 ? uf_trace_open(argv[1], UF_OPEN_VERIFY, &error) : NULL;
    bool ok = trace && copy(trace, argv[2], &error);
    uf_trace_close(trace);
    if (!ok)
        uf_print_message(error.message);
    return ok ? UF_OK : (int)error.status;
}
