// A ggml of the future: the least library that has ggml's interface and adds vectors. Each macro
// makes one change of a kind that upstream or a fork has made before.
//
//   INSERTED_SLOT    a slot that we do not know, at the front of each table
//   REMOVED_SLOT     buffers have only the batched transfers, and backends no asynchronous ones
//   EXTRA_ARGUMENT   slots and one public function take more arguments, and insist on them
//   LONGER_TENSOR    a longer name, and new fields at the end
//   MOVED_FIELD      a new field in the middle of a tensor
//   MOVED_ARGUMENT   a new argument in the middle of a slot's
//   RIVAL_SLOT       a second slot for uploads, which is preferred where there is one
//   MOVED_COUNTS     a new field in the middle of a graph
//   ON_CUDA          no change, but the backend runs on ../cuda/small_runtime.c
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef ON_CUDA
#include "../cuda/small_runtime.h"
#define NAME "CUDA"
#else
#define NAME "CPU"
#endif

#define WHEN(...) __VA_ARGS__
#define NEVER(...)
#ifdef INSERTED_SLOT
#define NEW_SLOT void (*novelty)(void);
#else
#define NEW_SLOT
#endif
#ifdef EXTRA_ARGUMENT
#define EXTRA WHEN
#else
#define EXTRA NEVER
#endif
#ifdef MOVED_ARGUMENT
#define MOVED WHEN
#else
#define MOVED NEVER
#endif

// Enough for the vector registers and the stack to matter.
#define MORE EXTRA(, double half, long a, long b, long c, long d, long e, long f)
#define GIVE_MORE EXTRA(, 0.5, 1, 2, 3, 4, 5, 6)
#define NEED_MORE EXTRA(need(half == 0.5 && a + b + c + d == 10 && e == 5 && f == 6))

enum { NONE, ADD, VIEW, MOST = 16, OUTPUT = 2, COMPUTE = 16 };

typedef struct tensor tensor;
typedef struct buffer buffer;
typedef struct buffer_type buffer_type;
typedef struct backend backend;
typedef struct device device;
typedef struct registry registry;

struct tensor {
    int32_t type;
    buffer *buffer;
    int64_t ne[4];
    size_t nb[4];
    int32_t op, params[16], flags;
#ifdef MOVED_FIELD
    void *novelty;
#endif
    tensor *src[10], *root;
    size_t root_offset;
    char *data;
#ifdef LONGER_TENSOR
    char name[128];
    void *extra, *novelties[5];
#else
    char name[64];
    void *extra, *padding;
#endif
};

typedef struct graph {
    int32_t capacity, node_count, leaf_count;
    tensor **nodes, **gradients[2], **leaves;
#ifdef MOVED_COUNTS
    void *novelty;
#endif
    int32_t *uses;
    size_t slot_count;
    uint32_t *taken;
    tensor **keys;
} graph;

typedef struct context {
    tensor *tensors[MOST];
    int count;
} context;

typedef struct context_setup {
    size_t size;
    void *pool;
    bool no_alloc;
} context_setup;

typedef void mover(buffer *, tensor *, MOVED(int, ) void *, size_t,
                   size_t EXTRA(, double, long, long, long, long, long, long));
typedef void batch_mover(buffer *, tensor **, void **, const size_t *, const size_t *, size_t);

struct buffer {
    void (*free)(buffer *);
    NEW_SLOT
    void (*harmless[3])(void);
    void (*fill)(buffer *, tensor *, uint8_t, size_t, size_t);
#ifdef RIVAL_SLOT
    mover *set_quickly;
#endif
#ifndef REMOVED_SLOT
    mover *set, *get;
#endif
    bool (*copy)(buffer *, tensor *, tensor *);
    void (*clear)(buffer *, uint8_t);
    batch_mover *set_n, *get_n;
    buffer_type *type;
    char *memory;
    size_t size;
};

struct buffer_type {
    const char *(*name)(buffer_type *);
    NEW_SLOT
    buffer *(*allocate)(buffer_type *, size_t);
    size_t (*alignment)(buffer_type *);
    device *device;
};

