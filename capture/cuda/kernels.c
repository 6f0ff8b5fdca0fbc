// Kernels and their launches.
#include "capture/cuda/observer.h"
#include "capture/cuda/signature.h"
#include "capture/inject/imports.h"
#include "capture/recorder/table.h"
#include "core/base/hash.h"

enum { MOST_PARAMETERS = 256 };

typedef struct known_kernel {
    rec_entry entry;
    _Atomic(const cuda_kernel *) kernel;
} known_kernel;

static rec_table known;
static uf_arena kernel_arena;
static const cuda_kernel undescribed;

void cuda_forget_kernels(void)
{
    for (known_kernel *at = rec_table_next(&known, NULL); at; at = rec_table_next(&known, at))
        at->kernel = NULL;
}

static const cuda_kernel *keep(cuda_kernel kernel, uf_pipeline pipeline)
{
    pipeline.device = cuda_device();
    pipeline.parameters = kernel.parameters;
    pipeline.parameter_count = kernel.parameter_count;
    kernel.pipeline = rec_pipeline_new(&pipeline, "", 0);
    rec_pipeline_name(kernel.pipeline, pipeline.name);
    return uf_arena_copy(&kernel_arena, &kernel, sizeof kernel);
}

const cuda_kernel *cuda_library_kernel(uf_pipeline shape, uint32_t operands, uint32_t size)
{
    static struct {
        uint64_t key;
        const cuda_kernel *value;
    } * made;
    uint64_t key = uf_hash_more(shape.readable, shape.name, strlen(shape.name));
    const cuda_kernel *kernel = hmget(made, key);
    if (!kernel) {
        kernel = keep((cuda_kernel){.size = size, .operands = operands}, shape);
        hmput(made, key, kernel);
    }
    return kernel;
}

// What the driver says of a kernel.
typedef struct facts {
    const char *mangled;
    uf_parameter parameters[MOST_PARAMETERS];
    uint32_t count;
} facts;

static bool ask_driver(uf_function name, uf_function parameter, void *handle, facts *found)
{
    found->count = 0;
    if (((int (*)(const char **, void *))name)(&found->mangled, handle) != 0 || !found->mangled)
        return false;
    for (size_t offset, size; ((int (*)(void *, size_t, size_t *, size_t *))parameter)(
                                  handle, found->count, &offset, &size) == 0;) {
        if (found->count == MOST_PARAMETERS || offset + size > UINT16_MAX)
            return false;
        found->parameters[found->count++] = (uf_parameter){(uint32_t)offset, (uint32_t)size, 0};
    }
    return true;
}

// Looking a function up is slow, and a program has one runtime for all its launches but in rare
// cases, so each thread keeps the last.
typedef struct queries {
    uf_function launch, peek_error, take_error;
    struct {
        uf_function handle, name, parameter;
    } ways[2];
} queries;

static const queries *queries_for(const cuda_call *call)
{
    static _Thread_local queries last;
    const cuda_api *api = call->api;
    if (last.launch == call->real)
        return &last;
    last.launch = call->real;
    uf_function peek_error = cuda_function(call, api->peek_error);
    if (peek_error && peek_error == last.peek_error)
        return &last;
    last.peek_error = peek_error;
    last.take_error = cuda_function(call, api->take_error);
    for (size_t i = 0; i < UF_COUNT(last.ways); i++) {
        last.ways[i].handle = cuda_function(call, api->kernels[i].handle);
        last.ways[i].name = cuda_function(call, api->kernels[i].name);
        last.ways[i].parameter = cuda_function(call, api->kernels[i].parameter);
    }
    return &last;
}

// A failed call of ours must not be the program's last error.
static bool ask(const cuda_call *call, void *function, bool is_handle, facts *found)
{
    const queries *q = queries_for(call);
    if (!q->peek_error || !q->take_error)
        return false;
    bool clean = ((int (*)(void))q->peek_error)() == 0, described = false;
    for (size_t i = 0; i < (is_handle ? 1 : UF_COUNT(q->ways)) && !described; i++) {
        int (*handle_of)(void **, const void *) = (int (*)(void **, const void *))q->ways[i].handle;
        void *handle = function;
        described = q->ways[i].name && q->ways[i].parameter &&
                    (is_handle || (handle_of && handle_of(&handle, function) == 0)) &&
                    ask_driver(q->ways[i].name, q->ways[i].parameter, handle, found);
    }
    if (clean)
        ((int (*)(void))q->take_error)();
    return described;
}

static const cuda_kernel *describe(facts *found)
{
    uf_arena arena = {0};
    uf_pipeline pipeline = {
        .name = cuda_read_signature(&arena, found->mangled, found->parameters, found->count),
        .entry = found->mangled};
    cuda_kernel kernel = {.parameters = uf_arena_copy(&kernel_arena, found->parameters,
                                                      found->count * sizeof(uf_parameter)),
                          .parameter_count = found->count};
    uint32_t slot = 0;
    bool has_struct = false;
    for (const uf_parameter *p = found->parameters; p < found->parameters + found->count; p++) {
        kernel.size = UF_MAX(kernel.size, p->offset + p->size);
        has_struct |= p->kind == UF_PARAMETER_STRUCT;
        if (slot == UF_MAX_BINDINGS ||
            (p->kind != UF_PARAMETER_POINTER && p->kind != UF_PARAMETER_CONST_POINTER))
            continue;
        pipeline.readable |= 1U << slot;
        pipeline.writable |= (uint32_t)(p->kind == UF_PARAMETER_POINTER) << slot++;
    }
    uint32_t rest = has_struct && slot < UF_MAX_BINDINGS ? UINT32_MAX << slot : 0;
    pipeline.readable |= rest;
    pipeline.writable |= rest;
    const cuda_kernel *kept = keep(kernel, pipeline);
    uf_arena_free(&arena);
    return kept;
}

