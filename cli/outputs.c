#include "cli/outputs.h"

#include "core/os/file.h"
#include "core/os/stream.h"
#include "core/trace/foreign.h"
#include "core/trace/format.h"

#include <string.h>

#define MAGIC(bytes) bytes, sizeof(bytes) - 1

// Those without magic bytes are text.
static const struct {
    const char *name, *magic;
    size_t size;
} kinds[] = {
    [CLI_TRACE_FILE] = {"a trace", MAGIC(UF_SIGNATURE)},
    [CLI_PNG_FILE] = {"a picture", MAGIC("\x89PNG")},
    [CLI_NPY_FILE] = {"an array", MAGIC("\x93NUMPY")},
    [CLI_C_FILE] = {"a C file", NULL, 0},
    [CLI_JSON_FILE] = {"a JSON file", NULL, 0},
};

static bool is_of_kind(const uint8_t *start, size_t size, cli_output_kind kind)
{
    return kinds[kind].magic ? memcmp(start, kinds[kind].magic, UF_MIN(size, kinds[kind].size)) == 0
                             : uf_looks_like_text(start, size);
}

static const char *describe(const uint8_t *start, size_t size)
{
    return is_of_kind(start, size, CLI_TRACE_FILE) ? kinds[CLI_TRACE_FILE].name
                                                   : uf_describe_foreign(start, size).kind;
}

static bool check_contents(const char *path, cli_output_kind kind, uf_error *error)
{
    uint8_t start[UF_FOREIGN_SAMPLE];
    uf_input *old = uf_input_open(path, error);
    size_t size = old ? UF_MIN(uf_input_size(old), sizeof start) : 0;
    bool known = old && uf_input_read(old, 0, start, size, error);
    uf_input_close(old);
    return known && (is_of_kind(start, size, kind) ||
                     uf_fail(error, UF_BAD_INPUT,
                             "%s is %s, and %s would replace it; choose another name, or remove it",
                             path, describe(start, size), kinds[kind].name));
}

static bool check_inputs(const cli_call *call, const char *path, uf_error *error)
{
    if (call->trace && uf_same_file(path, call->trace))
        return uf_fail(error, UF_BAD_INPUT, "the output would overwrite %s, the trace itself",
                       path);
    for (const char *const *word = call->command; word && *word; word++)
        if (uf_same_file(path, *word))
            return uf_fail(error, UF_BAD_INPUT,
                           "the trace would replace %s, which the command uses", path);
    return true;
}

static bool may_write(cli_call *call, const char *path, cli_output_kind kind, uf_error *error)
{
    if (uf_is_dir(path) || !*uf_base_name(path))
        return uf_fail(error, UF_BAD_INPUT, "cannot write %s: it is a folder, not a file", path);
    if (uf_is_file(path))
        return check_inputs(call, path, error) && check_contents(path, kind, error);
    // A recorded command runs even if it cannot be recorded, and may make the folder itself.
    return call->command || uf_is_dir(uf_dir_name(&call->arena, path)) ||
           uf_fail(error, UF_BAD_INPUT, "cannot write %s: there is no such folder", path);
}

bool cli_claim_output(cli_call *call, const char *path, cli_output_kind kind, uf_error *error)
{
    return may_write(call, path, kind, error) &&
           (uf_is_special(path) || uf_reserve_path(path) ||
            uf_fail(error, UF_BAD_INPUT,
                    "%s is in use: another unfuse is writing it; choose another name", path));
}

const char *cli_claim_default_output(cli_call *call, const char *path, cli_output_kind kind,
                                     uf_error *error)
{
    if (!may_write(call, path, kind, error))
        return NULL;
    if (uf_is_special(path) || uf_reserve_path(path))
        return path;
    const char *ending = strrchr(path, '.');
    for (unsigned number = 2;; number++) {
        const char *other =
            uf_arena_printf(&call->arena, "%.*s-%u%s", (int)(ending - path), path, number, ending);
        if (!uf_is_file(other) && !uf_is_special(other) && uf_reserve_path(other)) {
            cli_warn("another unfuse is writing %s, so this one writes %s", path, other);
            return other;
        }
    }
}