struct backend {
    void *guid;
    const char *(*name)(backend *);
    NEW_SLOT
    void (*free)(backend *);
#ifndef REMOVED_SLOT
    void (*set)(backend *, tensor *, void *, size_t, size_t);
    void (*get)(backend *, tensor *, void *, size_t, size_t);
    bool (*copy)(backend *, backend *, tensor *, tensor *);
#endif
    void (*synchronize)(backend *);
    void (*plans[4])(void);
    int (*compute)(backend *, graph *MORE);
    void (*record)(backend *, void *), (*wait)(backend *, void *);
    void (*optimize)(backend *, graph *MORE);
    device *device;
    int *threads;
};

struct device {
    const char *(*name)(device *);
    NEW_SLOT
    int (*type)(device *);
    backend *(*init)(device *, const char *);
    buffer_type *(*buffers)(device *), *(*host_buffers)(device *);
    buffer *(*wrap)(device *, void *, size_t, size_t);
    void (*wait)(device *, void *);
    registry *registry;
};

struct registry {
    int version;
    NEW_SLOT
    device *(*device)(registry *, size_t);
};

typedef struct scheduler {
    backend *backend;
    buffer_type *type;
} scheduler;

// Only the interface matters: it has no header, few parameters are used, and little is freed.
// NOLINTBEGIN(misc-unused-parameters, clang-analyzer-unix.Malloc, clang-diagnostic-*)
// clang-format off

static void need(bool condition) { if (!condition) abort(); }
static size_t bytes_of(const tensor *t) { return t->nb[3]; }

// Tensors and graphs.

const char *ggml_version(void) { return "9.9.9"; }
const char *ggml_commit(void) { return "made-up"; }
size_t ggml_tensor_overhead(void) { return sizeof(tensor) + 32; }
const char *ggml_op_name(int op) { return (const char *[]){"NONE", "ADD", "VIEW"}[op]; }
const char *ggml_unary_op_name(int kind) { return ""; }
const char *ggml_glu_op_name(int kind) { return ""; }
const char *ggml_type_name(int type) { return type ? "f16" : "f32"; }
int64_t ggml_blck_size(int type) { return 1; }
size_t ggml_type_size(int type) { return type ? 2 : 4; }
void ggml_log_set(void *callback, void *user) {}
void ggml_set_abort_callback(void *callback) {}
context *ggml_init(context_setup setup) { return calloc(1, sizeof(context)); }
const char *ggml_get_name(const tensor *t) { return t->name; }
void ggml_set_name(tensor *t, const char *name) { strncpy(t->name, name, sizeof t->name - 1); }
void ggml_set_output(tensor *t) { t->flags |= OUTPUT; }

tensor *ggml_new_tensor_2d(context *c, int type, int64_t width, int64_t rows)
{
    size_t size = ggml_type_size(type), row = size * (size_t)width, all = row * (size_t)rows;
    tensor *t = c->tensors[c->count++] = malloc(sizeof *t);
    *t = (tensor){.type = type, .ne = {width, rows, 1, 1}, .nb = {size, row, all, all}};
    return t;
}

tensor *ggml_view_1d(context *c, tensor *of, int64_t width, size_t offset)
{
    tensor *t = ggml_new_tensor_2d(c, of->type, width, 1);
    t->op = VIEW, t->src[0] = t->root = of, t->params[0] = (int32_t)(t->root_offset = offset);
    return t;
}

tensor *ggml_add(context *c, tensor *a, tensor *b)
{
    tensor *t = ggml_new_tensor_2d(c, a->type, a->ne[0], a->ne[1]);
    t->op = ADD, t->src[0] = a, t->src[1] = b;
    return t;
}

graph *ggml_new_graph(context *c)
{
    graph *g = malloc(sizeof *g);
    *g = (graph){MOST, .nodes = calloc(MOST, 8), .leaves = calloc(MOST, 8), .uses = calloc(MOST, 4),
                 .slot_count = MOST, .taken = calloc(1, 4), .keys = calloc(MOST, 8)};
    return g;
}

