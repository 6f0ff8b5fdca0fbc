#include "replay/ggml/build.h"

#include "core/base/text.h"
#include "core/os/file.h"

#include <string.h>

static const char *library_in(uf_arena *arena, const char *folder)
{
    static const char *const names[] = {"libggml.so", "libggml.so.0"};
    for (size_t i = 0; i < UF_COUNT(names); i++) {
        const char *path = uf_arena_printf(arena, "%s/%s", folder, names[i]);
        if (uf_is_file(path))
            return path;
    }
    return NULL;
}

const char *uf_ggml_find(uf_arena *arena, const char *given, uf_error *error)
{
    static const char *const places[] = {
        "",
        "/lib",
        "/lib64",
        "/lib/x86_64-linux-gnu",
        "/lib/aarch64-linux-gnu",
        "/bin",
        "/build/bin",
        "/src",
        "/build/src",
        "/../lib",
    };
    const char *real = uf_real_path(arena, given);
    if (!real) {
        uf_error_set(error, UF_BAD_INPUT, "there is no ggml at %s: no such file or folder", given);
        return NULL;
    }
    bool is_folder = uf_is_dir(real);
    if (!is_folder && uf_starts_with(uf_base_name(real), "libggml.so"))
        return real;
    // Any other file of a build, such as libllama.so or a program, leads to its libggml.
    bool is_bin = !is_folder || strcmp(uf_base_name(real), "bin") == 0;
    const char *top = is_folder ? real : uf_dir_name(arena, real);
    for (size_t i = 0; i < UF_COUNT(places) - !is_bin; i++) {
        const char *folder = uf_real_path(arena, uf_arena_printf(arena, "%s%s", top, places[i]));
        const char *library = folder ? library_in(arena, folder) : NULL;
        if (library)
            return library;
    }
    uf_error_set(error, UF_BAD_INPUT,
                 "there is no libggml.so in %s; replay needs a build with -DBUILD_SHARED_LIBS=ON",
                 given);
    return NULL;
}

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
    return gg_abi_load(&build->abi, find_function, build->library, error) &&
           (!missing || uf_fail(error, UF_CANNOT_RUN, "this ggml has no %s", missing));
}

bool uf_ggml_load(uf_ggml_build *build, const char *library, uf_error *error)
{
    static const char *const module_places[] = {"", "/ggml", "/../bin", "/../libexec"};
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
    for (size_t i = 0; ok && i < UF_COUNT(module_places) && build->backend_reg_count() == 0; i++) {
        const char *modules = uf_arena_printf(&arena, "%s%s", folder, module_places[i]);
        if (uf_is_dir(modules))
            build->backend_load_all_from_path(modules);
    }
    uf_arena_free(&arena);
    return ok;
}

// ggml exports no counts and checks no ranges, and forks append to its tables. So a search that
// finds nothing goes a little past the known end, and reads only what points into a library.
static bool is_name(const char *candidate, const char *name)
{
    uf_function address;
    memcpy(&address, &candidate, sizeof address);
    return candidate && uf_library_path(address) && strcmp(candidate, name) == 0;
}

int uf_ggml_op_number(const uf_ggml_build *build, const char *family, const char *name)
{
    enum { MOST_OPS = 256, PAST_THE_END = 16 };
    bool unary = strcmp(family, "UNARY") == 0, glu = strcmp(family, "GLU") == 0;
    const char *(*name_of)(int) = unary ? build->abi.unary_op_name
                                  : glu ? build->abi.glu_op_name
                                        : build->abi.op_name;
    const char *last = unary ? "TRUNC" : glu ? "GEGLU_QUICK" : "GLU";
    int number = 0;
    for (bool ended = false; !ended && number < MOST_OPS; number++) {
        const char *candidate = name_of(number);
        if (strcmp(candidate, name) == 0)
            return number;
        ended = strcmp(candidate, last) == 0 ||
                (unary && number == 14 && strcmp(candidate, "GELU_ERF") == 0);
    }
    for (int end = number + PAST_THE_END; number < end; number++)
        if (is_name(name_of(number), name))
            return number;
    return -1;
}

int uf_ggml_type_number(const uf_ggml_build *build, uf_type type)
{
    enum { IN_EVERY_RELEASE = 40, MOST_TYPES = 64 };
    for (int number = 0; number < MOST_TYPES; number++) {
        if (build->abi.blck_size(number) != type.block || build->abi.type_size(number) != type.size)
            continue;
        const char *name = build->abi.type_name(number);
        if (number < IN_EVERY_RELEASE ? strcmp(name, type.name) == 0 : is_name(name, type.name))
            return number;
    }
    return -1;
}
