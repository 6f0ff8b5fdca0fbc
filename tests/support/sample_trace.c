#include "tests/support/sample_trace.h"

#include "core/base/hash.h"
#include "tests/support/testing.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void show_words(FILE *out, const char *title, const char *const *words, uint32_t count)
{
    fprintf(out, " %s", title);
    for (uint32_t i = 0; i < count; i++)
        fprintf(out, " '%s'", words[i]);
}

static void show_range(FILE *out, uf_range range)
{
    fprintf(out, " %u:%" PRIu64 "+%" PRIu64, range.buffer, range.offset, range.size);
}

static void show_type(FILE *out, uf_type type)
{
    fprintf(out, " '%s'/%u/%u%s", type.name, type.block, type.size,
            type.id == UF_TYPE_UNKNOWN ? "?" : "");
}

static void show_device(FILE *out, const uf_device *d)
{
    fprintf(out, "device %u '%s' '%s' api %u ids %u %u subgroup %u align %" PRIu64 " max %" PRIu64,
            d->id, d->name, d->driver, d->api_version, d->vendor_id, d->device_id, d->subgroup_size,
            d->offset_alignment, d->max_binding_size);
    show_words(out, "extensions", d->extensions, d->extension_count);
    for (uint32_t i = 0; i < d->feature_count; i++) {
        fprintf(out, " features %u:", d->features[i].structure_type);
        for (uint32_t v = 0; v < d->features[i].count; v++)
            fprintf(out, " %u", d->features[i].values[v]);
    }
    fputc('\n', out);
}

static void show_pipeline(FILE *out, const uf_pipeline *p)
{
    fprintf(out,
            "pipeline %u on %u '%s' '%s' code %" PRIx64 "/%" PRIu64 " r %x w %x subgroup %u %d %d",
            p->id, p->device, p->name, p->entry, p->code_hash, p->code.size, p->readable,
            p->writable, p->subgroup_size, p->full_subgroups, p->uses_addresses);
    for (uint32_t i = 0; i < p->constant_count; i++)
        fprintf(out, " %u=%u", p->constants[i].id, p->constants[i].value);
    fputc('\n', out);
}

static void show_catalog(FILE *out, const uf_catalog *c)
{
    const uf_header *h = &c->header;
    fprintf(out, "header '%s' data %d shaders %d parent '%s'", h->writer, h->data, h->shaders,
            h->parent);
    show_words(out, "argv", h->argv, h->argc);
    show_words(out, "switches", h->switches, h->switch_count);
    fprintf(out, "\nbuild '%s' '%s' '%s' '%s'\n", c->build.name, c->build.version, c->build.commit,
            c->build.library);
    for (uint32_t i = 0; i < c->device_count; i++)
        show_device(out, &c->devices[i]);
    for (const uf_backend *b = c->backends; b != c->backends + c->backend_count; b++)
        fprintf(out, "backend %u '%s' '%s' '%s' host %d observed %d\n", b->id, b->name, b->registry,
                b->description, b->host, b->observed);
    for (const uf_buffer *b = c->buffers; b != c->buffers + c->buffer_count; b++)
        fprintf(out,
                "buffer %u size %" PRIu64 " align %" PRIu64
                " '%s' '%s' on %u host %d scratch %d usage %d\n",
                b->id, b->size, b->alignment, b->type, b->device_name, b->device, b->host,
                b->scratch, b->usage);
    for (const uf_model *m = c->models; m != c->models + c->model_count; m++)
        fprintf(out, "model %u '%s' %" PRIu64 "\n", m->id, m->path, m->size);
    for (uint32_t i = 0; i < c->pipeline_count; i++)
        show_pipeline(out, &c->pipelines[i]);
    for (uint32_t i = 0; i < c->remark_count; i++)
        fprintf(out, "remark '%s'\n", c->remarks[i]);
}

static void show_tensor(FILE *out, const uf_tensor *t)
{
    fprintf(out, "  tensor '%s' %s (%s) '%s' flags %u uses %d root %d at %u:%" PRIu64, t->name,
            t->op_name, uf_op_describe(t->op)->name, t->family, t->flags, t->uses, t->root,
            t->buffer, t->offset);
    show_type(out, t->type);
    for (int d = 0; d < UF_MAX_DIMS; d++)
        fprintf(out, " %" PRId64 "x%" PRIu64, t->ne[d], t->nb[d]);
    for (int i = 0; i < UF_MAX_SOURCES; i++)
        if (t->src[i] != UF_NO_TENSOR)
            fprintf(out, " src%d=%d", i, t->src[i]);
    for (int i = 0; i < UF_MAX_PARAMS; i++)
        if (t->params[i])
            fprintf(out, " p%d=%d", i, t->params[i]);
    fputc('\n', out);
}

