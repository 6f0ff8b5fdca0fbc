#include "cli/cli.h"
#include "core/attribution/summary.h"
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/memory/describe.h"

#include <inttypes.h>
#include <string.h>

static const char *const data_modes[] = {"refs", "all", "none"};
static const char *const integrities[] = {"complete", "cut", "corrupt"};

static json_t *json_count(uint64_t count)
{
    return json_integer((json_int_t)count);
}

static json_t *json_tallies(const uf_tally *tallies)
{
    json_t *array = json_array();
    for (size_t i = 0; i < arrlenu(tallies); i++) {
        const uf_tally *t = &tallies[i];
        json_t *first = json_pack("{so si}", "graph", json_count(t->graph), "node", t->node);
        json_t *entry =
            json_pack("{so so ss so}", "ops", uf_json_texts(t->ops, (size_t)t->op_count), "count",
                      json_count(t->count), "name", t->name, "first", first);
        if (t->source)
            json_object_update_new(
                first,
                json_pack("{so so so so so}", "output", uf_json_text(t->output), "source",
                          uf_json_text(t->source), "buffer", json_count(t->bytes.buffer), "offset",
                          json_count(t->bytes.offset), "size", json_count(t->bytes.size)));
        else if (t->reason)
            json_object_update_new(entry, json_pack("{so ss}", "reason", uf_json_text(t->reason),
                                                    "obstacle", t->obstacle));
        else
            json_object_set_new(entry, "kernels", uf_json_texts(t->kernels, arrlenu(t->kernels)));
        json_array_append_new(array, entry);
    }
    return array;
}

static void add_declarations(json_t *object, const uf_catalog *c)
{
    json_t *devices = json_array(), *backends = json_array();
    json_t *buffers = json_array(), *models = json_array();
    for (const uf_device *d = c->devices; d && d < c->devices + c->device_count; d++)
        json_array_append_new(devices, json_pack("{so so}", "name", uf_json_text(d->name), "driver",
                                                 uf_json_text(d->driver)));
    for (const uf_backend *b = c->backends; b && b < c->backends + c->backend_count; b++)
        json_array_append_new(
            backends, json_pack("{so sb}", "name", uf_json_text(b->name), "observed", b->observed));
    for (const uf_buffer *b = c->buffers; b && b < c->buffers + c->buffer_count; b++)
        json_array_append_new(buffers, json_pack("{so so ss so}", "id", json_count(b->id), "type",
                                                 uf_json_text(b->type), "use", uf_buffer_use(b),
                                                 "size", json_count(b->size)));
    for (uint32_t i = 0; i < c->model_count; i++)
        json_array_append_new(models, uf_json_text(c->models[i].path));
    json_object_update_new(object, json_pack("{so so so so}", "devices", devices, "backends",
                                             backends, "buffers", buffers, "models", models));
}

static json_t *to_json(const uf_catalog *c, const uf_summary *s)
{
    const struct {
        const char *name;
        uint64_t value;
    } counts[] = {
        {"graphs", s->graphs},
        {"unfinished_graphs", s->unfinished},
        {"nodes", s->nodes},
        {"unobserved_nodes", s->unobserved},
        {"nodes_without_command", s->without_command},
        {"commands", s->commands},
        {"dispatches", s->dispatches},
        {"repeated_dispatches", s->repeated},
        {"unattributed", s->unattributed},
        {"elided_copies", s->elided_copies},
    };
    const struct {
        const char *name;
        json_t *value;
    } fields[] = {
        {"fusions", json_tallies(s->fusions)},
        {"blocked", json_tallies(s->blocked)},
        {"missed", json_tallies(s->missed)},
        {"integrity", json_string(integrities[c->integrity])},
        {"damage", uf_json_text(c->damage)},
        {"command", uf_json_texts(c->header.argv, c->header.argc)},
        {"switches", uf_json_texts(c->header.switches, c->header.switch_count)},
        {"data", json_string(data_modes[c->header.data])},
        {"parent", uf_json_text(c->header.parent)},
        {"build",
         json_pack("{so so so}", "name", uf_json_text(c->build.name), "version",
                   uf_json_text(c->build.version), "commit", uf_json_text(c->build.commit))},
        {"notes", uf_json_texts(c->remarks, c->remark_count)},
    };
    json_t *object = json_pack("{sb}", "complete", c->integrity == UF_COMPLETE);
    for (size_t i = 0; i < UF_COUNT(counts); i++)
        json_object_set_new(object, counts[i].name, json_count(counts[i].value));
    for (size_t i = 0; i < UF_COUNT(fields); i++)
        json_object_set_new(object, fields[i].name, fields[i].value);
    add_declarations(object, c);
    return object;
}

static void print_words(uf_arena *arena, const char *label, const char *const *words,
                        uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        printf("%-*s %s%s", i ? 0 : 9, i ? "" : label,
               uf_text_clean(arena, uf_text_shell(arena, words[i])), i + 1 < count ? "" : "\n");
}

