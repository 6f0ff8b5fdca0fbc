// Copies a trace as a stranger might send it: NAME in every name, and PATH wherever a library or a
// program is named.
#include "core/trace/writer.h"

#include <stdio.h>

static uf_arena arena;
static const char *name, *path;

#define COPY(items, count) uf_arena_copy(&arena, items, (count) * sizeof *(items))

static void disguise_header(uf_header *header)
{
    static const char *const variables[] = {"LD_PRELOAD", "LD_AUDIT", "GGML_BACKEND_PATH",
                                            "GGML_VK_DISABLE_F16=1\nLD_PRELOAD"};
    const char **switches = UF_NEW(&arena, const char *, UF_COUNT(variables));
    for (size_t i = 0; i < UF_COUNT(variables); i++)
        switches[i] = uf_arena_printf(&arena, "%s=%s", variables[i], path);
    header->switches = switches;
    header->switch_count = UF_COUNT(variables);
    const char *argv[] = {path, name};
    header->argv = COPY(argv, UF_COUNT(argv));
    header->argc = UF_COUNT(argv);
    header->writer = header->parent = name;
}

static void disguise_catalog(uf_catalog *catalog)
{
    disguise_header(&catalog->header);
    catalog->build = (uf_build){catalog->build.name, name, name, path};
    catalog->remarks = &name;
    catalog->remark_count = 1;
    uf_device *devices = COPY(catalog->devices, catalog->device_count);
    for (uint32_t i = 0; i < catalog->device_count; i++)
        devices[i].name = devices[i].driver = name;
    catalog->devices = devices;
    uf_backend *backends = COPY(catalog->backends, catalog->backend_count);
    for (uint32_t i = 0; i < catalog->backend_count; i++)
        backends[i].description = name;
    catalog->backends = backends;
    uf_pipeline *pipelines = COPY(catalog->pipelines, catalog->pipeline_count);
    for (uint32_t i = 0; i < catalog->pipeline_count; i++)
        pipelines[i].name = uf_arena_printf(&arena, "%s%s", pipelines[i].name, name);
    catalog->pipelines = pipelines;
}

static bool disguise_step(uf_writer *writer, uf_trace *trace, uint64_t index, uf_error *error)
{
    uf_step step = {0};
    if (!uf_trace_step(trace, index, &step, error))
        return false;
    uf_graph *graph = uf_graph_copy(&step.arena, step.graph);
    for (int32_t i = 0; i < graph->tensor_count; i++)
        graph->tensors[i].name = name;
    step.graph = graph;
    for (int32_t i = 0; i < step.event_count; i++)
        if (*step.events[i].name && step.events[i].data.kind != UF_BYTES_MODEL)
            step.events[i].name = name;
    bool ok = uf_write_step(writer, &step, trace, error);
    uf_step_free(&step);
    return ok;
}

int main(int argc, char **argv)
{
    uf_error error = {UF_BAD_INPUT, "usage: disguise TRACE COPY NAME PATH"};
    uf_trace *trace = argc == 5 ? uf_trace_open(argv[1], UF_OPEN_VERIFY, &error) : NULL;
    bool ok = trace;
    if (ok) {
        name = argv[3];
        path = argv[4];
        uf_catalog catalog = *uf_trace_catalog(trace);
        disguise_catalog(&catalog);
        uf_writer *writer = uf_writer_open(argv[2], &catalog.header, &error);
        ok = writer && uf_write_catalog(writer, &catalog, trace, &error);
        for (uint64_t i = 0; ok && i < catalog.step_count; i++)
            ok = disguise_step(writer, trace, i, &error);
        ok = ok && uf_writer_finish(writer, &error);
        uf_writer_close(writer);
    }
    uf_trace_close(trace);
    uf_arena_free(&arena);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    return ok ? UF_OK : (int)error.status;
}
