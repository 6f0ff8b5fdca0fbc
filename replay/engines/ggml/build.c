#include "replay/engines/ggml/build.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/system.h"

#include <stdio.h>
#include <string.h>

// The capture library's hooks come first, as they would for a program linked to ggml.
static uf_function find_function(void *library, const char *name)
{
    uf_function own = uf_library_function(library, name);
    uf_function hook = own ? uf_library_function(NULL, name) : NULL;
    return hook ? hook : own;
}

static bool load_functions(uf_ggml_build *build, uf_error *error)
{
    const char *missing = NULL;
#define X(result, name, parameters)                                                                \
    build->name = (result(*) parameters)find_function(build->library, "ggml_" #name);              \
    missing = build->name ? missing : "ggml_" #name;
    GG_REPLAY_FUNCTIONS(X)
#undef X
    build->observe_begin = (void (*)(gg_graph *, const int32_t *, uint64_t))uf_library_function(
        NULL, "unfuse_ggml_begin");
    build->observe_end = uf_library_function(NULL, "unfuse_ggml_end");
    build->observe_number = (void (*)(uint64_t))uf_library_function(NULL, "unfuse_ggml_number");
    if (!gg_abi_load(&build->abi, find_function, build->library, error))
        return false;
    build->version = build->abi.version();
    build->commit = build->abi.commit();
    return !missing || uf_fail(error, UF_CANNOT_RUN, "this ggml has no %s", missing);
}

// The devices that libggml knows of. False if this build has no libggml.
static bool ask_registry(uf_ggml_build *build, uf_arena *arena, const char *folder)
{
    static const char *const module_places[] = {"", "/ggml", "/../bin", "/../libexec"};
    void *library = build->library;
    size_t (*backends)(void) = (size_t(*)(void))find_function(library, "ggml_backend_reg_count");
    size_t (*devices)(void) = (size_t(*)(void))find_function(library, "ggml_backend_dev_count");
    uf_function load = find_function(library, "ggml_backend_load_all_from_path");
    uf_function get = find_function(library, "ggml_backend_dev_get");
    if (!backends || !devices || !load || !get)
        return false;
    for (size_t i = 0; i < UF_COUNT(module_places) && backends() == 0; i++) {
        const char *modules = uf_arena_printf(arena, "%s%s", folder, module_places[i]);
        if (uf_is_dir(modules))
            ((void (*)(const char *))load)(modules);
    }
    for (size_t i = 0; i < devices(); i++)
        arrput(build->devices, ((gg_device * (*)(size_t)) get)(i));
    return true;
}

// "libggml-cpu-haswell.so" and "libggml-cpu-x64.so" are two variants of the backend "cpu".
static const char *backend_of(uf_arena *arena, const char *path)
{
    const char *name = strchr(uf_base_name(path), '-') + 1;
    return uf_arena_printf(arena, "%.*s", (int)strcspn(name, "-."), name);
}

typedef struct module {
    const char *backend;
    uf_function start;
    int score; // how well it suits this machine; 0 for not at all
} module;

static module open_module(uf_arena *arena, const char *path)
{
    uf_error error;
    void *library = uf_library_open(path, &error);
    if (!library) {
        uf_print_message(error.message);
        return (module){.backend = ""};
    }
    uf_function start = uf_library_function(library, "ggml_backend_init");
    int (*score)(void) = (int (*)(void))uf_library_function(library, "ggml_backend_score");
    return (module){backend_of(arena, path), start, !start ? 0 : score ? score() : 1};
}

// Does libggml's work: for each backend, starts the best variant that finds a device.
static void load_modules(uf_ggml_build *build, uf_arena *arena, const char **files)
{
    module *modules = UF_NEW(arena, module, arrlenu(files) + 1);
    for (size_t i = 0; i < arrlenu(files); i++)
        modules[i] = open_module(arena, files[i]);
    for (;;) {
        module *best = modules;
        for (size_t i = 0; i < arrlenu(files); i++)
            best = modules[i].score >= best->score ? &modules[i] : best;
        if (best->score <= 0)
            return;
        best->score = 0;
        gg_registry *registry = ((gg_registry * (*)(void)) best->start)();
        size_t count = registry ? build->backend_reg_dev_count(registry) : 0;
        for (size_t i = 0; i < count; i++)
            arrput(build->devices, build->backend_reg_dev_get(registry, i));
        for (size_t i = 0; count && i < arrlenu(files); i++)
            if (strcmp(modules[i].backend, best->backend) == 0)
                modules[i].score = 0;
    }
}

static void find_devices(uf_ggml_build *build, uf_arena *arena, const char *library)
{
    const char *folder = uf_dir_name(arena, library);
    bool registered = ask_registry(build, arena, folder);
    for (size_t i = 0; i < arrlenu(build->devices); i++) {
        int type = build->abi.backend_dev_type(build->devices[i]);
        if (type == GG_DEVICE_GPU || type == GG_DEVICE_INTEGRATED)
            return;
    }
    // libggml does not look into the folders in which applications keep their GPU backends.
    const char **files = uf_ggml_backend_files(arena, library);
    for (size_t i = arrlenu(files); registered && i-- > 0;)
        if (strcmp(uf_dir_name(arena, files[i]), folder) == 0 || strstr(files[i], "/../") ||
            strcmp(backend_of(arena, files[i]), "cpu") == 0)
            arrdel(files, i);
    load_modules(build, arena, files);
    arrfree(files);
}

bool uf_ggml_load(uf_ggml_build *build, const char *library, uf_error *error)
{
    build->library = uf_library_open(library, error);
    if (!build->library || !load_functions(build, error))
        return false;

    // Every release has the same sonames, so parts of two would mix without complaint.
    uf_arena arena = {0};
    const char *folder = uf_dir_name(&arena, library);
    const char *base = uf_library_path(uf_library_function(build->library, "ggml_init"));
    const char *own = uf_arena_printf(&arena, "%s/%s", folder, uf_base_name(base ? base : ""));
    bool ok =
        !base || !uf_is_file(own) || uf_same_file(own, base) ||
        uf_fail(error, UF_CANNOT_RUN, "%s loads %s, which belongs to another build", library, base);
    ok = ok && uf_map_file(base ? base : library, &build->base_file, error);
    if (ok)
        find_devices(build, &arena, library);
    uf_arena_free(&arena);
    return ok;
}

void uf_ggml_build_free(uf_ggml_build *build)
{
    arrfree(build->devices);
    uf_unmap_file(&build->base_file);
}

// ggml exports no counts, and a number past the end of a table aborts a Debug build. So a search
// goes beyond the entries that every release has only for a name that the library's file holds.
static bool library_contains(const uf_ggml_build *build, const char *before, size_t size,
                             const char *name)
{
    char text[128];
    memcpy(text, before, size);
    size_t length = size + (size_t)snprintf(text + size, sizeof text - size, "%s", name) + 1;
    return length <= sizeof text &&
           uf_find_bytes(build->base_file.data, build->base_file.size, text, length);
}

static bool is_in_library(const char *text)
{
    uf_function address;
    memcpy(&address, &text, sizeof address);
    return text && uf_library_path(address);
}

int uf_ggml_op_number(const uf_ggml_build *build, const char *family, const char *name)
{
    enum { MOST_OPS = 256, MOST_APPENDED = 64 };
    bool unary = strcmp(family, "UNARY") == 0, glu = strcmp(family, "GLU") == 0;
    const char *(*name_of)(int) = unary ? build->abi.unary_op_name
                                  : glu ? build->abi.glu_op_name
                                        : build->abi.op_name;
    const char *last = unary ? "GELU_ERF" : glu ? "GEGLU_QUICK" : "GLU";
    int number = 0;
    for (bool ended = false; !ended && number < MOST_OPS; number++) {
        const char *candidate = name_of(number);
        if (strcmp(candidate, name) == 0)
            return number;
        ended = strcmp(candidate, last) == 0;
    }
    // A linker may keep a name as the tail of another.
    if (!library_contains(build, "", 0, name))
        return -1;
    for (int end = number + MOST_APPENDED; number < end && is_in_library(name_of(number)); number++)
        if (strcmp(name_of(number), name) == 0)
            return number;
    return -1;
}

int uf_ggml_type_number(const uf_ggml_build *build, uf_type type)
{
    enum { IN_EVERY_RELEASE = 40, MOST_TYPES = 256 };
    static const char converter[] = "quantize_row_";
    for (int number = 0; number < MOST_TYPES; number++) {
        // "q2_0" is the tail of "tq2_0", in builds that have it and in those that do not.
        if (number == IN_EVERY_RELEASE && !library_contains(build, "", 1, type.name) &&
            !library_contains(build, converter, strlen(converter), type.name))
            break;
        const char *name = build->abi.type_name(number);
        if (!name || (number >= IN_EVERY_RELEASE && !is_in_library(name)) ||
            strcmp(name, type.name) != 0)
            continue;
        bool same =
            build->abi.blck_size(number) == type.block && build->abi.type_size(number) == type.size;
        return same ? number : -1;
    }
    return -1;
}