// Without the lock. NULL if recording has stopped.
static const cuda_kernel *kernel_of(const cuda_call *call, void *function, bool is_handle)
{
    known_kernel *entry = rec_table_find(&known, function);
    const cuda_kernel *kernel = entry ? entry->kernel : NULL;
    if (kernel)
        return kernel;
    facts found;
    bool described = ask(call, function, is_handle, &found);
    REC_LOCKED {
        if (!described)
            rec_note("the driver does not describe a kernel's parameters (that takes CUDA 12.4), "
                     "so its launches are recorded without operands");
        kernel = described ? describe(&found) : &undescribed;
        entry = rec_table_take(&known, function, sizeof *entry);
        entry->kernel = kernel;
    }
    return kernel;
}

typedef struct launch {
    void *function;
    bool is_handle;
    cuda_command command;
    void *const *arguments;
    uint64_t stream;
} launch;

// After the call has succeeded, so that the arguments are known to be good.
static void record_launch(const cuda_call *call, launch *made)
{
    const cuda_kernel *kernel = kernel_of(call, made->function, made->is_handle);
    if (!kernel)
        return;
    made->command.kernel = kernel;
    made->command.kind = kernel->pipeline ? UF_COMMAND_DISPATCH : UF_COMMAND_OTHER;
    made->command.size = kernel->size;
    REC_LOCKED
        if (cuda_in_backend(call)) {
            char *bytes = cuda_issue(cuda_stream_of(call, made->stream), &made->command);
            for (uint32_t i = 0; i < kernel->parameter_count; i++)
                memcpy(bytes + kernel->parameters[i].offset, made->arguments[i],
                       kernel->parameters[i].size);
            cuda_issued();
        }
}

// Returns the index of the next argument.
static int read_sizes(const cuda_call *call, int index, uint32_t sizes[3])
{
    uint64_t words[2] = {cuda_number(call, index), cuda_number(call, index + 1)};
    memcpy(sizes, UF_STRUCTS_BY_ADDRESS ? cuda_pointer(call, index) : words, 3 * sizeof *sizes);
    return index + (UF_STRUCTS_BY_ADDRESS ? 1 : 2);
}

// The function, the grid, the block, the arguments, the bytes of shared memory and the stream.
static void launch_plainly(const cuda_call *call, bool is_handle, uint32_t flags)
{
    if (!rec_self.backend)
        return;
    launch made = {.function = cuda_pointer(call, 0), .is_handle = is_handle};
    int next = read_sizes(call, read_sizes(call, 1, made.command.grid), made.command.shape.block);
    made.arguments = cuda_pointer(call, next);
    made.command.shape.shared_bytes = (uint32_t)cuda_number(call, next + 1);
    made.command.shape.flags = flags;
    made.stream = cuda_number(call, next + 2);
    if (cuda_forward(call))
        record_launch(call, &made);
}

void cuda_launch(const cuda_call *call)
{
    launch_plainly(call, false, 0);
}

void cuda_launch_handle(const cuda_call *call)
{
    launch_plainly(call, true, 0);
}

void cuda_launch_cooperative(const cuda_call *call)
{
    launch_plainly(call, false, UF_LAUNCH_COOPERATIVE);
}

// cudaLaunchConfig_t.
typedef struct configuration {
    uint32_t grid[3], block[3];
    uint64_t shared_bytes, stream;
    const struct attribute {
        uint32_t id, padding, value[16];
    } * attributes;
    uint32_t attribute_count;
} configuration;

enum { COOPERATIVE = 2, PROGRAMMATIC_SERIALIZATION = 6 };

void cuda_launch_configured(const cuda_call *call)
{
    if (!rec_self.backend || !cuda_forward(call))
        return;
    const configuration *given = cuda_pointer(call, 0);
    launch made = {.function = cuda_pointer(call, 1),
                   .command.shape.shared_bytes = (uint32_t)given->shared_bytes,
                   .arguments = cuda_pointer(call, 2),
                   .stream = given->stream};
    memcpy(made.command.grid, given->grid, sizeof given->grid);
    memcpy(made.command.shape.block, given->block, sizeof given->block);
    for (uint32_t i = 0; i < given->attribute_count; i++) {
        const struct attribute *attribute = &given->attributes[i];
        if (attribute->id == COOPERATIVE && attribute->value[0])
            made.command.shape.flags |= UF_LAUNCH_COOPERATIVE;
        if (attribute->id == PROGRAMMATIC_SERIALIZATION && attribute->value[0])
            made.command.shape.flags |= UF_LAUNCH_OVERLAPS;
    }
    record_launch(call, &made);
}
