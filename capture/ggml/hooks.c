#include "capture/ggml/shim.h"
#include "capture/unfuse.h"
#include "core/os/self.h"

typedef struct ggml_library {
#define X(result, name, parameters, arguments, verb) result(*name) parameters;
    GG_HOOKS(X)
#undef X
} ggml_library;

shim_functions shim_ggml;
static ggml_library real;
static atomic_bool ready;

static void take_functions(gg_finder find, void *context)
{
    // Looked up before the lock is taken: a thread that is loading a library may want it.
    static atomic_flag taken = ATOMIC_FLAG_INIT;
    ggml_library found;
    shim_functions functions;
    uf_error error;
    bool usable = gg_abi_load(&functions.abi, find, context, &error);
#define X(result, name, parameters, arguments, verb)                                               \
    found.name = (result(*) parameters)find(context, "ggml_" #name);
    GG_HOOKS(X)
#undef X
#define X(result, name, parameters)                                                                \
    functions.name = (result(*) parameters)find(context, "ggml_" #name);
    GG_SCHEDULER_FUNCTIONS(X)
#undef X
    const char *path = usable ? uf_library_path((uf_function)functions.abi.version) : NULL;
    if (atomic_flag_test_and_set(&taken)) {
        while (!ready)
            ;
        return;
    }
    real = found;
    shim_ggml = functions;
    REC_LOCKED {
        if (!usable)
            rec_stop(error.message);
        rec_engine(
            &(uf_build){"ggml", functions.abi.version(), functions.abi.commit(), path ? path : ""});
    }
    ready = true;
}

// Another preloaded library may stand between us and ggml, with only some of its functions.
static uf_function find_loaded(void *caller, const char *name)
{
    void *library = uf_self_find_library(name, caller);
    return library ? uf_library_function(library, name) : NULL;
}

static gg_device *hook_backend_reg_dev_get(gg_registry *registry, size_t index)
{
    gg_device *device = real.backend_reg_dev_get(registry, index);
    REC_LOCKED
        shim_watch_device(device);
    return device;
}

static gg_backend *hook_backend_dev_init(gg_device *device, const char *options)
{
    REC_LOCKED
        shim_watch_device(device);
    return real.backend_dev_init(device, options);
}

static gg_buffer_type *watched_type(gg_buffer_type *type)
{
    REC_LOCKED
        shim_watch_buffer_type(type);
    return type;
}

// One that a backend uses inside its own calls is that backend's business.
static gg_backend *watched_backend(gg_backend *backend)
{
    if (shim_depth == 0 && !shim_find_current(backend))
        REC_LOCKED
            shim_watch_backend(backend);
    return backend;
}

static gg_buffer *hook_backend_buft_alloc_buffer(gg_buffer_type *type, size_t size)
{
    return real.backend_buft_alloc_buffer(watched_type(type), size);
}

static gg_buffer *hook_backend_alloc_buffer(gg_backend *backend, size_t size)
{
    return real.backend_alloc_buffer(watched_backend(backend), size);
}

static gg_buffer *hook_backend_alloc_ctx_tensors(void *context, gg_backend *backend)
{
    return real.backend_alloc_ctx_tensors(context, watched_backend(backend));
}

static gg_buffer *hook_backend_alloc_ctx_tensors_from_buft(void *context, gg_buffer_type *type)
{
    return real.backend_alloc_ctx_tensors_from_buft(context, watched_type(type));
}

static void *hook_gallocr_new(gg_buffer_type *type)
{
    return real.gallocr_new(watched_type(type));
}

// Inside a slot, the buffer is not finished yet: its maker goes on to change its type.
static gg_buffer *hook_backend_cpu_buffer_from_ptr(void *memory, size_t size)
{
    gg_buffer *buffer = real.backend_cpu_buffer_from_ptr(memory, size);
    if (shim_depth == 0)
        REC_LOCKED
            shim_watch_buffer(buffer, 0, REC_FOUND);
    return buffer;
}

static void hook_backend_buffer_free(gg_buffer *buffer)
{
    shim_watch *watch = buffer ? shim_find(buffer) : NULL;
    if (watch)
        REC_LOCKED {
            rec_buffer_free(watch->id);
            rec_table_drop(watch);
        }
    real.backend_buffer_free(buffer);
}

static void hook_backend_tensor_set_async(gg_backend *backend, gg_tensor *tensor, const void *data,
                                          size_t offset, size_t size)
{
    real.backend_tensor_set_async(watched_backend(backend), tensor, data, offset, size);
}

static int hook_backend_graph_compute(gg_backend *backend, gg_graph *graph)
{
    return real.backend_graph_compute(watched_backend(backend), graph);
}

static int hook_backend_graph_compute_async(gg_backend *backend, gg_graph *graph)
{
    return real.backend_graph_compute_async(watched_backend(backend), graph);
}

static gg_scheduler *hook_backend_sched_new(gg_backend **backends, gg_buffer_type **types,
                                            int count, size_t size, bool parallel, bool offload)
{
    for (int i = 0; i < count; i++) {
        watched_backend(backends[i]);
        watched_type(types ? types[i] : NULL);
    }
    return real.backend_sched_new(backends, types, count, size, parallel, offload);
}

// False if one of them is not watched.
static bool watch_backends(gg_scheduler *scheduler)
{
    bool all = true;
    for (int i = 0; i < shim_ggml.backend_sched_get_n_backends(scheduler); i++) {
        gg_backend *backend = shim_ggml.backend_sched_get_backend(scheduler, i);
        all &= shim_find_current(backend) || shim_find_current(watched_backend(backend));
    }
    return all;
}

// ggml's waiting form calls the other one, which then ends the graph before the wait.
static int run_scheduled(int (*compute)(gg_scheduler *, gg_graph *), gg_scheduler *scheduler,
                         gg_graph *graph)
{
    if (shim_depth > 0 || !rec_active() || (shim_open() && shim_open() != graph))
        return compute(scheduler, graph);
    if (!watch_backends(scheduler)) {
        REC_LOCKED
            rec_remark("the program uses tensor parallelism, so each part that a device computes "
                       "is a graph of its own");
        return compute(scheduler, graph);
    }
    if (!shim_open())
        shim_open_graph(graph, scheduler, NULL);
    int status = compute(scheduler, graph);
    shim_close_graph(status == 0);
    return status;
}

static int hook_backend_sched_graph_compute(gg_scheduler *scheduler, gg_graph *graph)
{
    return run_scheduled(real.backend_sched_graph_compute, scheduler, graph);
}

static int hook_backend_sched_graph_compute_async(gg_scheduler *scheduler, gg_graph *graph)
{
    return run_scheduled(real.backend_sched_graph_compute_async, scheduler, graph);
}

// Libraries that are opened locally may each bring a ggml of their own, and all of them now call
// us. Only the first is recorded; a call from another gets its own function.
typedef struct route {
    _Atomic(const void *) caller;
    const char *name;
    uf_function function;
} route;

enum { MAX_ROUTES = 512 };

static uf_function route_of(void *caller, const char *name)
{
    static route routes[MAX_ROUTES];
    static atomic_size_t route_count;
    for (size_t i = 0; i < UF_MIN(route_count, MAX_ROUTES); i++)
        if (routes[i].caller == caller && routes[i].name == name)
            return routes[i].function;
    uf_function function = find_loaded(caller, name);
    size_t index = route_count++;
    if (index < MAX_ROUTES) {
        routes[index].name = name;
        routes[index].function = function;
        routes[index].caller = caller;
    }
    return function;
}

// Within a call to another ggml, its own tail calls seem to come from us.
static _Thread_local void *other_caller;

// NULL if the call is for the ggml that is recorded.
static uf_function other_function(void *caller, const char *name, uf_function recorded)
{
    uf_function function = route_of(caller, name);
    if (function == recorded || !function)
        return NULL;
    REC_LOCKED
        rec_remark("the program uses a second copy of ggml, which is not recorded");
    return function;
}

static void restore_caller(void *const *outer)
{
    other_caller = *outer;
}

#define X(result, name, parameters, arguments, verb)                                               \
    REC_EXPORT result ggml_##name parameters;                                                      \
    result ggml_##name parameters                                                                  \
    {                                                                                              \
        __attribute__((cleanup(restore_caller))) void *outer = other_caller;                       \
        void *caller = outer ? outer : __builtin_return_address(0);                                \
        if (!ready)                                                                                \
            take_functions(find_loaded, caller);                                                   \
        uf_function other = other_function(caller, "ggml_" #name, (uf_function)real.name);         \
        other_caller = other ? caller : NULL;                                                      \
        verb(other ? (result(*) parameters)other : hook_##name) arguments;                         \
    }
GG_HOOKS(X)
#undef X

static uf_function find_hook(void *context, const char *wanted)
{
    (void)context;
#define X(result, name, parameters, arguments, verb)                                               \
    if (strcmp(wanted, "ggml_" #name) == 0)                                                        \
        return (uf_function)hook_##name;
    GG_HOOKS(X)
#undef X
    return NULL;
}

REC_EXPORT gg_attach unfuse_ggml_attach;

// NULL if the calls come here without the wrappers' help, or another ggml is being recorded.
gg_finder unfuse_ggml_attach(gg_finder find)
{
    if (uf_self_defines(find(NULL, "ggml_backend_dev_init")))
        return NULL;
    take_functions(find, NULL);
    return (uf_function)shim_ggml.abi.version == find(NULL, "ggml_version") ? find_hook : NULL;
}

void unfuse_ggml_begin(void *cgraph, const int32_t *program_order, uint64_t number)
{
    if (!ready || !rec_active())
        return;
    shim_close_graph(false);
    unfuse_graph_number(number);
    shim_open_graph(cgraph, NULL, program_order);
    shim_arrive();
}

void unfuse_ggml_end(void)
{
    shim_close_graph(true);
}

void unfuse_ggml_number(uint64_t number)
{
    unfuse_graph_number(number);
}
