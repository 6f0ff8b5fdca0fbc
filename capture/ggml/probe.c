// Finds slots by behaviour: objects are filled with distinct stubs, a public function is called on
// them, and the stub that it reaches is the slot.
#include "capture/ggml/probe.h"

#include "core/os/isolate.h"
#include "core/os/self.h"
#include "core/os/thunk.h"

#include <string.h>

typedef enum kind { BACKEND, BUFFER, TYPE, DEVICE, REGISTRY, KINDS } kind;
enum { PLACES = 48, MOST_ARGUMENTS = 8 };
// Slots that move no data and are not looked for: four for graph plans, and a buffer's free,
// get_base, init_tensor and reset.
enum { HARMLESS_SLOTS = 4 };

// clang-format off
static const char *const names[] = {
#define X(name, handler) "ggml_" #name,
    GG_HOOKS(X)
#undef X
#define X(result, name, parameters) "ggml_" #name,
    GG_BASE_FUNCTIONS(X) GG_SHIM_FUNCTIONS(X)
#undef X
#define X(name) "ggml_" #name,
    GG_PROBED_FUNCTIONS(X)
#undef X
};
// clang-format on

typedef struct probing {
    const gg_abi *ggml;
    // Looked up beforehand, since the copy of the process cannot take the dynamic linker's lock.
    uf_function functions[UF_COUNT(names)];
    gg_slots slots;
    const char *doubt; // the function that is being tried; NULL when all have been
} probing;

typedef struct experiment {
    const char *function;
    kind object;  // whose slot it should reach
    size_t *slot; // where to note that; NULL if any slot will do
    uintptr_t given[MOST_ARGUMENTS];
    uintptr_t expected[MOST_ARGUMENTS]; // by the slot, after the object itself; 0 for anything
    bool optional;                      // not every release has the function
} experiment;

// All of this is used only by isolated work.
static probing *state;
static uf_word objects[KINDS][PLACES], answers[KINDS][PLACES];
static bool known[KINDS][PLACES];
static const experiment *running;
static bool scheduling; // so that many slots are called, of which we want one
static struct {
    bool happened, as_expected;
    size_t place;
} hit;
static gg_tensor *node;
static char data[256];
// Stands for a list of pointers that starts with `data`.
static const uintptr_t data_list = UINTPTR_MAX;

static uf_function function_named(const char *name)
{
    for (size_t i = 0; i < UF_COUNT(names); i++)
        if (strcmp(names[i] + strlen("ggml_"), name) == 0)
            return state->functions[i];
    return NULL;
}

// Arguments that a later release has added are 0.
static uf_word call(const char *name, const uintptr_t given[MOST_ARGUMENTS])
{
    typedef uintptr_t word;
    typedef uf_word wide(word, word, word, word, word, word, word, word, word, word, word, word);
    return ((wide *)function_named(name))(given[0], given[1], given[2], given[3], given[4],
                                          given[5], given[6], given[7], 0, 0, 0, 0);
}

#define CALL(name, ...) call(name, (uintptr_t[MOST_ARGUMENTS]){__VA_ARGS__})

static uintptr_t address(const void *pointer)
{
    return (uintptr_t)pointer;
}

static bool starts_with(void *const *list, const void *first)
{
    return uf_self_can_read(list) && *list == first;
}

static bool has_expected_arguments(const uf_call *made, kind object)
{
    bool same = uf_call_argument(made, 0).pointer == objects[object];
    for (int i = 0; i < MOST_ARGUMENTS; i++) {
        uintptr_t expected = running->expected[i];
        uf_word actual = uf_call_argument(made, i + 1);
        same &= expected == data_list ? starts_with(actual.pointer, data)
                                      : !expected || actual.number == expected;
    }
    return same;
}

// The optimiser is the one unknown slot that a scheduler shows the graph to before it allocates.
static bool ends_scheduling(const uf_call *made, kind object, size_t place)
{
    const gg_graph *split = uf_call_argument(made, 1).pointer;
    bool candidate = !known[object][place] || place == state->slots.backend.optimize;
    if (object == BACKEND && candidate && uf_self_can_read(split) &&
        starts_with((void **)split->nodes, node)) {
        state->slots.backend.optimize = place;
        return known[BACKEND][place] = true;
    }
    return object == TYPE && place == state->slots.buffer_type.alloc;
}