static size_t visit(graph *g, tensor *t)
{
    size_t slot = ((uintptr_t)t >> 4) % MOST;
    while (g->keys[slot] && g->keys[slot] != t)
        slot = (slot + 1) % MOST;
    if (g->keys[slot])
        return slot;
    g->keys[slot] = t;
    *g->taken |= 1U << slot;
    for (int i = 0; i < 2 && t->src[i]; i++)
        g->uses[visit(g, t->src[i])]++;
    t->flags |= t->op ? COMPUTE : 0;
    *(t->op ? &g->nodes[g->node_count++] : &g->leaves[g->leaf_count++]) = t;
    return slot;
}

void ggml_build_forward_expand(graph *g, tensor *t) { visit(g, t); }
int ggml_backend_view_init(tensor *t) { t->buffer = t->root->buffer; t->data = t->root->data + t->root_offset; return 0; }

// The public functions on objects.

const char *ggml_backend_reg_name(registry *r) { return NAME; }
device *ggml_backend_reg_dev_get(registry *r, size_t i) { return r->device(r, i); }
const char *ggml_backend_dev_name(device *d) { return d->name(d); }
const char *ggml_backend_dev_description(device *d) { return "made up"; }
int ggml_backend_dev_type(device *d) { return d->type(d); }
registry *ggml_backend_dev_backend_reg(device *d) { return d->registry; }
backend *ggml_backend_dev_init(device *d, const char *options) { return d->init(d, options); }
buffer_type *ggml_backend_dev_buffer_type(device *d) { return d->buffers(d); }
buffer_type *ggml_backend_dev_host_buffer_type(device *d) { return d->host_buffers(d); }
buffer *ggml_backend_dev_buffer_from_host_ptr(device *d, void *p, size_t n, size_t most) { return d->wrap(d, p, n, most); }
void ggml_backend_event_synchronize(device **event) { (*event)->wait(*event, event); }
void ggml_backend_event_record(void *event, backend *b) { b->record(b, event); }
void ggml_backend_event_wait(backend *b, void *event) { b->wait(b, event); }
const char *ggml_backend_buft_name(buffer_type *t) { return t->name(t); }
device *ggml_backend_buft_get_device(buffer_type *t) { return t->device; }
size_t ggml_backend_buft_get_alignment(buffer_type *t) { return t->alignment(t); }
buffer *ggml_backend_buft_alloc_buffer(buffer_type *t, size_t n) { return t->allocate(t, n); }
buffer *ggml_backend_alloc_buffer(backend *b, size_t n) { return ggml_backend_buft_alloc_buffer(ggml_backend_dev_buffer_type(b->device), n); }
void *ggml_gallocr_new(buffer_type *t) { return malloc(t->alignment(t)); }
buffer_type *ggml_backend_buffer_get_type(buffer *b) { return b->type; }
void *ggml_backend_buffer_get_base(buffer *b) { return b->memory; }
size_t ggml_backend_buffer_get_size(buffer *b) { return b->size; }
int ggml_backend_buffer_get_usage(buffer *b) { return 0; }
bool ggml_backend_buffer_is_host(buffer *b) { return false; } // so that only slots show its bytes
void ggml_backend_buffer_clear(buffer *b, uint8_t value) { b->clear(b, value); }
void ggml_backend_buffer_free(buffer *b) { b->free(b); }
const char *ggml_backend_name(backend *b) { return b->name(b); }
device *ggml_backend_get_device(backend *b) { return b->device; }
void ggml_backend_free(backend *b) { b->free(b); }
void ggml_backend_synchronize(backend *b) { if (b->synchronize) b->synchronize(b); }
void ggml_backend_tensor_memset(tensor *t, uint8_t value, size_t at, size_t n) { t->buffer->fill(t->buffer, t, value, at, n); }
void ggml_backend_tensor_copy(tensor *from, tensor *to) { to->buffer->copy(to->buffer, from, to); }

static void move_many(batch_mover *slot, tensor **t, char *data, size_t *at, size_t *n, const size_t *data_at, size_t count)
{
    void *pointers[MOST];
    for (size_t i = 0; i < count; i++)
        pointers[i] = data + data_at[i];
    slot((*t)->buffer, t, pointers, at, n, count);
}

