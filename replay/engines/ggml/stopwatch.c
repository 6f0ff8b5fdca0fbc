// GPU times on CUDA, whose kernels only the build itself can launch. Each recorded group of nodes
// is computed on its own, with an event after it. The stream is held back until a batch of groups
// is queued, so that no time spent on launching shows between two events.
#include "core/os/system.h"
#include "replay/engines/ggml/internal.h"

#include <stdatomic.h>

// Few enough launches for the driver's queue, which blocks the host when it is full.
enum { BATCH = 64 };
// Some ops make the backend wait for its own stream.
#define LONGEST_HOLD 0.02

// struct ggml_backend_event. ggml's own CUDA events keep no time, so ours take their place.
typedef struct gg_event {
    gg_device *device;
    void *handle;
} gg_event;

// clang-format off
#define DRIVER_FUNCTIONS(X) \
    X(cuStreamCreate, (void **, unsigned)) \
    X(cuStreamDestroy_v2, (void *)) \
    X(cuLaunchHostFunc, (void *, void (*)(void *), void *)) \
    X(cuEventCreate, (void **, unsigned)) \
    X(cuEventDestroy_v2, (void *)) \
    X(cuEventRecord, (void *, void *)) \
    X(cuEventElapsedTime, (float *, void *, void *))
#define EVENT_FUNCTIONS(X) \
    X(gg_event *, event_new, (gg_device *)) \
    X(void, event_free, (gg_event *)) \
    X(void, event_record, (gg_event *, gg_backend *)) \
    X(void, event_wait, (gg_backend *, gg_event *))
// clang-format on

typedef struct stopwatch {
#define X(name, parameters) int(*name) parameters;
    DRIVER_FUNCTIONS(X)
#undef X
#define X(result, name, parameters) result(*name) parameters;
    EVENT_FUNCTIONS(X)
#undef X
    void *stream;
    gg_event gate, marks[BATCH + 1];
    atomic_bool queued;
} stopwatch;

