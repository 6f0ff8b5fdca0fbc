// Finds the layer and switches it on.
#include "replay/verdict/validation.h"
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/file.h"
#include "core/os/self.h"
#include "core/os/system.h"
#include "core/os/vulkan_layers.h"
#include "replay/protocol/validation_log.h"

#include <string.h>

#define KHRONOS "VK_LAYER_KHRONOS_validation"
// Loaders differ in which of several manifests of one name they take. A copy under a name of our
// own makes sure that the layer that runs is the one that the report names.
#define PINNED KHRONOS "_for_unfuse"

// Older layers read `enables`, newer ones the rest. Without its heuristic, a newer layer does not
// look at what shaders access. The information level has the message that proves that it loaded.
static const char settings[] =
    "khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG\n"
    "khronos_validation.log_filename = stdout\n"
    "khronos_validation.report_flags = error,info\n"
    "khronos_validation.duplicate_message_limit = 1000\n"
    "khronos_validation.enables = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT\n"
    "khronos_validation.validate_sync = true\n"
    "khronos_validation.syncval_shader_accesses_heuristic = true\n";

static const char *variable(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

static void add_places(uf_arena *arena, const char ***places, const char *list)
{
    char *rest = uf_arena_text(arena, list);
    for (char *item; (item = uf_next_part(&rest, uf_platform.list_separator));)
        arrput(*places, item);
}

// The loader's order. A loader that comes with a ggml build searches its own prefix too.
static const char **search_path(uf_arena *arena, const char *ggml)
{
    const char **places = NULL;
    if (variable("VK_LAYER_PATH", NULL)) {
        add_places(arena, &places, variable("VK_LAYER_PATH", ""));
        return places;
    }
    add_places(arena, &places, variable("VK_ADD_LAYER_PATH", ""));
    uf_add_layer_places(arena, ggml, &places);
    return places;
}

static const char *layer_field(json_t *manifest, const char *name)
{
    const char *text = json_string_value(json_object_get(json_object_get(manifest, "layer"), name));
    return text ? text : "";
}

static json_t *read_manifest(const char *path)
{
    json_t *manifest = uf_is_file(path) ? json_load_file(path, 0, NULL) : NULL;
    if (strcmp(layer_field(manifest, "name"), KHRONOS) == 0)
        return manifest;
    json_decref(manifest);
    return NULL;
}

static json_t *find_manifest(uf_arena *arena, const char *ggml, const char **path)
{
    const char **places = search_path(arena, ggml);
    json_t *manifest = NULL;
    for (size_t i = 0; !manifest && i < arrlenu(places); i++) {
        *path = places[i];
        manifest = read_manifest(*path);
        for (char **name = uf_list_dir(arena, places[i]); !manifest && *name; name++) {
            *path = uf_arena_printf(arena, "%s/%s", places[i], *name);
            manifest = strstr(*name, ".json") ? read_manifest(*path) : NULL;
        }
    }
    arrfree(places);
    return manifest;
}

// A bare name would find the system's library even for another prefix's manifest.
static const char *find_library(uf_arena *arena, const char *manifest, const char *name)
{
    const char *step = uf_base_name(name) != name ? "" : "../../../lib/";
    const char *near = uf_arena_printf(arena, "%s/%s%s", uf_dir_name(arena, manifest), step, name);
    const char *real = name[0] == '/' ? NULL : uf_real_path(arena, near);
    return real ? real : uf_arena_text(arena, name);
}

static const char *prepend(uf_arena *arena, const char *name, const char *item)
{
    const char *old = variable(name, "");
    return uf_arena_printf(arena, "%s=%s%s%s", name, item, *old ? uf_platform.list_separator : "",
                           old);
}

static const char *layer_list(uf_arena *arena)
{
    const char **theirs = NULL, *list = "VK_INSTANCE_LAYERS=";
    add_places(arena, &theirs, variable("VK_INSTANCE_LAYERS", ""));
    for (size_t i = 0; i < arrlenu(theirs); i++)
        if (strcmp(theirs[i], KHRONOS) != 0)
            list = uf_arena_printf(arena, "%s%s%s", list, theirs[i], uf_platform.list_separator);
    arrfree(theirs);
    return uf_arena_printf(arena, "%s" PINNED, list);
}

// Lists of paths have no way to quote a separator, which TMPDIR may hold.
static const char *listable(uf_arena *arena, const char *folder)
{
    if (!strpbrk(folder, ";$") && !strstr(folder, uf_platform.list_separator))
        return folder;
    return uf_arena_printf(arena, "%s/%s", uf_self_alias(arena, uf_dir_name(arena, folder)),
                           uf_base_name(folder));
}

static bool pin(uf_arena *arena, json_t *manifest, const char *folder, uf_validation *validation,
                uf_error *error)
{
    const char *library =
        find_library(arena, validation->path, layer_field(manifest, "library_path"));
    json_t *layer = json_object_get(manifest, "layer");
    json_object_set_new(layer, "name", json_string(PINNED));
    json_object_set_new(layer, "library_path", json_string_nocheck(library));
    json_object_del(layer, "features");
    const char *copy = uf_arena_printf(arena, "%s/validation-layer.json", folder);
    const char *settings_path = uf_arena_printf(arena, "%s/vk_layer_settings.txt", folder);
    validation->log = uf_arena_printf(arena, "%s/validation.log", folder);
    if (json_dump_file(manifest, copy, 0) != 0)
        return uf_fail(error, UF_CANNOT_RUN, "cannot write %s", copy);

    const char **changes = UF_NEW(arena, const char *, 6);
    validation->environment = changes;
    *changes++ = layer_list(arena);
    *changes++ = prepend(
        arena, variable("VK_LAYER_PATH", NULL) ? "VK_LAYER_PATH" : "VK_ADD_LAYER_PATH", copy);
    *changes++ = uf_arena_printf(arena, "VK_LAYER_SETTINGS_PATH=%s", settings_path);
    *changes++ = uf_arena_printf(arena, UF_LOG_VARIABLE "=%s", validation->log);

    // Drivers load before layers. They must find the C++ runtime that came with the layer, or else
    // the system's older one takes its place. Nothing else of that prefix may come into view.
    const char *runtime = uf_arena_printf(arena, "%s/libstdc++.so.6", uf_dir_name(arena, library));
    if (library[0] == '/' && uf_is_file(runtime)) {
        *changes = prepend(arena, "LD_LIBRARY_PATH", folder);
        if (!uf_make_link(runtime, uf_arena_printf(arena, "%s/libstdc++.so.6", folder), error))
            return false;
    }
    return uf_write_file(settings_path, settings, strlen(settings), error) &&
           uf_write_file(validation->log, "", 0, error);
}

bool uf_validation_prepare(uf_arena *arena, const uf_replay_options *options, const char *folder,
                           uf_validation *validation, uf_error *error)
{
    *validation = (uf_validation){.wanted = !options->no_validation,
                                  .environment = UF_NEW(arena, const char *, 1)};
    const char *path = NULL;
    json_t *manifest = validation->wanted ? find_manifest(arena, options->ggml, &path) : NULL;
    if (!manifest)
        return true;
    validation->path = path;
    validation->version = uf_arena_text(arena, layer_field(manifest, "api_version"));
    bool ok = pin(arena, manifest, listable(arena, folder), validation, error);
    json_decref(manifest);
    return ok;
}

const char *const *uf_validation_apart(uf_arena *arena, const uf_validation *validation,
                                       size_t number)
{
    size_t count = 0;
    while (validation->environment[count])
        count++;
    const char **changes =
        uf_arena_copy(arena, validation->environment, (count + 1) * sizeof *changes);
    for (size_t i = 0; i < count; i++)
        if (uf_starts_with(changes[i], UF_LOG_VARIABLE "="))
            changes[i] = uf_arena_printf(arena, "%s.%zu", changes[i], number);
    return changes;
}

const char *uf_validation_log_of(const char *const *environment)
{
    while (environment && *environment && !uf_starts_with(*environment, UF_LOG_VARIABLE "="))
        environment++;
    return environment && *environment ? strchr(*environment, '=') + 1 : NULL;
}

bool uf_validation_gather(const uf_validation *validation, const char *const *environment,
                          uf_error *error)
{
    const char *log = uf_validation_log_of(environment);
    if (!log)
        return true;
    uf_arena arena = {0};
    const char *before = uf_read_file(&arena, validation->log, NULL, error);
    const char *own = before ? uf_read_file(&arena, log, NULL, error) : NULL;
    const char *both = own ? uf_arena_printf(&arena, "%s%s", before, own) : NULL;
    bool ok = both && uf_write_file(validation->log, both, strlen(both), error);
    uf_arena_free(&arena);
    return ok;
}