static void stub(uf_call *made)
{
    size_t number = (uf_word){.function = made->target}.number;
    kind object = (kind)(number / PLACES);
    hit.place = number % PLACES;
    hit.happened =
        scheduling ? ends_scheduling(made, object, hit.place) : object == running->object;
    if (hit.happened) {
        hit.as_expected = scheduling || has_expected_arguments(made, object);
        uf_abandon_step();
    }
    made->target = NULL;
    made->result = answers[object][hit.place];
}

static void start(void *unused)
{
    (void)unused;
    call(running->function, running->given);
}

// Whether the function reached a slot.
static bool run(const experiment *tried)
{
    running = tried;
    state->doubt = tried->function;
    hit.happened = false;
    uf_try_step(start, NULL);
    return hit.happened;
}

// The place of the field that a getter returns, or 0.
static size_t field(kind object, const char *getter)
{
    state->doubt = getter;
    uf_word value = CALL(getter, address(objects[object]));
    for (size_t place = 1; place < PLACES; place++)
        if (objects[object][place].number == value.number)
            return place;
    return 0;
}

// An object's table ends where its link to another object is. Returns that place, or 0.
static size_t link(kind object, const char *getter, kind to)
{
    size_t place = field(object, getter);
    if (place) {
        memset(&objects[object][place], 0, (PLACES - place) * sizeof(uf_word));
        objects[object][place].pointer = objects[to];
    }
    return place;
}

static size_t unknown_slots(kind object, size_t first, size_t end)
{
    size_t count = 0;
    for (size_t place = first; place < end; place++)
        count += !known[object][place];
    return count - UF_MIN(count, (size_t)HARMLESS_SLOTS);
}

// A function that has lost its slot reaches that of an earlier experiment.
static bool find_slot(const experiment *tried)
{
    state->doubt = tried->function;
    if (!function_named(tried->function))
        return tried->optional;
    if (!run(tried))
        return false;
    if (tried->slot && known[tried->object][hit.place])
        return true;
    if (tried->slot) {
        *tried->slot = hit.place;
        known[tried->object][hit.place] = true;
    }
    return hit.as_expected;
}

// An object may leave a slot empty. The function must not then fall back on one that we miss.
static bool falls_back_on_known_slot(const experiment *tried)
{
    if (!tried->slot || !*tried->slot)
        return true;
    uf_word *slot = &objects[tried->object][*tried->slot], before = *slot;
    slot->pointer = NULL;
    bool ok = !run(tried) || known[tried->object][hit.place];
    *slot = before;
    return ok;
}

static bool find_optimiser(const char *compute, gg_context *context)
{
    const gg_abi *ggml = state->ggml;
    gg_tensor *leaf = ggml->new_tensor_2d(context, 0, 4, 1);
    gg_graph *graph = ggml->new_graph(context);
    node = ggml->add(context, leaf, leaf);
    ggml->build_forward_expand(graph, node);
    void *backends[] = {objects[BACKEND]}, *types[] = {objects[TYPE]};
    scheduling = true;
    state->doubt = "backend_sched_new";
    uintptr_t scheduler =
        CALL("backend_sched_new", address(backends), address(types), 1, 2048).number;
    if ((int)CALL("backend_sched_get_n_backends", scheduler).number != 1 ||
        CALL("backend_sched_get_backend", scheduler).pointer != objects[BACKEND])
        return false;
    bool ok = run(&(experiment){compute, .given = {scheduler, address(graph)}});
    scheduling = false;
    return ok;
}

static gg_tensor *fake_tensor(gg_context *context)
{
    gg_tensor *tensor = state->ggml->new_tensor_2d(context, 0, 64, 1);
    tensor->buffer = (gg_buffer *)objects[BUFFER];
    tensor->data = data;
    return tensor;
}