static void print_origin(uf_arena *arena, const uf_catalog *c)
{
    printf("trace     %s: %s, written by %s with --data %s%s\n", uf_text_clean(arena, c->path),
           integrities[c->integrity], c->header.writer, data_modes[c->header.data],
           c->header.shaders ? "" : " --no-shaders");
    if (*c->damage)
        printf("          %s\n", c->damage);
    if (*c->header.parent)
        printf("parent    %s\n", c->header.parent);
    print_words(arena, "command", c->header.argv, c->header.argc);
    print_words(arena, "switches", c->header.switches, c->header.switch_count);
    printf("build     %s %s%s%s\n", c->build.name, c->build.version,
           *c->build.commit ? ", commit " : "", c->build.commit);
    for (uint32_t i = 0; i < c->device_count; i++)
        printf("device    %s; %s\n", c->devices[i].name, c->devices[i].driver);
    for (uint32_t i = 0; i < c->backend_count; i++) {
        uint32_t same = 0;
        while (strcmp(c->backends[same].name, c->backends[i].name) != 0)
            same++;
        if (same == i)
            printf("backend   %s%s\n", c->backends[i].name,
                   c->backends[i].observed ? "" : " (unfuse cannot see which nodes it fuses)");
    }
    for (uint32_t i = 0; i < c->model_count; i++)
        printf("model     %s, %s\n", uf_text_clean(arena, c->models[i].path),
               uf_text_size(arena, c->models[i].size));
}

// A long run replaces its buffers often, so those of one type and use share a line.
static void print_buffers(uf_arena *arena, const uf_catalog *c)
{
    struct kind {
        char *key;
        const uf_buffer *first;
        uint64_t count, size;
    } *kinds = NULL;
    for (uint32_t i = 0; i < c->buffer_count; i++) {
        const uf_buffer *buffer = &c->buffers[i];
        char *key = uf_arena_printf(arena, "%s %s", uf_buffer_use(buffer), buffer->type);
        if (shgeti(kinds, key) < 0)
            shputs(kinds, ((struct kind){key, buffer, 0, 0}));
        struct kind *kind = shgetp(kinds, key);
        kind->count++;
        kind->size += buffer->size;
    }
    if (kinds)
        puts("\nbuffers");
    for (size_t i = 0; i < shlenu(kinds); i++) {
        const uf_buffer *first = kinds[i].first;
        printf("  %10s  %-8s %s", uf_text_size(arena, kinds[i].size), uf_buffer_use(first),
               first->scratch ? "the backend's own" : first->type);
        printf(kinds[i].count > 1 ? ", in %" PRIu64 " buffers\n" : "\n", kinds[i].count);
    }
    shfree(kinds);
}

static void print_part(uint64_t count, const char *what)
{
    if (count)
        printf(", %" PRIu64 " %s", count, what);
}

static void print_totals(const uf_summary *s)
{
    printf("\ngraphs    %" PRIu64, s->graphs);
    if (s->first_graph)
        printf(", numbered %" PRIu64 " to %" PRIu64, s->first_graph, s->last_graph);
    print_part(s->unfinished, "unfinished (the program or the trace ended during it)");
    printf("\nnodes     %" PRIu64, s->nodes);
    print_part(s->unobserved, "on backends whose commands are not recorded");
    print_part(s->without_command, "WITHOUT A COMMAND");
    printf("\ncommands  %" PRIu64, s->commands);
    print_part(s->dispatches, s->dispatches == 1 ? "dispatch" : "dispatches");
    print_part(s->barriers, s->barriers == 1 ? "barrier" : "barriers");
    print_part(s->transfers, s->transfers == 1 ? "transfer" : "transfers");
    print_part(s->repeated, "COMPUTING A NODE AGAIN");
    printf("; %" PRIu64 " not matched to a node", s->unattributed);
    if (s->unattributed)
        printf(", the first in graph %" PRIu64, s->first_unattributed_graph);
    putchar('\n');
}

static void print_text(uf_arena *arena, const uf_catalog *c, const uf_summary *s)
{
    print_origin(arena, c);
    print_buffers(arena, c);
    print_totals(s);
    if (s->dispatches) {
        uf_print_fusions(s, stdout);
        printf("\nelided copies (a CPY done by the kernel that computes its source): %" PRIu64 "\n",
               s->elided_copies);
    } else {
        puts("\nThe trace holds no dispatch, so what was fused is unknown.");
    }
    for (uint32_t i = 0; i < c->remark_count; i++)
        printf("%snote: %s\n", i ? "" : "\n", c->remarks[i]);
}

static int run(cli_call *call, uf_error *error)
{
    uf_trace *trace = uf_trace_open(call->trace, UF_OPEN_VERIFY, error);
    if (!trace)
        return error->status;
    uf_summary summary = {0};
    if (uf_summarise(trace, &summary, error)) {
        if (call->json)
            cli_print_json(to_json(uf_trace_catalog(trace), &summary));
        else
            print_text(&call->arena, uf_trace_catalog(trace), &summary);
    }
    uf_summary_free(&summary);
    uf_trace_close(trace);
    return error->status;
}

static const cli_command command = {
    .name = "info",
    .usage = "TRACE",
    .summary = "Show the build, device and buffers, what was fused, and why the rest was not",
    .example = "unfuse info run.uft",
    .has_json = true,
    .run = run,
};
CLI_REGISTER(command, 2)
