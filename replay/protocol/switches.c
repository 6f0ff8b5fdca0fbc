#include "replay/protocol/switches.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/self.h"

#include <stdio.h>
#include <string.h>

const uf_switch uf_switches[] = {
    {"GGML_VK_DISABLE_MULTI_ADD", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_GDN_STATE_FUSION", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_FUSION", "Vulkan", UF_SWITCH_UNFUSES},
    {"GGML_VK_DISABLE_GRAPH_OPTIMIZE", "Vulkan", UF_SWITCH_UNREORDERS},
    {"GGML_VK_DISABLE_ASYNC", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_MMVQ", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_INTEGER_DOT_PRODUCT", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_COOPMAT2", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_COOPMAT", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_BFLOAT16", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_DOT2", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_OCP_FP4", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_F16", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_HOST_VISIBLE_VIDMEM", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_SERIALIZE_SUBMISSIONS", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_FORCE_MMVQ", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_VK_PREFER_HOST_MEMORY", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_VK_ALLOW_GRAPHICS_QUEUE", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_VK_ASYNC_USE_TRANSFER_QUEUE", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_VK_ALLOW_SYSMEM_FALLBACK", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_VK_MAX_NODES_PER_SUBMIT", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_VK_SUBALLOCATION_BLOCK_SIZE", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_VK_FORCE_MAX_ALLOCATION_SIZE", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_VK_FORCE_MAX_BUFFER_SIZE", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_CPU_DISABLE_FUSION", "CPU", UF_SWITCH_UNFUSES},
    {"GGML_CUDA_DISABLE_FUSION", "CUDA", UF_SWITCH_UNFUSES},
    {"GGML_CUDA_DISABLE_GRAPHS", "CUDA", UF_SWITCH_DISABLES},
    {"GGML_CUDA_GRAPH_OPT", "CUDA", UF_SWITCH_TUNES},
    {"GGML_CUDA_PDL", "CUDA", UF_SWITCH_TUNES},
    {"GGML_METAL_FUSION_DISABLE", "MTL", UF_SWITCH_UNFUSES},
    {"GGML_METAL_CONCURRENCY_DISABLE", "MTL", UF_SWITCH_DISABLES},
    {"GGML_METAL_GRAPH_OPTIMIZE_DISABLE", "MTL", UF_SWITCH_UNREORDERS},
    {"GGML_OPENCL_DISABLE_FUSION", "OpenCL", UF_SWITCH_UNFUSES},
    {0},
};

static size_t name_length(const char *setting)
{
    return strcspn(setting, "=");
}

static bool same_name(const char *a, const char *b)
{
    return name_length(a) == name_length(b) && strncmp(a, b, name_length(a)) == 0;
}

static const uf_switch *find_listed(const char *setting)
{
    for (const uf_switch *known = uf_switches; known->name; known++)
        if (same_name(known->name, setting))
            return known;
    return NULL;
}

// Whether one of the name's words, which underscores divide, is among `words`.
static bool has_word(const char *setting, const char *words)
{
    for (const char *at = setting; at < setting + name_length(setting);) {
        char word[UF_LONGEST_SWITCH + 3];
        int length = (int)strcspn(at, "_=");
        snprintf(word, sizeof word, " %.*s ", length, at);
        if (strstr(words, word))
            return true;
        at += length + 1;
    }
    return false;
}

