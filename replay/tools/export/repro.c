// The case in a reproducer: its settings, buffers and tensors.
#include "replay/tools/export/repro.h"
#include "core/attribution/attribution.h"
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/check/check.h"
#include "core/os/file.h"
#include "replay/protocol/switches.h"
#include "replay/tools/export/c_text.h"
#include "replay/tools/export/export.h"
#include "replay/tools/reduce/reduce.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// repro.c.in, with the case's place marked.
static const char template_text[] = {
#include "repro.inc"
    0};
static const char mark[] = "@CASE@\n";

enum { ROUNDS = 10, RACE_ROUNDS = 1000 };
// ggml's CPU backend rounds activations to the precision of quantised weights.
#define QUANTISED_LIMIT 5e-3
#define LEAST_LIMIT 1e-6

bool uf_is_reduced(const uf_catalog *catalog)
{
    return catalog->step_count && catalog->step_count <= UF_MOST_GRAPHS &&
           uf_starts_with(catalog->header.parent, UF_REDUCED_FROM);
}

const char *uf_repro_place(const uf_repro *e, int32_t node)
{
    const uf_backend *backend = e->program.roles[node].backend;
    if (backend || !e->scheduled)
        return backend && backend->host ? "CPU" : "GPU";
    // The run stopped before this node, so only memory of its own can tell.
    const uf_tensor *tensor = &e->graph->tensors[node];
    const uf_buffer *buffer = uf_find_buffer(e->catalog, tensor->buffer);
    return !buffer || tensor->root != UF_NO_TENSOR ? "ANYWHERE" : buffer->host ? "CPU" : "GPU";
}

static bool is_proven(const uf_repro *e, uf_kind kind)
{
    for (size_t i = 0; i < arrlenu(e->proven.findings); i++)
        if (e->proven.findings[i].kind == kind)
            return true;
    return false;
}

static bool wants_scheduler(const uf_repro *e)
{
    const uf_step *step = e->program.steps;
    if (e->program.step_count == 1 && uf_is_scheduled(step) && uf_stopped_between_splits(step))
        return true;
    const char *parent = e->catalog->header.parent;
    size_t length = strlen(parent), ending = strlen(UF_VIA_SCHEDULER);
    return length >= ending && strcmp(parent + length - ending, UF_VIA_SCHEDULER) == 0;
}

static void name_tensors(uf_repro *e)
{
    e->ids = UF_NEW(&e->arena, const char *, e->graph->tensor_count);
    for (int32_t i = 0; i < e->graph->tensor_count; i++) {
        const uf_tensor *tensor = &e->graph->tensors[i];
        const char *word =
            uf_c_word(&e->arena, *tensor->name ? tensor->name : tensor->op_name, false);
        e->ids[i] = uf_arena_printf(&e->arena, "t%" PRId32 "_%s", i, word);
    }
}

static void write_header_comment(uf_repro *e, const uf_finding *finding)
{
    const uf_catalog *c = e->catalog;
    uf_arena *arena = &e->arena;
    fputs("/*\n", e->out);
    if (finding)
        uf_c_comment(e->out, uf_arena_printf(arena, "%s: %s", uf_kind_name(finding->kind),
                                             finding->message));
    uf_c_comment(e->out,
                 uf_arena_printf(arena, "Written by unfuse " UF_VERSION "; %s.", c->header.parent));
    uf_c_comment(
        e->out, uf_arena_printf(arena, "Recorded with %s %s (%s) on %s.", c->build.name,
                                c->build.version, c->build.commit,
                                c->device_count ? c->devices[0].name : "no Vulkan or CUDA device"));
    fputs(
        " *\n"
        " *     cc repro.c -I$GGML/include -L$GGML/lib -Wl,-rpath,$GGML/lib -lggml -lggml-base "
        "-lm\n"
        " *     ./a.out [DEVICE]\n"
        " *\n"
        " * Or with the folder of an application, whose backends are modules:\n"
        " *\n"
        " *     cc repro.c -I$GGML/include -DMODULES=\\\"$DIR\\\" $DIR/libggml.* "
        "$DIR/libggml-base.so -Wl,-rpath,$DIR -lm\n"
        " *\n"
        " * Without a libggml, as in Ollama, link libggml-base and the modules for the CPU and "
        "the\n"
        " * GPU, and name the GPU's: -DBACKEND=ggml_backend_cuda_reg\n"
        " *\n"
        " * Exits 1 if the result differs from the CPU's or ggml crashes, 0 if it agrees, and 125\n"
        " * if it cannot run here.\n"
        " */\n",
        e->out);
}