static void show_command(FILE *out, const uf_command *c)
{
    fprintf(out, "  command %d pipeline %u groups %u %u %u fill %x barrier %x %x %x %x", c->kind,
            c->pipeline, c->groups[0], c->groups[1], c->groups[2], c->fill,
            c->barrier.source_stages, c->barrier.target_stages, c->barrier.source_access,
            c->barrier.target_access);
    for (uint32_t i = 0; i < c->range_count; i++)
        show_range(out, c->ranges[i]);
    fputs(" push ", out);
    for (uint32_t i = 0; i < c->push_size; i++)
        fprintf(out, "%02x", c->push[i]);
    fputs(".\n", out);
}

static bool hash_blob(uf_trace *trace, uf_blob blob, uint64_t *hash, uf_error *error)
{
    void *bytes = uf_alloc(blob.size, 1);
    bool ok = uf_trace_read_blob(trace, blob, bytes, error);
    *hash = uf_hash(bytes, blob.size);
    free(bytes);
    return ok;
}

static bool show_data(FILE *out, const uf_event *write, uf_trace *trace, uf_error *error)
{
    const uf_data *data = &write->data;
    uint64_t hash = data->bytes ? uf_hash(data->bytes, write->range.size) : data->hash;
    if (data->blob.at && !hash_blob(trace, data->blob, &hash, error))
        return false;
    fprintf(out, " data %d fill %u model %u+%" PRIu64 " hash %" PRIx64, data->kind, data->fill,
            data->model, data->model_offset, hash);
    return true;
}

static bool show_event(FILE *out, const uf_event *e, uf_trace *trace, uf_error *error)
{
    fprintf(out,
            "  event %d %s backend %u flags %d%d%d%d usage %d queue %u serial %" PRIu64
            " part %d+%d threads %d '%s'",
            e->kind, e->in_graph ? "in" : "out", e->backend, e->async, e->direct, e->scheduled,
            e->failed, e->usage, e->queue, e->serial, e->first, e->count, e->threads, e->name);
    show_type(out, e->type);
    show_range(out, e->range);
    show_range(out, e->other);
    for (uint32_t i = 0; i < e->after_count; i++)
        fprintf(out, " after %u/%" PRIu64, e->after[i].queue, e->after[i].serial);
    if (e->kind == UF_EVENT_RESULT)
        fprintf(out, " hash %" PRIx64, e->hash);
    for (uint32_t i = 0; i < e->sample_count; i++)
        fprintf(out, " %x", e->samples[i]);
    bool ok = e->kind != UF_EVENT_WRITE || show_data(out, e, trace, error);
    fputc('\n', out);
    return ok;
}

static bool show_step(FILE *out, const uf_step *step, uf_trace *trace, uf_error *error)
{
    fprintf(out, "graph %" PRIu64 " finished %d order", step->number, step->finished);
    for (int32_t i = 0; i < step->graph->node_count; i++)
        fprintf(out, " %d", step->graph->program_order[i]);
    fputc('\n', out);
    for (int32_t i = 0; i < step->graph->tensor_count; i++)
        show_tensor(out, &step->graph->tensors[i]);
    for (int32_t i = 0; i < step->command_count; i++)
        show_command(out, &step->commands[i]);
    for (int32_t i = 0; i < step->event_count; i++)
        if (!show_event(out, &step->events[i], trace, error))
            return false;
    return true;
}

// Closes the file.
static char *take_text(FILE *file)
{
    size_t size = (size_t)ftell(file);
    char *text = uf_alloc(1, size + 1);
    rewind(file);
    text[fread(text, 1, size, file)] = '\0';
    fclose(file);
    return text;
}

static char *describe(uf_trace *trace, bool whole, uint64_t first, uint64_t end, uf_error *error)
{
    FILE *out = tmpfile();
    const uf_catalog *catalog = uf_trace_catalog(trace);
    bool ok = true;
    if (whole)
        show_catalog(out, catalog);
    for (uint32_t i = 0; whole && ok && i < catalog->pipeline_count; i++) {
        uint64_t hash;
        ok = hash_blob(trace, catalog->pipelines[i].code, &hash, error);
        if (ok && catalog->pipelines[i].code.at)
            assert_int_equal(hash, catalog->pipelines[i].code_hash);
    }
    uf_step step = {0};
    for (uint64_t i = first; ok && i < end; i++)
        ok = uf_trace_step(trace, i, &step, error) && show_step(out, &step, trace, error);
    uf_step_free(&step);
    char *text = take_text(out);
    if (ok)
        return text;
    free(text);
    return NULL;
}

