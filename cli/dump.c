#include "cli/dump.h"

#include "cli/cli.h"

#include <inttypes.h>

typedef struct values {
    cli_number graph;
    bool bindings;
} values;

const char *const cli_command_kinds[] = {"dispatch", "copy", "fill", "barrier", "other"};

const char *cli_kernel_name(cli_dumper *d, const uf_command *command)
{
    const uf_pipeline *pipeline = uf_find_pipeline(d->catalog, command->pipeline);
    return pipeline && *pipeline->name
               ? pipeline->name
               : uf_arena_printf(&d->arena, "pipeline %" PRIu32, command->pipeline);
}

const char *cli_backend_name(const cli_dumper *d, uint32_t id)
{
    const uf_backend *backend = uf_find_backend(d->catalog, id);
    return backend ? backend->name : "";
}

// JSON is written a graph at a time, because a whole trace may not fit in memory.
static bool dump_steps(cli_dumper *d, uf_trace *trace, uint64_t first, uint64_t end, bool json,
                       uf_error *error)
{
    bool ok = true;
    if (json)
        fputs("{\"graphs\": [\n", stdout);
    for (uint64_t i = first; i < end && !ferror(stdout); i++) {
        ok = uf_trace_step(trace, i, &d->step, error);
        if (!ok)
            break;
        d->attribution = uf_attribute(&d->arena, d->catalog, &d->step);
        d->missed = uf_find_missed(&d->arena, d->catalog, &d->step, d->attribution);
        if (i > first)
            fputs(json ? ",\n" : "\n", stdout);
        if (json) {
            json_t *object = cli_dump_json(d);
            json_dumpf(object, stdout, 0);
            json_decref(object);
        } else {
            cli_dump_text(d);
        }
        uf_arena_free(&d->arena);
    }
    if (json)
        fputs("\n]}\n", stdout);
    return ok;
}

static int run(cli_call *call, uf_error *error)
{
    const values *v = call->values;
    uf_trace *trace = uf_trace_open(call->trace, UF_OPEN_VERIFY, error);
    if (!trace)
        return error->status;
    cli_dumper d = {.catalog = uf_trace_catalog(trace), .bindings = v->bindings};
    uint64_t first = 0;
    if (*d.catalog->damage)
        cli_warn("%s", d.catalog->damage);
    if (!v->graph.given || uf_trace_find(trace, v->graph.value, &first, error))
        dump_steps(&d, trace, first, v->graph.given ? first + 1 : d.catalog->step_count, call->json,
                   error);
    uf_step_free(&d.step);
    uf_trace_close(trace);
    return error->status;
}

static const cli_option options[] = {
    {"--graph", 0, CLI_NUMBER, offsetof(values, graph), "N", "only this graph"},
    {"--bindings", 0, CLI_FLAG, offsetof(values, bindings), NULL, "each dispatch's bindings too"},
    {0},
};

static const cli_command command = {
    .name = "dump",
    .usage = "TRACE",
    .summary = "List the nodes of each graph beside the commands that computed them",
    .example = "unfuse dump run.uft --graph 1",
    .options = options,
    .values_size = sizeof(values),
    .has_json = true,
    .run = run,
};
CLI_REGISTER(command, 3)
