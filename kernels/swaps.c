#include "kernels/swaps.h"

#include "core/base/text.h"
#include "core/os/file.h"
#include "core/os/process.h"
#include "core/trace/spirv_reader.h"

#include <ctype.h>
#include <string.h>

// Runs a tool and gives what it printed, or NULL if it could not be run.
static char *run_tool(uf_arena *arena, const char *folder, const char *const *argv, bool *passed,
                      uf_error *error)
{
    uf_command_line command = {.argv = argv,
                               .environment = (const char *[]){"LD_PRELOAD", NULL},
                               .log = uf_arena_printf(arena, "%s/log", folder)};
    uf_ending ending;
    if (!uf_run_command(&command, &ending, error))
        return NULL;
    *passed = ending.kind == UF_EXITED && !ending.code;
    return uf_read_file(arena, command.log, NULL, error);
}

static uf_validity validate_in(uf_arena *arena, const char *folder, const uint32_t *code,
                               size_t size, uf_error *reason)
{
    // How the validator rejects what was defined after it.
    static const char *const newer[] = {"Invalid capability operand",
                                        "Invalid SPIR-V binary version"};
    const char *path = uf_arena_printf(arena, "%s/shader.spv", folder);
    const char *argv[] = {"spirv-val", "--target-env", "vulkan1.3", "--scalar-block-layout", path,
                          NULL};
    bool passed = false;
    char *log = uf_write_file(path, code, size, reason)
                    ? run_tool(arena, folder, argv, &passed, reason)
                    : NULL;
    if (!log || passed)
        return log ? UF_VALID : UF_UNCHECKED;
    for (size_t i = 0; i < UF_COUNT(newer); i++)
        if (strstr(log, newer[i])) {
            uf_error_set(reason, UF_CANNOT_RUN, "spirv-val is older than their capabilities");
            return UF_UNCHECKED;
        }
    log += uf_starts_with(log, "error: ") ? strlen("error: ") : 0;
    uf_error_set(reason, UF_CANNOT_RUN, "%s", uf_text_clean_n(arena, log, strcspn(log, "\n")));
    return UF_INVALID;
}

uf_validity uf_validate_spirv(const uint32_t *code, size_t size, uf_error *reason)
{
    uf_spirv_reader module;
    if (!uf_spirv_open(&module, code, size) || !uf_spirv_next(&module)) {
        uf_error_set(reason, UF_CANNOT_RUN, "it is cut short or has no SPIR-V header");
        return UF_INVALID;
    }
    uf_arena arena = {0};
    const char *folder = uf_make_temp_dir(&arena, reason);
    uf_validity validity = folder ? validate_in(&arena, folder, code, size, reason) : UF_UNCHECKED;
    if (folder)
        uf_remove_tree(folder);
    uf_arena_free(&arena);
    return validity;
}

// glslang's first errors, with the user's file in place of our copy of it.
static const char *errors_in(uf_arena *arena, char *log, const char *copy, const char *path)
{
    enum { SHOWN = 5 };
    const char *text = "";
    int count = 0;
    for (char *line; count < SHOWN && (line = uf_next_part(&log, "\r\n"));) {
        if (!uf_starts_with(line, "ERROR: ") || strstr(line, "compilation terminated") ||
            strstr(line, "No code generated"))
            continue;
        line += strlen("ERROR: ");
        bool ours = uf_starts_with(line, copy);
        text = uf_arena_printf(arena, "%s%s%s%s", text, count++ ? "; " : "", ours ? path : "",
                               line + (ours ? strlen(copy) : 0));
    }
    return count ? text : path;
}

static char *compile_in(uf_arena *arena, const char *folder, const char *path, const char *source,
                        size_t *size, uf_error *error)
{
    const char *mark = "\xef\xbb\xbf";
    size_t skipped = uf_starts_with(source, mark) ? strlen(mark) : 0;
    const char *copy = uf_arena_printf(arena, "%s/kernel.comp", folder);
    const char *output = uf_arena_printf(arena, "%s/kernel.spv", folder);
    const char *beside = uf_arena_printf(arena, "-I%s", uf_dir_name(arena, path));
    const char *ours = uf_arena_printf(arena, "-I%s", uf_private_path(arena, "kernels"));
    const char *argv[] = {
        "glslangValidator", "--target-env", "vulkan1.2", beside, ours, "-o", output, copy, NULL};
    bool passed = false;
    if (!uf_write_file(copy, source + skipped, *size - skipped, error))
        return NULL;
    char *log = run_tool(arena, folder, argv, &passed, error);
    if (!log)
        uf_error_set(error, UF_CANNOT_RUN, "%s; install glslang-tools, or give SPIR-V",
                     error->message);
    else if (!passed)
        uf_error_set(error, UF_BAD_INPUT, "the kernel does not compile: %s",
                     errors_in(arena, log, copy, path));
    return passed ? uf_read_file(arena, output, size, error) : NULL;
}

static bool load(uf_arena *arena, const char *path, uf_swap *swap, uf_error *error)
{
    size_t size;
    const char *bytes = uf_read_file(arena, path, &size, error);
    if (!bytes)
        return false;
    if (size < 4 || memcmp(bytes, &(uint32_t){UF_SPIRV_MAGIC}, 4) != 0) {
        if (memchr(bytes, 0, size))
            return uf_fail(error, UF_BAD_INPUT, "%s is neither SPIR-V nor GLSL in UTF-8", path);
        const char *folder = uf_make_temp_dir(arena, error);
        if (!folder)
            return false;
        bytes = compile_in(arena, folder, path, bytes, &size, error);
        uf_remove_tree(folder);
        if (!bytes)
            return false;
    }
    swap->code = (const void *)bytes;
    swap->code_size = size;
    uf_error reason;
    return uf_validate_spirv(swap->code, size, &reason) != UF_INVALID ||
           uf_fail(error, UF_BAD_INPUT, "%s is invalid SPIR-V: %s", path, reason.message);
}

// The kernel's own spelling of `name`, or NULL.
static const char *find_kernel(uf_arena *arena, const char *const *names, const char *name,
                               uf_error *error)
{
    const char *found = NULL, *list = "";
    for (size_t i = 0; names[i]; i++) {
        if (strcmp(names[i], name) == 0 || (!found && uf_same_name(names[i], name)))
            found = uf_arena_text(arena, names[i]);
        if (strlen(list) < sizeof error->message)
            list = uf_text_append(arena, list, ", ", names[i]);
    }
    if (!found)
        uf_error_set(error, UF_BAD_INPUT, "no kernel is named '%s'; the names are %s", name, list);
    return found;
}

static bool load_word(uf_arena *arena, const char *word, const char *const *names, uf_swap *swap,
                      uf_error *error)
{
    char *name = uf_arena_text(arena, word), *path = strchr(name, '=');
    if (!path || path == name || !path[1])
        return uf_fail(error, UF_BAD_INPUT, "--kernel takes NAME=FILE, not '%s'", name);
    *path++ = '\0';
    for (char *c = name; !names && *c; c++)
        *c = (char)tolower((unsigned char)*c);
    swap->name = names ? find_kernel(arena, names, name, error) : name;
    return swap->name && load(arena, path, swap, error);
}

uf_swap *uf_load_swaps(uf_arena *arena, const char *const *words, const char *const *names,
                       uf_error *error)
{
    size_t count = 0;
    while (words && words[count])
        count++;
    uf_swap *swaps = UF_NEW(arena, uf_swap, count + 1);
    for (size_t i = 0; i < count; i++)
        if (!load_word(arena, words[i], names, &swaps[i], error))
            return NULL;
    return swaps;
}