char *describe_trace(uf_trace *trace, uf_error *error)
{
    return describe(trace, true, 0, uf_trace_catalog(trace)->step_count, error);
}

char *describe_step(uf_trace *trace, uint64_t index, uf_error *error)
{
    return describe(trace, false, index, index + 1, error);
}

typedef struct maker {
    uint64_t seed;
    uf_step step;
} maker;

static const uf_backend backends[] = {
    {1, "Vulkan0", "Vulkan", "A GPU", false, true},
    {7, "CPU", "CPU", "", true, false},
};
static const uf_buffer buffers[] = {
    {1, UINT64_C(10) << 30, 256, "Vulkan0", "Vulkan0", 3, false, false, UF_USAGE_WEIGHTS, 0},
    {2, 65536, 32, "Vulkan_Host", "", 3, true, false, UF_USAGE_COMPUTE, 0},
    {4000000000, 4096, 0, "", "", 0, false, true, UF_USAGE_ANY, 0},
};

static uint32_t below(maker *m, uint32_t count)
{
    return (uint32_t)(uf_random(&m->seed) % count);
}

// Every length in bits is as likely as any other.
static uint64_t number(maker *m, uint32_t bits)
{
    uint64_t value = uf_random(&m->seed) >> (64 - bits);
    return value >> below(m, bits);
}

static void *random_bytes(maker *m, size_t size)
{
    uint8_t *bytes = UF_NEW(&m->step.arena, uint8_t, size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)below(m, 4);
    return bytes;
}

static uf_range random_range(maker *m)
{
    uf_range range = {.buffer = buffers[below(m, UF_COUNT(buffers))].id};
    range.offset = number(m, 47);
    range.size = number(m, 47);
    return range;
}

static const char *random_name(maker *m)
{
    static const char *const names[] = {"", "norm-0", "blk.0.attn_q.weight (view)", "слой 層"};
    return names[below(m, UF_COUNT(names))];
}

static uf_type random_type(maker *m)
{
    static const uf_type_id known[] = {UF_TYPE_F32, UF_TYPE_F16, UF_TYPE_Q8_0, UF_TYPE_Q4_K};
    uint32_t pick = below(m, UF_COUNT(known) + 1);
    return pick < UF_COUNT(known) ? uf_type_of(known[pick]) : uf_type_find("q4_0", 64, 33);
}

static uf_tensor random_tensor(maker *m, int32_t index, const uf_graph *graph)
{
    static const uf_op ops[] = {UF_OP_NONE, UF_OP_VIEW, UF_OP_MUL_MAT, UF_OP_SILU, UF_OP_UNKNOWN};
    uf_tensor t = uf_tensor_make(ops[below(m, UF_COUNT(ops))], UF_TYPE_F32, 1, 1, 1, 1);
    t.op_name = t.op == UF_OP_UNKNOWN ? "OF_A_FORK" : t.op_name;
    t.name = random_name(m);
    t.type = random_type(m);
    for (int d = 0; d < UF_MAX_DIMS; d++) {
        t.ne[d] = (int64_t)number(m, 11);
        t.nb[d] = number(m, 34);
    }
    for (int i = 0; i < UF_MAX_PARAMS; i++)
        t.params[i] = below(m, 6) ? 0 : (int32_t)(uint32_t)uf_random(&m->seed);
    for (int i = 0; i < UF_MAX_SOURCES && index < graph->node_count; i++)
        t.src[i] = below(m, 4) ? UF_NO_TENSOR : (int32_t)below(m, graph->tensor_count);
    t.flags = below(m, 32);
    t.uses = (int32_t)below(m, 300);
    t.root = index + 1 < graph->tensor_count && below(m, 2) ? graph->tensor_count - 1 : -1;
    uf_range range = random_range(m);
    t.buffer = below(m, 8) ? range.buffer : 0;
    t.offset = range.offset;
    return t;
}

static const uf_graph *random_graph(maker *m)
{
    uf_graph *graph = UF_NEW(&m->step.arena, uf_graph, 1);
    graph->node_count = (int32_t)below(m, 5);
    graph->tensor_count = graph->node_count + (int32_t)below(m, 3);
    graph->tensors = UF_NEW(&m->step.arena, uf_tensor, graph->tensor_count);
    graph->program_order = UF_NEW(&m->step.arena, int32_t, graph->node_count);
    for (int32_t i = 0; i < graph->tensor_count; i++)
        graph->tensors[i] = random_tensor(m, i, graph);
    for (int32_t i = 0; i < graph->node_count; i++) {
        uint32_t other = below(m, i + 1);
        graph->program_order[i] = graph->program_order[other];
        graph->program_order[other] = i;
    }
    return graph;
}

