#include "replay/protocol/ggml_folder.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/file.h"
#include "core/os/system.h"

#include <string.h>

// Enough for node_modules/@scope/package/bins/flavour, and little enough for a home folder.
enum { DEEPEST = 5, MOST_FOLDERS = 20000 };

static bool is_library(const char *name, const char *prefix)
{
    const char *suffix = strstr(name, uf_platform.library_suffix);
    suffix = suffix ? suffix + strlen(uf_platform.library_suffix) : NULL;
    return uf_starts_with(name, uf_platform.library_prefix) &&
           uf_starts_with(name + strlen(uf_platform.library_prefix), prefix) && suffix &&
           !suffix[strspn(suffix, ".0123456789")];
}

// Of several names for a library, the shortest is the one that a linker would take.
static const char *named(uf_arena *arena, const char *folder, char **names, const char *prefix)
{
    const char *best = NULL;
    for (; *names; names++) {
        const char *path =
            is_library(*names, prefix) ? uf_arena_printf(arena, "%s/%s", folder, *names) : NULL;
        if (path && uf_is_file(path) && (!best || strlen(path) < strlen(best)))
            best = path;
    }
    return best;
}

static const char *library_in(uf_arena *arena, const char *folder)
{
    char **names = uf_list_dir(arena, folder);
    const char *whole = named(arena, folder, names, "ggml.");
    return whole ? whole : named(arena, folder, names, "ggml-base.");
}

static const char *library_at(uf_arena *arena, const char *top, const char *place)
{
    const char *folder = uf_real_path(arena, uf_arena_printf(arena, "%s/%s", top, place));
    return folder ? library_in(arena, folder) : NULL;
}

static void add_folders(uf_arena *arena, const char *parent, const char ***folders)
{
    for (char **name = uf_list_dir(arena, parent); *name; name++) {
        const char *path = uf_arena_printf(arena, "%s/%s", parent, *name);
        if (**name != '.' && uf_is_dir(path))
            arrput(*folders, path);
    }
}

// The libraries that lie least deep below a folder, as an stb_ds array.
static const char **libraries_below(uf_arena *arena, const char *top)
{
    const char **folders = NULL, **found = NULL;
    arrput(folders, top);
    for (size_t depth = 0, next = 0; depth < DEEPEST && !found; depth++) {
        for (size_t end = arrlenu(folders); next < end && arrlenu(folders) < MOST_FOLDERS; next++)
            add_folders(arena, folders[next], &folders);
        for (size_t i = next; i < arrlenu(folders) && arrlenu(folders) < MOST_FOLDERS; i++) {
            const char *library = library_in(arena, folders[i]);
            if (library && !(found && uf_same_file(found[0], library)))
                arrput(found, library);
        }
    }
    arrfree(folders);
    return found;
}

// Any file of a build, such as libllama.so, a backend or a program, leads to its libggml.
static const char *library_near(uf_arena *arena, const char *file)
{
    const char *name = uf_base_name(file), *folder = uf_dir_name(arena, file);
    if (is_library(name, "ggml."))
        return file;
    const char *library = library_in(arena, folder);
    if (!library && is_library(name, "ggml-"))
        library = library_at(arena, folder, "..");
    return library ? library : library_at(arena, folder, uf_arena_printf(arena, "../lib/%s", name));
}

const char *uf_ggml_find(uf_arena *arena, const char *given, uf_error *error)
{
    static const char *const places[] = {
        ".",
        "lib",
        "lib64",
        "lib/x86_64-linux-gnu",
        "lib/aarch64-linux-gnu",
        "bin",
        "build/bin",
        "build/bin/Release",
        "src",
        "build/src",
        "../lib",
    };
    const char *real = uf_real_path(arena, given);
    if (!real) {
        uf_error_set(error, UF_BAD_INPUT, "there is no ggml at %s: no such file or folder", given);
        return NULL;
    }
    bool is_folder = uf_is_dir(real);
    bool is_bin = !is_folder || strcmp(uf_base_name(real), "bin") == 0;
    const char *top = is_folder ? real : uf_dir_name(arena, real);
    const char *library = is_folder ? NULL : library_near(arena, real);
    for (size_t i = 0; !library && i < UF_COUNT(places) - !is_bin; i++)
        library = library_at(arena, top, places[i]);
    if (library)
        return library;

    const char **below = is_folder ? libraries_below(arena, top) : NULL;
    if (arrlen(below) == 1)
        library = below[0];
    else if (below)
        uf_error_set(error, UF_BAD_INPUT, "%s holds several builds; name one, such as %s or %s",
                     given, uf_dir_name(arena, below[0]), uf_dir_name(arena, below[1]));
    else
        uf_error_set(error, UF_BAD_INPUT,
                     "there is no %sggml%s or its base library in %s; replay needs a build with "
                     "-DBUILD_SHARED_LIBS=ON",
                     uf_platform.library_prefix, uf_platform.library_suffix, given);
    arrfree(below);
    return library;
}

const char **uf_ggml_backend_files(uf_arena *arena, const char *library)
{
    const char *top = uf_dir_name(arena, library), **folders = NULL, **files = NULL;
    arrput(folders, top);
    add_folders(arena, top, &folders);
    arrput(folders, uf_arena_printf(arena, "%s/../bin", top));
    arrput(folders, uf_arena_printf(arena, "%s/../libexec", top));
    for (size_t i = 0; i < arrlenu(folders); i++) {
        char **names = uf_list_dir(arena, folders[i]);
        // A folder with a base library of its own is another build.
        if (i > 0 && named(arena, folders[i], names, "ggml-base."))
            continue;
        for (; *names; names++) {
            if (!is_library(*names, "ggml-") || uf_starts_with(*names, "ggml-base."))
                continue;
            const char *path = uf_arena_printf(arena, "%s/%s", folders[i], *names);
            if (uf_is_file(path) && !(files && uf_same_file(arrlast(files), path)))
                arrput(files, path);
        }
    }
    arrfree(folders);
    return files;
}
