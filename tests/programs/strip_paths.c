// Copies a trace with every path in it cut down to its last part: strip_paths FROM TO.
#include "core/base/text.h"
#include "core/os/file.h"
#include "core/trace/writer.h"

static uf_catalog without_paths(uf_arena *arena, uf_catalog catalog)
{
    const char **argv = UF_NEW(arena, const char *, catalog.header.argc);
    uf_model *models = UF_NEW(arena, uf_model, catalog.model_count);
    for (uint32_t i = 0; i < catalog.header.argc; i++)
        argv[i] = uf_base_name(catalog.header.argv[i]);
    for (uint32_t i = 0; i < catalog.model_count; i++) {
        models[i] = catalog.models[i];
        models[i].path = uf_base_name(models[i].path);
    }
    catalog.header.argv = argv;
    catalog.models = models;
    catalog.build.library = uf_base_name(catalog.build.library);
    return catalog;
}

static bool copy(uf_trace *trace, const char *path, uf_error *error)
{
    uf_arena arena = {0};
    uf_catalog catalog = without_paths(&arena, *uf_trace_catalog(trace));
    bool ok = uf_trace_copy(trace, &catalog, path, error);
    uf_arena_free(&arena);
    return ok;
}

int main(int argc, char **argv)
{
    uf_error error = {UF_BAD_INPUT, "usage: strip_paths FROM TO"};
    uf_trace *trace = argc == 3 ? uf_trace_open(argv[1], UF_OPEN_VERIFY, &error) : NULL;
    bool ok = trace && (uf_trace_catalog(trace)->integrity != UF_CORRUPT ||
                        uf_fail(&error, UF_BAD_INPUT, "%s", uf_trace_catalog(trace)->damage));
    ok = ok && copy(trace, argv[2], &error);
    uf_trace_close(trace);
    if (!ok)
        uf_print_message(error.message);
    return ok ? UF_OK : (int)error.status;
}