const char *uf_off_switch_registry(const char *setting)
{
    static const struct {
        const char *prefix, *registry;
    } backends[] = {
        {"GGML_VK_", "Vulkan"},     {"GGML_CUDA_", "CUDA"}, {"GGML_CPU_", "CPU"},
        {"GGML_METAL_", "MTL"},     {"GGML_SYCL_", "SYCL"}, {"GGML_CANN_", "CANN"},
        {"GGML_OPENCL_", "OpenCL"},
    };
    static const char off[] = " DISABLE DISABLED NO ";
    static const char others[] =
        " FILE FILES FILENAME PATH PATHS DIR DIRECTORY FOLDER LIB LIBRARY URL DUMP "
        "OUTPUT "                                                      // places
        " DEVICE DEVICES MASK LIST FILTER NAME NAMES OPS "             // lists
        " SIZE COUNT LIMIT THRESHOLD MIN MAX ABOVE BELOW LEVEL US MS " // numbers
        " LOG LOGS LOGGER LOGGING DEBUG TRACE STATS PROFILE PROFILING WARNING WARNINGS ";
    size_t length = name_length(setting);
    if (length > UF_LONGEST_SWITCH ||
        strspn(setting, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") != length ||
        !has_word(setting, off) || has_word(setting, others))
        return NULL;
    for (size_t i = 0; i < UF_COUNT(backends); i++)
        if (uf_starts_with(setting, backends[i].prefix))
            return backends[i].registry;
    return NULL;
}

static const char *value_in(const char *setting)
{
    const char *equals = strchr(setting, '=');
    return equals ? equals + 1 : NULL;
}

const char *uf_switch_admitted_value(const char *setting)
{
    const char *value = value_in(setting);
    if (!value || find_listed(setting))
        return value;
    if (!uf_off_switch_registry(setting))
        return NULL;
    // Whatever an unknown switch does with its value, it gets no text of a stranger's.
    return *value == '\0' || strcmp(value, "0") == 0 ? value : "1";
}

static const char *recorded_value(const uf_header *recorded, const char *name)
{
    for (uint32_t i = 0; i < recorded->switch_count; i++)
        if (same_name(recorded->switches[i], name))
            return uf_switch_admitted_value(recorded->switches[i]);
    return NULL;
}

// NULL if the switch is to be unset.
static const char *worker_value(const uf_header *recorded, const char *const *changes,
                                const char *name)
{
    const char *value = getenv(name);
    value = value ? value : recorded_value(recorded, name);
    for (; changes && *changes; changes++)
        if (same_name(*changes, name))
            value = value_in(*changes);
    return value;
}

static void add_unlisted(uf_arena *arena, const char ***names, const char *setting)
{
    enum { MOST_NAMES = 256 };
    if (arrlenu(*names) >= MOST_NAMES || !uf_off_switch_registry(setting))
        return;
    for (size_t i = 0; i < arrlenu(*names); i++)
        if (same_name((*names)[i], setting))
            return;
    arrput(*names, uf_arena_printf(arena, "%.*s", (int)name_length(setting), setting));
}

// Of every switch that may have a value on either side, as an stb_ds array.
static const char **list_names(uf_arena *arena, const uf_header *recorded,
                               const char *const *changes)
{
    const char **names = NULL;
    for (const uf_switch *known = uf_switches; known->name; known++)
        arrput(names, known->name);
    for (; changes && *changes; changes++)
        add_unlisted(arena, &names, *changes);
    for (const char *const *own = uf_self_environment(); *own; own++)
        add_unlisted(arena, &names, *own);
    for (uint32_t i = 0; i < recorded->switch_count; i++)
        add_unlisted(arena, &names, recorded->switches[i]);
    return names;
}

void uf_switches_apply(uf_arena *arena, const char ***environment, const uf_header *recorded,
                       const char *const *changes, bool unfused)
{
    const char **names = list_names(arena, recorded, changes);
    for (size_t i = 0; i < arrlenu(names); i++) {
        const uf_switch *known = find_listed(names[i]);
        const char *value = worker_value(recorded, changes, names[i]);
        value = unfused && known && known->role == UF_SWITCH_UNFUSES ? "1" : value;
        arrput(*environment, value ? uf_arena_printf(arena, "%s=%s", names[i], value) : names[i]);
    }
    arrfree(names);
}

bool uf_switches_differ(const uf_header *recorded, const char *const *changes)
{
    uf_arena arena = {0};
    const char **names = list_names(&arena, recorded, changes);
    bool differ = false;
    for (size_t i = 0; i < arrlenu(names) && !differ; i++) {
        const char *then = recorded_value(recorded, names[i]);
        const char *now = worker_value(recorded, changes, names[i]);
        differ = then && now ? strcmp(then, now) != 0 : then != now;
    }
    arrfree(names);
    uf_arena_free(&arena);
    return differ;
}