void ggml_backend_tensor_set_n(tensor **t, void *data, size_t *at, size_t *n, size_t *data_at, size_t count) { move_many((*t)->buffer->set_n, t, data, at, n, data_at, count); }
void ggml_backend_tensor_get_n(tensor **t, void *data, size_t *at, size_t *n, size_t *data_at, size_t count) { move_many((*t)->buffer->get_n, t, data, at, n, data_at, count); }

#ifdef REMOVED_SLOT
void ggml_backend_tensor_set(tensor *t, void *data, size_t at, size_t n) { t->buffer->set_n(t->buffer, &t, &data, &at, &n, 1); }
void ggml_backend_tensor_get(tensor *t, void *data, size_t at, size_t n) { t->buffer->get_n(t->buffer, &t, &data, &at, &n, 1); }
void ggml_backend_tensor_set_async(backend *b, tensor *t, void *data, size_t at, size_t n) { ggml_backend_synchronize(b); ggml_backend_tensor_set(t, data, at, n); }
void ggml_backend_tensor_get_async(backend *b, tensor *t, void *data, size_t at, size_t n) { ggml_backend_synchronize(b); ggml_backend_tensor_get(t, data, at, n); }
void ggml_backend_tensor_copy_async(backend *a, backend *b, tensor *from, tensor *to) { ggml_backend_synchronize(b); ggml_backend_tensor_copy(from, to); }
#else
void ggml_backend_tensor_set(tensor *t, void *data, size_t at, size_t n)
{
    mover *set = t->buffer->set;
#ifdef RIVAL_SLOT
    set = t->buffer->set_quickly ? t->buffer->set_quickly : set;
#endif
    set(t->buffer, t, MOVED(1, ) data, at, n GIVE_MORE);
}
void ggml_backend_tensor_get(tensor *t, void *data, size_t at, size_t n) { t->buffer->get(t->buffer, t, MOVED(1, ) data, at, n GIVE_MORE); }
void ggml_backend_tensor_set_async(backend *b, tensor *t, void *data, size_t at, size_t n) { b->set(b, t, data, at, n); }
void ggml_backend_tensor_get_async(backend *b, tensor *t, void *data, size_t at, size_t n) { b->get(b, t, data, at, n); }
void ggml_backend_tensor_copy_async(backend *a, backend *b, tensor *from, tensor *to) { b->copy(a, b, from, to); }
#endif

int ggml_backend_graph_compute_async(backend *on, graph *g MORE) { return on->compute(on, g EXTRA(, half, a, b, c, d, e, f)); }
int ggml_backend_graph_compute(backend *b, graph *g) { return ggml_backend_graph_compute_async(b, g GIVE_MORE); }

buffer *ggml_backend_alloc_ctx_tensors_from_buft(context *c, buffer_type *type)
{
    buffer *made = ggml_backend_buft_alloc_buffer(type, (size_t)MOST * 64);
    for (int i = 0; i < c->count; i++)
        c->tensors[i]->buffer = made, c->tensors[i]->data = made->memory + (size_t)i * 64;
    return made;
}

buffer *ggml_backend_alloc_ctx_tensors(context *c, backend *b) { return ggml_backend_alloc_ctx_tensors_from_buft(c, ggml_backend_dev_buffer_type(b->device)); }

scheduler *ggml_backend_sched_new(backend **backends, buffer_type **types, int count, size_t size, bool parallel, bool offload)
{
    scheduler made = {*backends, types ? *types : ggml_backend_dev_buffer_type((*backends)->device)};
    return memcpy(malloc(sizeof made), &made, sizeof made);
}

int ggml_backend_sched_get_n_backends(scheduler *s) { return 1; }
backend *ggml_backend_sched_get_backend(scheduler *s, int i) { return s->backend; }
int ggml_backend_sched_graph_compute_async(scheduler *s, graph *g) { s->backend->optimize(s->backend, g GIVE_MORE); return ggml_backend_graph_compute(s->backend, g); }
int ggml_backend_sched_graph_compute(scheduler *s, graph *g) { return ggml_backend_sched_graph_compute_async(s, g); }

// The one device.