static uf_command random_command(maker *m, uf_command_kind kind)
{
    uf_command c = {.kind = kind};
    c.range_count = kind == UF_COMMAND_COPY ? 2 : kind == UF_COMMAND_FILL ? 1 : below(m, 4);
    uf_range *ranges = UF_NEW(&m->step.arena, uf_range, c.range_count);
    for (uint32_t i = 0; i < c.range_count; i++)
        ranges[i] = random_range(m);
    c.ranges = ranges;
    if (kind == UF_COMMAND_DISPATCH) {
        c.pipeline = 5 + below(m, 2);
        for (int d = 0; d < 3; d++)
            c.groups[d] = (uint32_t)number(m, 32);
        c.push_size = (uint32_t)number(m, 8);
        c.push = random_bytes(m, c.push_size);
    } else if (kind == UF_COMMAND_FILL) {
        c.fill = (uint32_t)number(m, 32);
    } else if (kind == UF_COMMAND_BARRIER) {
        c.barrier.source_stages = (uint32_t)number(m, 32);
        c.barrier.target_stages = (uint32_t)number(m, 32);
        c.barrier.source_access = (uint32_t)number(m, 32);
        c.barrier.target_access = (uint32_t)number(m, 32);
    }
    return c;
}

static uf_event *add(maker *m, uf_event_kind kind, bool in_graph)
{
    uf_event *e = &m->step.events[m->step.event_count++];
    *e = (uf_event){.kind = kind, .in_graph = in_graph, .name = ""};
    e->type = (uf_type){UF_TYPE_UNKNOWN, "", 1, 1};
    e->backend = backends[below(m, UF_COUNT(backends))].id;
    return e;
}

static uf_event *add_transfer(maker *m, uf_event_kind kind, bool in_graph)
{
    uf_event *e = add(m, kind, in_graph);
    e->range = random_range(m);
    e->name = random_name(m);
    e->async = below(m, 2);
    if (kind != UF_EVENT_WRITE)
        e->other = random_range(m);
    if (kind != UF_EVENT_COPY) {
        e->type = random_type(m);
        e->direct = below(m, 2);
    }
    return e;
}

static void add_write(maker *m, uf_data_kind kind, uint64_t stored, bool in_graph)
{
    uf_event *e = add_transfer(m, UF_EVENT_WRITE, in_graph);
    e->data.kind = kind;
    if (kind == UF_BYTES_STORED) {
        e->range.size = stored;
        e->data.bytes = random_bytes(m, stored);
    } else if (kind == UF_BYTES_FILL) {
        e->data.fill = (uint8_t)below(m, 256);
    } else if (kind == UF_BYTES_MODEL) {
        e->data.model = 9;
        e->data.model_offset = number(m, 40);
        e->data.hash = uf_random(&m->seed);
    }
}

static void add_submit(maker *m, int32_t count, bool in_graph)
{
    uf_event *e = add(m, UF_EVENT_SUBMIT, in_graph);
    e->queue = below(m, 3);
    e->serial = number(m, 64);
    e->first = m->step.command_count;
    e->count = count;
    for (int32_t i = 0; i < count; i++)
        m->step.commands[m->step.command_count++] = random_command(m, (uf_command_kind)i);
    static const uf_submit_id earlier[] = {{1, 2}, {2, UINT64_MAX}};
    e->after = earlier;
    e->after_count = below(m, 3);
}

static void add_graph(maker *m)
{
    m->step.graph = random_graph(m);
    add(m, UF_EVENT_BEGIN, true)->scheduled = below(m, 2);
    add_write(m, UF_BYTES_STORED, 129 + below(m, 100), true);
    add_transfer(m, UF_EVENT_COPY, true);
    uf_event *split = add(m, UF_EVENT_SPLIT, true);
    split->first = (int32_t)below(m, m->step.graph->node_count + 1);
    split->count = m->step.graph->node_count - split->first;
    split->threads = (int32_t)below(m, 200);
    add_submit(m, UF_COMMAND_OTHER + 1, true);
    add(m, UF_EVENT_SPLIT_END, true)->failed = below(m, 2);
    add(m, UF_EVENT_END, true)->failed = below(m, 2);
}