static void find_slots(void *shared, gg_context *context)
{
    state = shared;
    scheduling = false;
    memset(known, 0, sizeof known);
    for (size_t i = 0; i < (size_t)KINDS * PLACES; i++) {
        objects[i / PLACES][i % PLACES].function = uf_thunk_for(stub, (uf_word){i}.function);
        // Enough for a scheduler: every size and alignment is 256, and a device supports all.
        answers[i / PLACES][i % PLACES].number = i / PLACES == TYPE ? 256 : i / PLACES == DEVICE;
    }
    size_t size = field(BUFFER, "backend_buffer_get_size");
    size_t buffer_end = size ? link(BUFFER, "backend_buffer_get_type", TYPE) : 0;
    size_t backend_end = buffer_end ? link(BACKEND, "backend_get_device", DEVICE) : 0;
    if (!backend_end || !link(TYPE, "backend_buft_get_device", DEVICE) ||
        !link(DEVICE, "backend_dev_backend_reg", REGISTRY))
        return;
    objects[BUFFER][size].number = sizeof data;

    gg_slots *s = &state->slots;
    gg_tensor *from[] = {fake_tensor(context)}, *to[] = {fake_tensor(context)};
    void *event[] = {objects[DEVICE], NULL, NULL, NULL};
    size_t offsets[] = {8}, sizes[] = {16}, zeros[] = {0}, name, type_name, device_type, wait;
    const uintptr_t b = address(objects[BACKEND]), d = address(objects[DEVICE]),
                    type = address(objects[TYPE]), buffer = address(objects[BUFFER]),
                    t = address(*to), f = address(*from), bytes = address(data),
                    graph = address(state->ggml->new_graph(context)), e = address(event);
    state->ggml->new_tensor_2d(context, 0, 4, 1); // for the functions that allocate a context
    name = type_name = device_type = wait = 0;
    // clang-format off
#define LISTS address(to), bytes, address(offsets), address(sizes), address(zeros), 1
#define SLOT_LISTS address(to), data_list, address(offsets), address(sizes), 1
#define ROWS t, bytes, 8, 16, 3, 32, 24
    const experiment experiments[] = {
        {"backend_reg_dev_get", REGISTRY, &s->registry.device, {address(objects[REGISTRY])}, {0}, false},
        {"backend_dev_type", DEVICE, &device_type, {d}, {0}, false},
        {"backend_dev_init", DEVICE, &s->device.init, {d}, {0}, false},
        {"backend_dev_buffer_type", DEVICE, &s->device.buffer_type, {d}, {0}, false},
        {"backend_dev_host_buffer_type", DEVICE, &s->device.host_buffer_type, {d}, {0}, false},
        {"backend_dev_buffer_from_host_ptr", DEVICE, &s->device.buffer_from_host, {d, bytes, 16}, {0}, false},
        {"backend_event_synchronize", DEVICE, &s->device.event_synchronize, {e}, {e}, false},
        {"backend_alloc_buffer", DEVICE, NULL, {b, 16}, {0}, false},
        {"backend_alloc_ctx_tensors", DEVICE, NULL, {address(context), b}, {0}, false},
        {"backend_buft_name", TYPE, &type_name, {type}, {0}, false},
        {"backend_buft_alloc_buffer", TYPE, &s->buffer_type.alloc, {type, 16}, {0}, false},
        {"backend_buft_alloc_buffer_n", TYPE, &s->buffer_type.alloc_n, {type, address(to), 1}, {address(to), 1}, true},
        {"backend_alloc_ctx_tensors_from_buft", TYPE, NULL, {address(context), type}, {0}, false},
        {"gallocr_new", TYPE, NULL, {type}, {0}, false},
        {"backend_buffer_clear", BUFFER, &s->buffer.clear, {buffer, 7}, {7}, false},
        {"backend_tensor_memset", BUFFER, &s->buffer.memset, {t, 7, 8, 16}, {t, 7, 8, 16}, false},
        {"backend_tensor_set_n", BUFFER, &s->buffer.set_n, {LISTS}, {SLOT_LISTS}, true},
        {"backend_tensor_get_n", BUFFER, &s->buffer.get_n, {LISTS}, {SLOT_LISTS}, true},
        {"backend_tensor_copy_n", BUFFER, &s->buffer.copy_n, {address(from), address(to), 1}, {address(from), address(to), 1}, true},
        {"backend_tensor_set", BUFFER, &s->buffer.set, {t, bytes, 8, 16}, {t, bytes, 8, 16}, false},
        {"backend_tensor_get", BUFFER, &s->buffer.get, {t, bytes, 8, 16}, {t, bytes, 8, 16}, false},
        {"backend_tensor_set_2d", BUFFER, &s->buffer.set_2d, {ROWS}, {ROWS}, true},
        {"backend_tensor_get_2d", BUFFER, &s->buffer.get_2d, {ROWS}, {ROWS}, true},
        {"backend_tensor_copy", BUFFER, &s->buffer.copy, {f, t}, {f, t}, false},
        {"backend_name", BACKEND, &name, {b}, {0}, false},
        {"backend_free", BACKEND, &s->backend.free, {b}, {0}, false},
        {"backend_synchronize", BACKEND, &s->backend.synchronize, {b}, {0}, false},
        {"backend_event_record", BACKEND, &s->backend.event_record, {e, b}, {e}, false},
        {"backend_event_wait", BACKEND, &wait, {b, e}, {0}, false},
        {"backend_graph_compute_async", BACKEND, &s->backend.compute, {b, graph}, {graph}, false},
        {"backend_graph_compute", BACKEND, NULL, {b, graph}, {graph}, false},
        {"backend_tensor_set_async", BACKEND, &s->backend.set_async, {b, t, bytes, 8, 16}, {t, bytes, 8, 16}, false},
        {"backend_tensor_get_async", BACKEND, &s->backend.get_async, {b, t, bytes, 8, 16}, {t, bytes, 8, 16}, false},
        {"backend_tensor_set_2d_async", BACKEND, &s->backend.set_2d_async, {b, ROWS}, {ROWS}, true},
        {"backend_tensor_get_2d_async", BACKEND, &s->backend.get_2d_async, {b, ROWS}, {ROWS}, true},
        {"backend_tensor_copy_async", BACKEND, &s->backend.copy_async, {b, b, f, t}, {b, f, t}, false},
    };
    // clang-format on
    for (size_t i = 0; i < UF_COUNT(experiments); i++)
        if (!find_slot(&experiments[i]))
            return;

    answers[DEVICE][device_type].number = GG_DEVICE_CPU;
    answers[DEVICE][s->device.buffer_type].number = type;
    answers[BACKEND][name].number = answers[TYPE][type_name].number = address("probe");
    if (!find_optimiser("backend_sched_graph_compute", context) ||
        !find_optimiser("backend_sched_graph_compute_async", context))
        return;
    s->backend.context = backend_end + 1;
    s->unknown = unknown_slots(BACKEND, 1, backend_end) + unknown_slots(BUFFER, 0, buffer_end);
    for (size_t i = 0; s->unknown && i < UF_COUNT(experiments); i++)
        if (!falls_back_on_known_slot(&experiments[i]))
            return;
    state->doubt = NULL;
}

bool gg_probe(const gg_abi *abi, gg_finder find, void *context, gg_slots *slots, uf_error *error)
{
    probing shared = {.ggml = abi, .doubt = "init"};
    for (size_t i = 0; i < UF_COUNT(names); i++)
        shared.functions[i] = find(context, names[i]);
    if (!gg_experiment(abi, find_slots, &shared, sizeof shared, error))
        return false;
    *slots = shared.slots;
    for (size_t i = 0; shared.doubt && i < UF_COUNT(names); i++)
        if (!shared.functions[i] && strcmp(names[i] + strlen("ggml_"), shared.doubt) == 0)
            return uf_fail(error, UF_CANNOT_RUN, "this ggml has no function %s", names[i]);
    return !shared.doubt ||
           uf_fail(error, UF_CANNOT_RUN, "ggml_%s does not reach the backend as unfuse expects",
                   shared.doubt);
}