static void do_set(buffer *on, tensor *t, MOVED(int one, ) void *data, size_t at, size_t n MORE) { NEED_MORE; memcpy(t->data + at, data, n); }
static void do_get(buffer *on, tensor *t, MOVED(int one, ) void *data, size_t at, size_t n MORE) { NEED_MORE; memcpy(data, t->data + at, n); }
static void do_fill(buffer *b, tensor *t, uint8_t value, size_t at, size_t n) { memset(t->data + at, value, n); }
static bool do_copy(buffer *b, tensor *from, tensor *to) { return memcpy(to->data, from->data, bytes_of(to)); }
static void do_clear(buffer *b, uint8_t value) { memset(b->memory, value, b->size); }

#ifdef ON_CUDA
static void *new_memory(size_t size) { void *start; cudaMalloc(&start, size); return start; }
static void do_free(buffer *b) { cudaFree(b->memory), free(b); }
static int device_type(device *d) { return 1; }
static void start(void) { cudaGetDeviceCount(&(int){0}); }
static void add_one(unsigned i, void **p) { (*(float **)p[2])[i] = (*(float **)p[0])[i] + (*(float **)p[1])[i]; }

// Only the first of each three sizes counts.
static void add(tensor *t)
{
    void *arguments[] = {&t->src[0]->data, &t->src[1]->data, &t->data};
    cudaLaunchKernel(add_one, (dim3){2, 3, 5}, (dim3){(unsigned)t->ne[0] / 2, 6, 7}, arguments, 48, NULL);
    need(cudaGetLastError() == 0);
}
#else
static void *new_memory(size_t size) { return malloc(size); }
static void do_free(buffer *b) { free(b->memory), free(b); }
static int device_type(device *d) { return 0; }
static void start(void) {}

static void add(tensor *t)
{
    for (int64_t i = 0; i < t->ne[0]; i++)
        ((float *)t->data)[i] = ((float *)t->src[0]->data)[i] + ((float *)t->src[1]->data)[i];
}
#endif

static void do_set_n(buffer *b, tensor **t, void **data, const size_t *at, const size_t *n, size_t count)
{
    for (size_t i = 0; i < count; i++)
        memcpy(t[i]->data + at[i], data[i], n[i]);
}

static void do_get_n(buffer *b, tensor **t, void **data, const size_t *at, const size_t *n, size_t count)
{
    for (size_t i = 0; i < count; i++)
        memcpy(data[i], t[i]->data + at[i], n[i]);
}

static buffer *do_allocate(buffer_type *type, size_t size)
{
    buffer made = {do_free, .fill = do_fill, .copy = do_copy, .clear = do_clear, .set_n = do_set_n,
                   .get_n = do_get_n, .type = type, .memory = new_memory(size), .size = size};
#ifndef REMOVED_SLOT
    made.set = do_set, made.get = do_get;
#endif
    return memcpy(malloc(sizeof made), &made, sizeof made);
}

static int do_compute(backend *on, graph *g MORE)
{
    NEED_MORE;
    for (tensor **t = g->nodes; t < g->nodes + g->node_count; t++)
        add(*t);
    return 0;
}

static void do_optimize(backend *on, graph *g MORE) { NEED_MORE; }
static const char *type_name(buffer_type *t) { return NAME; }
static const char *backend_name(backend *b) { return NAME; }
static const char *device_name(device *d) { return NAME; }
static size_t do_align(buffer_type *t) { return 64; }

static buffer_type *do_buffers(device *d)
{
    static buffer_type type = {type_name, .allocate = do_allocate, .alignment = do_align};
    type.device = d;
    return &type;
}

static backend *do_init(device *d, const char *options)
{
    backend made = {.name = backend_name, .compute = do_compute, .optimize = do_optimize, .device = d};
    return memcpy(malloc(sizeof made), &made, sizeof made);
}

static device *do_device(registry *r, size_t index)
{
    static device one = {device_name, .type = device_type, .init = do_init, .buffers = do_buffers};
    one.registry = r;
    return &one;
}

#ifdef ON_CUDA
void ggml_backend_cuda_reg(void) {} // marks the library as that backend's
#endif

registry *ggml_backend_cpu_reg(void)
{
    static registry one = {9, .device = do_device};
    start();
    return &one;
}

// clang-format on
// NOLINTEND(misc-unused-parameters, clang-analyzer-unix.Malloc, clang-diagnostic-*)