static double limit_of(const uf_graph *graph)
{
    double limit = 0;
    for (int32_t i = 0; i < graph->node_count; i++) {
        const uf_tensor *node = &graph->tensors[i], *weights = uf_source(graph, node, 0);
        double own = uf_op_describe(node->op)->limit;
        bool product = node->op == UF_OP_MUL_MAT || node->op == UF_OP_MUL_MAT_ID;
        if (node->type.block > 1 || (product && weights && weights->type.block > 1))
            own = QUANTISED_LIMIT;
        limit = uf_does_work(node) ? fmax(limit, own) : limit;
    }
    return fmax(limit, LEAST_LIMIT);
}

static void write_settings(uf_repro *e)
{
    const char *device = "CPU";
    for (int32_t i = e->graph->node_count - 1; i >= 0; i--) {
        const uf_backend *backend = e->program.roles[i].backend;
        device = backend && !backend->host ? backend->name : device;
    }
    for (uint32_t i = 0; i < e->catalog->buffer_count && strcmp(device, "CPU") == 0; i++)
        if (!e->catalog->buffers[i].host && *e->catalog->buffers[i].device_name)
            device = e->catalog->buffers[i].device_name;
    for (uint32_t i = 0;
         i < e->catalog->backend_count && e->scheduled && strcmp(device, "CPU") == 0; i++)
        if (!e->catalog->backends[i].host)
            device = e->catalog->backends[i].name;
    fputs("/* ---- The case ---- */\n\n#define DEVICE ", e->out);
    uf_c_string(e->out, device);
    fprintf(e->out,
            "\n#define MODE %s\n#define LIMIT %g\n#ifndef ROUNDS\n#define ROUNDS %d\n#endif\n\n",
            e->scheduled ? "SCHEDULED" : "RECORDED", limit_of(e->graph),
            is_proven(e, UF_HOST_RACE) || is_proven(e, UF_MISSING_BARRIER) ? RACE_ROUNDS : ROUNDS);
}

static void write_switch(uf_repro *e, const char *setting, const char *value)
{
    fprintf(e->out, "    setenv(\"%.*s\", ", (int)strcspn(setting, "="), setting);
    uf_c_string(e->out, value);
    fputs(", 0);\n", e->out);
}

static void write_switches(uf_repro *e)
{
    const uf_header *header = &e->catalog->header;
    // ggml ignores a software device unless it is asked for.
    bool software =
        e->catalog->device_count && uf_starts_with(e->catalog->devices[0].name, "llvmpipe");
    if (software || header->switch_count)
        fputs("/* ISO C cannot set a variable, but every C library can. */\n"
              "#ifdef _WIN32\n"
              "#define setenv(name, value, replace) (getenv(name) ? 0 : _putenv_s(name, value))\n"
              "#else\n"
              "int setenv(const char *name, const char *value, int replace);\n"
              "#endif\n\n",
              e->out);
    fputs("static void set_switches(void)\n{\n", e->out);
    if (software)
        write_switch(e, "GGML_VK_VISIBLE_DEVICES", "0");
    for (uint32_t i = 0; i < header->switch_count; i++) {
        const char *value = uf_switch_admitted_value(header->switches[i]);
        if (value)
            write_switch(e, header->switches[i], value);
    }
    fputs("}\n\n", e->out);
}

static void write_buffers(uf_repro *e)
{
    static const char *const usages[] = {"ANY", "WEIGHTS", "COMPUTE"};
    fputs("static const struct buffer buffers[] = {\n    [0] = {.size = 0},\n", e->out);
    for (uint32_t i = 0; i < e->catalog->buffer_count; i++) {
        const uf_buffer *buffer = &e->catalog->buffers[i];
        const char *on_host = strstr(buffer->type, "_Host") ? "PINNED" : "CPU";
        if (!buffer->scratch)
            fprintf(e->out,
                    "    [%" PRIu32 "] = {%s, %" PRIu64 ", GGML_BACKEND_BUFFER_USAGE_%s},\n", i + 1,
                    buffer->host ? on_host : "GPU", buffer->size, usages[buffer->usage]);
    }
    fputs("};\n\n", e->out);
}

static void write_op(uf_repro *e, const uf_tensor *t)
{
    const char *family = uf_c_word(&e->arena, t->family, true);
    const char *name = uf_c_word(&e->arena, t->op_name, true);
    int count = UF_MAX_PARAMS;
    while (count > (*family != '\0') && t->params[count - 1] == 0)
        count--;
    fprintf(e->out, ", .op = \"%s\"", *family ? family : name);
    for (int i = 0; i < count; i++) {
        fputs(i ? ", " : ", .params = {", e->out);
        if (i == 0 && *family)
            fprintf(e->out, "GGML_%s_OP_%s", family, name);
        else
            fprintf(e->out, "%" PRId32, t->params[i]);
    }
    fputs(count ? "}" : "", e->out);

    count = UF_MAX_SOURCES;
    while (count && t->src[count - 1] == UF_NO_TENSOR)
        count--;
    for (int slot = 0; slot < count; slot++)
        fprintf(e->out, "%s%s", slot ? ", " : ", .src = {",
                t->src[slot] == UF_NO_TENSOR ? "NONE" : e->ids[t->src[slot]]);
    fputs(count ? "},\n" : ",\n", e->out);
}