static void make_step(maker *m, uint64_t graph_number)
{
    m->step = (uf_step){.number = graph_number, .finished = true};
    m->step.events = UF_NEW(&m->step.arena, uf_event, 32);
    m->step.commands = UF_NEW(&m->step.arena, uf_command, 16);
    add(m, UF_EVENT_ALLOC, false)->range.buffer = 2;
    add(m, UF_EVENT_FREE, false)->range.buffer = 1;
    uf_event *usage = add(m, UF_EVENT_USAGE, false);
    usage->range.buffer = 2;
    usage->usage = UF_USAGE_COMPUTE;
    for (uf_data_kind kind = UF_BYTES_ABSENT; kind <= UF_BYTES_MODEL; kind++)
        add_write(m, kind, number(m, 7), false);
    add_submit(m, (int32_t)below(m, 3), false);
    add_graph(m);
    add_transfer(m, UF_EVENT_READ, false)->serial = graph_number;
    add(m, UF_EVENT_WAIT, false)->serial = number(m, 64);
    add(m, UF_EVENT_SYNC, false);
    uf_event *result = add(m, UF_EVENT_RESULT, false);
    result->serial = graph_number;
    result->hash = uf_random(&m->seed);
    result->sample_count = below(m, 9);
    result->samples = random_bytes(m, result->sample_count * sizeof(uint32_t));
}

static uf_writer *declare(const char *path, FILE *out)
{
    static const char *const argv[] = {"llama-simple", "-m", "my model.gguf", ""};
    static const char *const switches[] = {"GGML_VK_DISABLE_F16=1"};
    static const char *const extensions[] = {"VK_KHR_16bit_storage", "VK_KHR_maintenance4"};
    static const char *const remarks[] = {"a remark"};
    static const uint32_t values[] = {1, 0, 1};
    static const uf_feature_block features[] = {{1000059000, 3, values}, {1000999000, 0, NULL}};
    static const uf_device device = {3,  "A GPU",    "Its driver", 4206592, 0x10de,   0x2330, 32,
                                     16, UINT32_MAX, extensions,   2,       features, 2,      0};
    static const uf_model model = {9, "models/my model.gguf", UINT64_C(5) << 32};
    static const uf_constant constants[] = {{0, 32}, {7, UINT32_MAX}};
    static const char code[] = "stands for SPIR-V, which the format does not look into";
    uf_catalog c = {
        .header = {"a test", UF_DATA_ALL, true, argv, 4, switches, 1, "reduced from a.uft"},
        .build = {"ggml", "0.12.0", "abc1234", "lib/libggml-base.so"},
        .devices = &device,
        .backends = backends,
        .buffers = buffers,
        .models = &model,
        .remarks = remarks,
        .device_count = 1,
        .backend_count = UF_COUNT(backends),
        .buffer_count = UF_COUNT(buffers),
        .model_count = 1,
        .remark_count = 1,
    };
    uf_error error;
    uf_writer *writer = uf_writer_open(path, &c.header, &error);
    assert_ok(writer, &error);
    assert_ok(uf_write_catalog(writer, &c, NULL, &error), &error);
    uf_pipeline pipelines[] = {
        {.id = 5,
         .device = 3,
         .name = "add_f32",
         .entry = "main",
         .code_hash = uf_hash(code, sizeof code),
         .code = uf_write_blob(writer, code, sizeof code),
         .constants = constants,
         .constant_count = 2,
         .readable = 3,
         .writable = 1U << 31,
         .subgroup_size = 64,
         .full_subgroups = true},
        {.id = 6,
         .device = 3,
         .name = "",
         .entry = "main",
         .code_hash = 77,
         .readable = 1,
         .writable = 2,
         .uses_addresses = true},
    };
    uf_write_pipeline(writer, &pipelines[1]);
    uf_write_pipeline(writer, &pipelines[0]);
    c.pipelines = pipelines;
    c.pipeline_count = UF_COUNT(pipelines);
    show_catalog(out, &c);
    return writer;
}

char *write_sample_trace(const char *path, uint64_t seed, int steps)
{
    FILE *out = tmpfile();
    uf_writer *writer = declare(path, out);
    maker m = {.seed = seed << 32};
    uf_error error;
    uint64_t graph_number = below(&m, 3);
    for (int i = 0; i < steps; i++) {
        make_step(&m, graph_number);
        show_step(out, &m.step, NULL, &error);
        assert_ok(uf_write_step(writer, &m.step, NULL, &error), &error);
        uf_step_free(&m.step);
        if (steps < 4 || below(&m, 2))
            assert_ok(uf_writer_flush(writer, &error), &error);
        graph_number += below(&m, 4) ? 1 : 2 + number(&m, 20);
    }
    assert_ok(uf_writer_finish(writer, &error), &error);
    uf_writer_close(writer);
    return take_text(out);
}
