// The hooks on ggml's public functions. Each looks only at arguments that probe.c has checked.
#include "capture/ggml/shim.h"
#include "capture/unfuse.h"
#include "core/os/self.h"

static void device_first(uf_call *call)
{
    REC_LOCKED
        shim_watch_device(shim_pointer(call, 0));
}

static void watch_type(gg_buffer_type *type)
{
    REC_LOCKED
        shim_watch_buffer_type(type);
}

static void type_first(uf_call *call)
{
    watch_type(shim_pointer(call, 0));
}

static void type_second(uf_call *call)
{
    watch_type(shim_pointer(call, 1));
}

// One that a backend uses inside its own calls is that backend's business.
static bool watch_backend(gg_backend *backend)
{
    if (shim_depth == 0 && !shim_find_current(backend))
        REC_LOCKED
            shim_watch_backend(backend);
    return shim_find_current(backend) != NULL;
}

static void backend_first(uf_call *call)
{
    watch_backend(shim_pointer(call, 0));
}

static void graph_computed(uf_call *call)
{
    backend_first(call);
    shim_forward_public(call);
}

static void backend_second(uf_call *call)
{
    watch_backend(shim_pointer(call, 1));
}

// Inside a slot, the buffer is not finished yet: its maker goes on to change its type.
static void memory_wrapped(uf_call *call)
{
    gg_buffer *buffer = uf_call_forward(call).pointer;
    if (shim_depth == 0)
        REC_LOCKED
            shim_watch_buffer(buffer, 0, REC_FOUND);
}

static void buffer_freed(uf_call *call)
{
    shim_watch *watch = shim_find(shim_pointer(call, 0));
    if (watch && watch->is_buffer)
        REC_LOCKED {
            rec_buffer_free(watch->id);
            rec_table_drop(watch);
        }
}

static void scheduler_made(uf_call *call)
{
    gg_backend **backends = shim_pointer(call, 0);
    gg_buffer_type **types = shim_pointer(call, 1);
    for (int i = 0; i < (int)shim_number(call, 2); i++) {
        watch_backend(backends[i]);
        watch_type(types ? types[i] : NULL);
    }
}

static bool watch_backends(gg_scheduler *scheduler)
{
    bool all = true;
    for (int i = 0; i < shim_ggml.backend_sched_get_n_backends(scheduler); i++)
        all &= watch_backend(shim_ggml.backend_sched_get_backend(scheduler, i));
    return all;
}

// The outermost call in which this thread has a graph split or allocated, or NULL.
static _Thread_local const uf_call *planning;

static void graph_planned(uf_call *call)
{
    if (planning)
        return;
    planning = call;
    uf_call_forward(call);
    planning = NULL;
}

// A graph that is only planned is not recorded, unless one of ggml's assertions fails over it.
static void aborted(uf_call *call)
{
    (void)call;
    if (planning && !shim_open() && watch_backends(shim_pointer(planning, 0)))
        shim_open_graph(shim_pointer(planning, 1), shim_pointer(planning, 0), NULL);
    planning = NULL;
    shim_begin_graph_last();
}

// ggml's waiting form calls the other one, which then ends the graph before the wait.
static void graph_scheduled(uf_call *call)
{
    gg_scheduler *scheduler = shim_pointer(call, 0);
    gg_graph *graph = shim_pointer(call, 1);
    if (shim_depth > 0 || (shim_open() && shim_open() != graph))
        return;
    if (!watch_backends(scheduler)) {
        REC_LOCKED
            rec_note("the program uses tensor parallelism, so each part that a device computes "
                     "is a graph of its own");
        shim_forward_public(call);
        return;
    }
    if (!shim_open())
        shim_open_graph(graph, scheduler, NULL);
    shim_close_graph((int)uf_call_forward(call).number == 0);
}

typedef struct hook {
    uf_thunk exported;
    uf_handler *handler;
    const char *name;
    size_t offset; // of ggml's own function in a shim_library
} hook;

static void enter(uf_call *call);

#define X(name, handler)                                                                           \
    UF_THUNK_VARIABLE static hook name##_hook = {                                                  \
        {enter, NULL}, handler, "ggml_" #name, offsetof(shim_library, hooked.name)};               \
    UF_EXPORT_THUNK(ggml_##name, name##_hook);
GG_HOOKS(X)
#undef X

static uf_function own_function(const shim_library *ggml, const hook *called)
{
    return *(const uf_function *)((const char *)ggml + called->offset);
}

uf_function shim_linked_hook(void *context, const char *name)
{
    (void)context;
#define X(name, handler) &name##_hook,
    static const hook *const hooks[] = {GG_HOOKS(X)};
#undef X
    for (size_t i = 0; i < UF_COUNT(hooks); i++)
        if (strcmp(name, hooks[i]->name) == 0)
            return uf_thunk_for(hooks[i]->handler, own_function(&shim_ggml, hooks[i]));
    return NULL;
}

// Another preloaded library may stand between us and ggml, with only some of its functions.
static uf_function find_loaded(void *caller, const char *name)
{
    void *library = uf_self_find_library(name, caller);
    return library ? uf_library_function(library, name) : NULL;
}

// Libraries that are opened locally may each bring a ggml of their own, and all of them now call
// us. Each caller gets the function that it would have had.
static uf_function function_for(const void *caller, const hook *called)
{
    enum { MAX_ROUTES = 512 };
    static struct {
        _Atomic(const void *) caller;
        const hook *called;
        uf_function function;
    } routes[MAX_ROUTES];
    static atomic_size_t route_count;
    for (size_t i = 0; i < UF_MIN(route_count, MAX_ROUTES); i++)
        if (routes[i].caller == caller && routes[i].called == called)
            return routes[i].function;
    // A tail call in a function that we have called seems to come from us.
    uf_function function = uf_self_holds(caller) ? own_function(&shim_ggml, called)
                                                 : find_loaded((void *)caller, called->name);
    size_t index = route_count++;
    if (index < MAX_ROUTES) {
        routes[index].called = called;
        routes[index].function = function;
        routes[index].caller = caller;
    }
    return function;
}

static void enter(uf_call *call)
{
    const hook *called = (const hook *)call->thunk;
    if (shim_examined) {
        call->target = own_function(shim_examined, called);
        return;
    }
    bool recording = shim_adopt(find_loaded, (void *)uf_call_origin(call), shim_examine);
    call->target = function_for(uf_call_origin(call), called);
    if (!recording || !call->target)
        return;
    if (call->target == own_function(&shim_ggml, called))
        called->handler(call);
    else
        shim_note_second_copy();
}

void unfuse_ggml_begin(void *cgraph, const int32_t *program_order, uint64_t number)
{
    if (!shim_is_recording())
        return;
    shim_close_graph(false);
    unfuse_graph_number(number);
    shim_open_graph(cgraph, NULL, program_order);
    shim_begin_graph();
}

void unfuse_ggml_end(void)
{
    shim_close_graph(true);
}

void unfuse_ggml_number(uint64_t number)
{
    unfuse_graph_number(number);
}