static void write_tensor(uf_repro *e, int32_t index)
{
    const uf_tensor *t = &e->graph->tensors[index];
    const uf_buffer *buffer = uf_find_buffer(e->catalog, t->buffer);
    const uf_tensor_role *role = &e->program.roles[index];
    bool node = index < e->graph->node_count, copy = role->copy_of != UF_NO_TENSOR;
    fprintf(e->out, "    [%s] = {\n        ", e->ids[index]);
    uf_c_string(e->out, t->name);
    write_op(e, t);
    fprintf(e->out,
            "        .type = GGML_TYPE_%s, .ne = {%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64
            "}, .nb = {%" PRIu64 ", %" PRIu64 ", %" PRIu64 ", %" PRIu64 "},\n"
            "        .buffer = %td, .offset = %" PRIu64,
            uf_c_word(&e->arena, t->type.name, true), t->ne[0], t->ne[1], t->ne[2], t->ne[3],
            t->nb[0], t->nb[1], t->nb[2], t->nb[3], buffer ? buffer - e->catalog->buffers + 1 : 0,
            t->offset);
    if (t->root != UF_NO_TENSOR)
        fprintf(e->out, ", .view_of = %s", e->ids[t->root]);
    if (copy)
        fprintf(e->out, ", .copy_of = %s", e->ids[role->copy_of]);
    if (node)
        fprintf(e->out, ", .uses = %" PRId32 ", .runs_on = %s", t->uses, uf_repro_place(e, index));
    if (t->flags & (UF_FLAG_INPUT | UF_FLAG_OUTPUT))
        fprintf(e->out, ",\n        .flags = GGML_TENSOR_FLAG_%s",
                !(t->flags & UF_FLAG_OUTPUT) ? "INPUT"
                : t->flags & UF_FLAG_INPUT   ? "INPUT | GGML_TENSOR_FLAG_OUTPUT"
                                             : "OUTPUT");
    if (role->is_result || (copy && !role->is_read && !e->scheduled))
        fputs(", .compare = true", e->out);
    fputs("},\n", e->out);
}

static void write_tensors(uf_repro *e)
{
    const uf_graph *graph = e->graph;
    fputs("/* First the nodes, in the order in which they ran. The others are given: where one has "
          "an\n"
          " * op, it was computed earlier, and ggml treats it differently from a leaf. */\n"
          "enum {\n    NONE,\n",
          e->out);
    for (int32_t i = 0; i < graph->tensor_count; i++)
        fprintf(e->out, "    %s,\n", e->ids[i]);
    fprintf(e->out, "    END,\n    NODES = %" PRId32 "\n};\n\n", graph->node_count);
    fputs("static const struct tensor tensors[END] = {\n", e->out);
    for (int32_t i = 0; i < graph->tensor_count; i++)
        write_tensor(e, i);
    fputs("};\n\nstatic const int program_order[] = {\n", e->out);
    for (int32_t i = 0; i < graph->node_count; i++)
        fprintf(e->out, "    %s,\n", e->ids[graph->program_order[i]]);
    fputs("    NONE,\n};\n\n", e->out);
}

static bool write_program(FILE *out, void *context, uf_error *error)
{
    uf_repro *e = context;
    const uf_finding *finding = e->finding;
    e->out = out;
    const char *place = strstr(template_text, mark);
    e->graph = &e->program.graph;
    e->scheduled = wants_scheduler(e);
    name_tensors(e);
    write_header_comment(e, finding ? finding : e->proven.findings);
    fwrite(template_text, 1, (size_t)(place - template_text), e->out);
    write_settings(e);
    write_switches(e);
    write_buffers(e);
    write_tensors(e);
    uf_repro_write_steps(e);
    fputs(place + strlen(mark), e->out);
    return uf_repro_write_data(e, error);
}

bool uf_export_repro(const char *trace, const uf_finding *finding, const char *output,
                     uf_error *error)
{
    uf_repro e = {.trace = uf_trace_open(trace, UF_OPEN_VERIFY, error), .finding = finding};
    if (!e.trace)
        return false;
    e.catalog = uf_trace_catalog(e.trace);
    bool ok = uf_program_read(e.trace, &e.program, error) && uf_check(e.trace, &e.proven, error) &&
              uf_print_file(output, write_program, &e, error);
    uf_report_free(&e.proven);
    uf_program_free(&e.program);
    uf_trace_close(e.trace);
    uf_arena_free(&e.arena);
    return ok;
}
