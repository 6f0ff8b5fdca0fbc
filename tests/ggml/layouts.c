// usage: layouts [--large] [--allocated] [PATTERN...]
// Computes each pattern that the backend fuses, with no scheduler, and with an output placed by
// hand on, across and next to each source. Prints a JSON line for each graph, which says from how
// the kernel reads, byte by byte, whether that layout does harm.
//   --large      takes sizes at which a real GPU loses a race
//   --allocated  leaves the layout to ggml's allocator, after a run with all tensors apart
#define _GNU_SOURCE // NOLINT: for RTLD_DEFAULT
#include "cuda_patterns.h"

#include <string.h>

enum { SLOT = 1 << 15, SHIFT = 64 };

static tensor *owner(tensor *t)
{
    return t->view_src ? t->view_src : t;
}

static char *element(const tensor *t, int64_t index)
{
    char *at = t->data;
    for (int d = 0; d < GGML_MAX_DIMS; index /= t->ne[d++])
        at += (size_t)(index % t->ne[d]) * t->nb[d];
    return at;
}

// The first element that ends after `address`.
static int64_t element_at(const tensor *t, const char *address)
{
    int64_t low = 0, high = ggml_nelements(t);
    if (address < (char *)t->data || address >= (char *)t->data + ggml_nbytes(t))
        return address < (char *)t->data ? low : high;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (element(t, middle) + ggml_element_size(t) > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool does_harm(const tensor *in, const tensor *out, read_pattern reading, int64_t rows)
{
    int64_t ins = ggml_nelements(in), outs = ggml_nelements(out);
    const char *end = (char *)in->data + ggml_nbytes(in);
    // Nothing is stored before all that it depends on has been read.
    if (reading == LOADS_ALL || outs == 1)
        return false;
    if (ggml_is_quantized(in->type))
        return element_at(out, in->data) < element_at(out, end);
    if (in->data == out->data && ggml_are_same_shape(in, out) && ggml_are_same_stride(in, out))
        return reading == GATHERS;
    for (int64_t j = element_at(out, in->data); j < outs && element(out, j) < end; j++) {
        const char *written = element(out, j), *after = written + ggml_element_size(out);
        for (int64_t i = element_at(in, written); i < ins && element(in, i) < after; i++) {
            bool same_row =
                rows == 1 || (ggml_nrows(in) == rows && i / (ins / rows) == j / (outs / rows));
            if (reading == ELEMENTWISE ? i != j || ins != outs : reading != LOADS_ROWS || !same_row)
                return true;
        }
    }
    return false;
}

static bool reads(const tensor *node, const tensor *leaf)
{
    for (int slot = 0; slot < GGML_MAX_SRC && node->op != GGML_OP_RESHAPE; slot++)
        if (node->src[slot] && owner(node->src[slot]) == leaf)
            return true;
    return false;
}

// Node by node, the output's owner is written whole, and only its own node can bear that.
static bool does_harm_unfused(const layout *s, const source *in, tensor *out)
{
    const tensor *writer = out->op == GGML_OP_SET_ROWS ? out : owner(out);
    bool written = false;
    for (int i = 0; i < ggml_graph_n_nodes(s->graph); i++) {
        const tensor *node = ggml_graph_node(s->graph, i);
        written |= node == writer;
        read_pattern reading =
            node == writer && node->op != GGML_OP_GET_ROWS ? in->reading : GATHERS;
        if (written && reads(node, in->leaf) && does_harm(in->leaf, writer, reading, s->rows))
            return true;
    }
    return false;
}

// ggml's guard passes over a source that its readers have as a leaf.
static bool is_guarded(const layout *s, const source *in)
{
    for (int i = 0; i < ggml_graph_n_nodes(s->graph); i++)
        if (ggml_graph_node(s->graph, i)->view_src == in->leaf)
            return true;
    return false;
}

static void draw_row(rig *r, const tensor *t, int64_t row, char *bytes)
{
    static float values[2 * TALL];
    int64_t width = t->ne[0];
    for (int64_t i = 0; i < width; i++) {
        values[i] = uniform(r);
        if (t->type == GGML_TYPE_I64)
            ((int64_t *)bytes)[i] = ggml_nelements(t) - 1 - (row * width + i);
        else if (t->type == GGML_TYPE_I32)
            ((int32_t *)bytes)[i] =
                ggml_nelements(t) > 1 ? (int32_t)(row * width + i + 1) % USED : 0;
    }
    if (t->type != GGML_TYPE_I64 && t->type != GGML_TYPE_I32)
        ggml_quantize_chunk(t->type, values, bytes, 0, 1, width, NULL);
}

// Rows repeat after a while, which is quicker than drawing them all.
static void upload(rig *r, tensor *t)
{
    enum { PERIOD = 251 };
    char *bytes = calloc(1, ggml_nbytes(t));
    for (int64_t row = 0; row < ggml_nrows(t); row++) {
        char *at = bytes + (size_t)row * t->nb[1];
        if (row < PERIOD || t->type == GGML_TYPE_I32)
            draw_row(r, t, row, at);
        else
            memcpy(at, at - PERIOD * t->nb[1], ggml_row_size(t->type, t->ne[0]));
    }
    ggml_backend_tensor_set(t, bytes, 0, ggml_nbytes(t));
    free(bytes);
}

static uint64_t digest(const tensor *t, uint64_t hash)
{
    char *bytes = malloc(ggml_nbytes(t));
    size_t row_size = ggml_row_size(t->type, t->ne[0]);
    ggml_backend_tensor_get(t, bytes, 0, ggml_nbytes(t));
    for (int64_t i = 0; i < ggml_nelements(t); i += t->ne[0]) {
        const char *row = bytes + (element(t, i) - (char *)t->data);
        for (size_t k = 0; k < row_size; k++)
            hash = hash * 31 + (uint8_t)row[k];
    }
    free(bytes);
    return hash;
}

typedef enum place { ON, AHEAD, BEHIND, NEXT_TO, PLACES } place;

static void allocate(rig *r, const layout *s, tensor *out, place place)
{
    char *next = (char *)ggml_backend_buffer_get_base(r->weight_buffer) + SLOT;
    for (tensor *t = ggml_get_first_tensor(s->c); t; t = ggml_get_next_tensor(s->c, t)) {
        char *at = next;
        if (t->buffer)
            continue;
        if (t == out) {
            const tensor *in = s->sources[s->moved].leaf;
            ptrdiff_t shifts[] = {0, SHIFT, -SHIFT, (ptrdiff_t)GGML_PAD(ggml_nbytes(in), SHIFT)};
            at = (char *)in->data + shifts[place];
        }
        if (t->view_src)
            ggml_backend_view_init(t);
        else
            ggml_backend_tensor_alloc(r->weight_buffer, t, at);
        if (!t->view_src)
            next += GGML_PAD(ggml_nbytes(t), SLOT) + GGML_PAD(out ? ggml_nbytes(out) : 1, SLOT);
    }
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static int graph_number;

static void build(const pattern *p, layout *s)
{
    s->c = new_context();
    s->graph = ggml_new_graph(s->c);
    ggml_build_forward_expand(s->graph, s->outputs[0] = p->build(s));
    // Equal names would make `check` fold the findings of different graphs.
    int count = 0;
    for (tensor *t = ggml_get_first_tensor(s->c); t; t = ggml_get_next_tensor(s->c, t))
        ggml_format_name(t, "%d.%d", graph_number, count++);
}

static void upload_all(rig *r, const layout *s)
{
    r->seed = 1;
    for (int i = 0; i < s->source_count; i++)
        upload(r, s->sources[i].leaf);
}

static void begin_line(const pattern *p, const layout *s)
{
    uint64_t hash = digest(s->outputs[0], s->outputs[1] ? digest(s->outputs[1], 0) : 0);
    printf("{\"fusion\": \"%s\", \"pattern\": \"%d%s\", \"result\": %u, ", p->name,
           (int)(p - (s->cuda ? cuda_patterns : vulkan_patterns)), s->computed ? " on nodes" : "",
           (unsigned)hash);
    graph_number++;
}

// Passes over a layout that the pattern does not have.
static void compute(rig *r, const pattern *p, layout s, int output, place place)
{
    static const char *const places[] = {"on", "ahead of", "behind", "next to"};
    build(p, &s);
    const source *in = &s.sources[s.moved < 0 ? 0 : s.moved];
    tensor *out = s.outputs[output];
    if (s.moved < s.source_count && out && (s.moved < 0 || in->reading != NEVER_MOVED) &&
        s.strided <= s.may_stride) {
        allocate(r, &s, s.moved < 0 ? NULL : owner(out), place);
        upload_all(r, &s);
        ggml_backend_graph_compute(r->gpu, s.graph);
        begin_line(p, &s);
        printf("\"layout\": \"output %d %s%s%s source %d\", \"source\": \"%s\", \"guarded\": %s, "
               "\"harms_fused\": %s, \"harms_unfused\": %s}\n",
               output, places[place], s.viewed ? " viewed" : "", s.strided ? " strided" : "",
               s.moved, in->leaf->name, truth(is_guarded(&s, in)),
               truth(does_harm(in->leaf, out, in->reading, s.rows)),
               truth(does_harm_unfused(&s, in, out)));
    }
    ggml_free(s.c);
}

static void place_by_hand(rig *r, const pattern *p, layout s)
{
    compute(r, p, s, 0, NEXT_TO);
    for (s.moved = 0; s.moved < 10; s.moved++)
        for (int way = 0; way < 8 * PLACES; way++) {
            s.viewed = way / PLACES & 1;
            s.strided = way / PLACES & 2;
            if (!s.large || (!s.strided && way % PLACES != NEXT_TO))
                compute(r, p, s, way / PLACES / 4, way % PLACES);
        }
}

// With `apart`, no tensor is given another's memory.
static void schedule(rig *r, const pattern *p, layout s, bool apart)
{
    build(p, &s);
    ggml_set_output(owner(s.outputs[0]));
    if (s.outputs[1])
        ggml_set_output(owner(s.outputs[1]));
    // The scheduler aborts if a router that CUDA would fuse ends the graph.
    ggml_build_forward_expand(s.graph, ggml_view_1d(s.c, s.outputs[0], 1, 0));
    if (apart) {
        allocate(r, &s, NULL, NEXT_TO);
    } else {
        // A used scheduler would keep the last layout wherever the new graph fits it.
        ggml_backend_sched_free(r->scheduler);
        r->scheduler = new_scheduler(r);
        for (tensor *t = ggml_get_first_tensor(s.c); t; t = ggml_get_next_tensor(s.c, t)) {
            if (t->op != GGML_OP_NONE || t->buffer)
                continue;
            ggml_set_input(t);
            ggml_backend_sched_set_tensor_backend(r->scheduler, t, r->gpu);
        }
        ggml_backend_sched_alloc_graph(r->scheduler, s.graph);
    }
    upload_all(r, &s);
    if (apart)
        ggml_backend_graph_compute(r->gpu, s.graph);
    else
        ggml_backend_sched_graph_compute(r->scheduler, s.graph);
    begin_line(p, &s);
    printf("\"layout\": \"%s, %s\"}\n", s.computed ? "nodes" : "inputs",
           apart ? "apart" : "allocated");
    ggml_free(s.c);
}

static bool is_given(char **words, const char *word)
{
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words;
}

int main(int argc, char **argv)
{
    rig r = rig_open();
    bool large = is_given(argv, "--large"), allocated = is_given(argv, "--allocated");
    bool cuda = strncmp(ggml_backend_name(r.gpu), "CUDA", 4) == 0;
    r.weight_buffer = ggml_backend_alloc_buffer(r.gpu, (size_t)1 << (large || cuda ? 29 : 21));
    ggml_backend_buffer_t constants = ggml_backend_alloc_buffer(r.gpu, 1 << 20);
    ggml_backend_buffer_set_usage(constants, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (const pattern *p = cuda ? cuda_patterns : vulkan_patterns; p->name; p++) {
        layout s = {.rows = large && p->rows > 1 ? TALL : p->rows,
                    .type = p->type,
                    .moved = -1,
                    .large = large,
                    .cuda = cuda,
                    .constants = constants};
        if (argc > 1 + large + allocated && !is_given(argv, p->name))
            continue;
        if (!allocated)
            place_by_hand(&r, p, s);
        for (int way = 0; allocated && way < 4; way++) {
            s.computed = way / 2;
            schedule(&r, p, s, way % 2 == 0);
        }
    }
    ggml_backend_buffer_free(constants);
    rig_close(&r);
    return 0;
}