static bool find_functions(stopwatch *w, const uf_ggml_build *build, uf_error *error)
{
    void *driver = uf_library_open("libcuda.so.1", error);
    driver = driver ? driver : uf_library_open("nvcuda.dll", error);
    bool found = driver;
#define X(name, parameters)                                                                        \
    found = found && (w->name = (int(*) parameters)uf_library_function(driver, #name));
    DRIVER_FUNCTIONS(X)
#undef X
#define X(result, name, parameters)                                                                \
    found = found && (w->name = (result(*) parameters)uf_library_function(build->library,          \
                                                                          "ggml_backend_" #name));
    EVENT_FUNCTIONS(X)
#undef X
    *error = (uf_error){0};
    return found || uf_fail(error, UF_CANNOT_RUN, "the CUDA driver or ggml has no events to time");
}

static bool start(stopwatch *w, gg_device *device, uf_error *error)
{
    enum { NON_BLOCKING = 1 };
    // Making one of ggml's events makes its device the current one.
    w->event_free(w->event_new(device));
    w->gate.device = device;
    bool ok = w->cuStreamCreate(&w->stream, NON_BLOCKING) == 0 &&
              w->cuEventCreate(&w->gate.handle, 0) == 0;
    for (size_t i = 0; ok && i < UF_COUNT(w->marks); i++) {
        w->marks[i].device = device;
        ok = w->cuEventCreate(&w->marks[i].handle, 0) == 0;
    }
    return ok || uf_fail(error, UF_CANNOT_RUN, "the CUDA driver cannot make events to time");
}

static void stop(stopwatch *w)
{
    for (size_t i = 0; i < UF_COUNT(w->marks) && w->marks[i].handle; i++)
        w->cuEventDestroy_v2(w->marks[i].handle);
    if (w->gate.handle)
        w->cuEventDestroy_v2(w->gate.handle);
    if (w->stream)
        w->cuStreamDestroy_v2(w->stream);
}

static void hold(void *context)
{
    stopwatch *w = context;
    for (double end = uf_now() + LONGEST_HOLD; !w->queued && uf_now() < end;)
        ;
}

// Fills in the seconds of `times`.
static bool time_batch(uf_ggml_engine *engine, stopwatch *w, uf_slice slice, uf_timing *times,
                       size_t count, uf_error *error)
{
    gg_backend *backend = hmgetp(engine->instances, slice.backend)->backend;
    w->queued = false;
    bool ok = true, timed = w->cuLaunchHostFunc(w->stream, hold, w) == 0 &&
                            w->cuEventRecord(w->gate.handle, w->stream) == 0;
    w->event_wait(backend, &w->gate);
    w->event_record(&w->marks[0], backend);
    for (size_t i = 0; ok && i < count; i++) {
        slice.first = times[i].first;
        slice.count = times[i].count;
        ok = uf_ggml_compute(engine, &slice, error);
        w->event_record(&w->marks[i + 1], backend);
    }
    w->queued = true;
    uf_ggml_sync(engine, slice.backend);
    for (size_t i = 0; ok && timed && i < count; i++) {
        float milliseconds = 0;
        timed =
            w->cuEventElapsedTime(&milliseconds, w->marks[i].handle, w->marks[i + 1].handle) == 0;
        times[i].seconds = milliseconds / 1e3;
    }
    return ok && (timed || uf_fail(error, UF_CANNOT_RUN, "the CUDA driver gave no time"));
}

// A node that belongs to no group runs with the next that does.
static void list_groups(uf_ggml_engine *engine, const uf_slice *slice)
{
    uf_arena arena = {0};
    const uf_attribution *seen = uf_attribute(&arena, engine->catalog, slice->step);
    int32_t first = slice->first, end = first + slice->count;
    for (int32_t node = first; node < end; node++) {
        if (!uf_does_work(&slice->graph->tensors[first]))
            first++;
        if (seen->group_of[node] == UF_NO_GROUP)
            continue;
        const uf_group *group = &seen->groups[seen->group_of[node]];
        node = UF_MIN(group->nodes[group->node_count - 1], end - 1);
        const char *kernel = seen->kernels[group->main_command]->pipeline->name;
        arrput(engine->times, ((uf_timing){kernel, first, node + 1 - first, 0}));
        first = node + 1;
    }
    uf_arena_free(&arena);
}

bool uf_ggml_compute_timed(uf_ggml_engine *engine, const uf_slice *slice, uf_error *error)
{
    const uf_ggml_instance *instance = uf_ggml_instance_for(engine, slice->backend, error);
    if (!instance)
        return false;
    if (instance->device == engine->cpu)
        return uf_ggml_compute(engine, slice, error);
    if (uf_ggml_profile(engine, instance->device) != &uf_cuda_profile)
        return uf_fail(error, UF_CANNOT_RUN, "unfuse cannot time the kernels of %s",
                       engine->build.abi.backend_dev_name(instance->device));
    size_t done = arrlenu(engine->times);
    list_groups(engine, slice);
    stopwatch w = {0};
    bool ok = uf_ggml_placed_graph(engine, slice->graph, error) &&
              find_functions(&w, &engine->build, error) && start(&w, instance->device, error);
    for (; ok && done < arrlenu(engine->times); done += BATCH)
        ok = time_batch(engine, &w, *slice, engine->times + done,
                        UF_MIN(arrlenu(engine->times) - done, (size_t)BATCH), error);
    stop(&w);
    return ok;
}

bool uf_ggml_take_times(uf_engine *base, uf_timing **times, uf_error *error)
{
    uf_ggml_engine *engine = (uf_ggml_engine *)base;
    (void)error;
    for (size_t i = 0; i < arrlenu(engine->times); i++)
        arrput(*times, engine->times[i]);
    arrclear(engine->times);
    return true;
}
