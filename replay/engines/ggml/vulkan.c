// Which of this machine's Vulkan devices the build gets to see, and under which numbers.
#include "core/base/text.h"
#include "core/os/system.h"
#include "replay/engines/ggml/internal.h"

#include <string.h>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

enum { MOST_DEVICES = 64, MOST_IN_GGML = 16, NO_DEVICE = -1 };

typedef struct device_list {
    uint32_t count;
    const char *names[MOST_DEVICES];
    bool is_gpu[MOST_DEVICES], taken[MOST_DEVICES];
} device_list;

// Asks the loader that the build will use. There are none if Vulkan does not start.
static void list_devices(uf_arena *arena, const char *loader, device_list *m)
{
    uf_error ignored;
    void *library = uf_library_open(loader, &ignored);
    PFN_vkGetInstanceProcAddr get =
        library ? (PFN_vkGetInstanceProcAddr)uf_library_function(library, "vkGetInstanceProcAddr")
                : NULL;
#define CALL(instance, name) ((PFN_##name)get(instance, #name))
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO};
    VkInstance instance;
    if (!get || CALL(NULL, vkCreateInstance)(&info, NULL, &instance) != VK_SUCCESS)
        return;
    VkPhysicalDevice devices[MOST_DEVICES];
    m->count = MOST_DEVICES;
    if (CALL(instance, vkEnumeratePhysicalDevices)(instance, &m->count, devices) < VK_SUCCESS)
        m->count = 0;
    for (uint32_t i = 0; i < m->count; i++) {
        VkPhysicalDeviceProperties properties;
        CALL(instance, vkGetPhysicalDeviceProperties)(devices[i], &properties);
        m->names[i] = uf_text_clean(arena, properties.deviceName);
        m->is_gpu[i] = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ||
                       properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
    }
    CALL(instance, vkDestroyInstance)(instance, NULL);
#undef CALL
}

bool uf_ggml_is_vulkan(const char *backend)
{
    return uf_name_starts_with(backend, "Vulkan");
}

// The first free device of that name; for NULL, the first free GPU.
static int take(device_list *m, const char *name)
{
    for (uint32_t i = 0; i < m->count; i++) {
        if (!m->taken[i] && (name ? strcmp(m->names[i], name) == 0 : m->is_gpu[i])) {
            m->taken[i] = true;
            return (int)i;
        }
    }
    return NO_DEVICE;
}

// A list of devices in which each recorded one has its recorded number, as far as there are GPUs
// to fill the gaps: pinned memory belongs to Vulkan0, so the number decides what is asynchronous.
// NULL unless this machine has them all.
static const char *recorded_order(uf_ggml_engine *engine, device_list *m)
{
    const char *names[MOST_IN_GGML] = {0}, *list = "";
    int chosen[MOST_IN_GGML] = {0}, end = 0;
    for (uint32_t i = 0; engine->catalog && i < engine->catalog->backend_count; i++) {
        const uf_backend *backend = &engine->catalog->backends[i];
        unsigned long number = uf_ggml_is_vulkan(backend->name)
                                   ? strtoul(backend->name + strlen("Vulkan"), NULL, 10)
                                   : MOST_IN_GGML;
        if (number < MOST_IN_GGML) {
            names[number] = backend->description;
            end = UF_MAX(end, (int)number + 1);
        }
    }
    for (int i = 0; i < end; i++)
        if (names[i] && (chosen[i] = take(m, names[i])) == NO_DEVICE)
            return NULL;
    for (int i = 0; i < end; i++) {
        int device = names[i] ? chosen[i] : take(m, NULL);
        if (device != NO_DEVICE)
            list = uf_arena_printf(&engine->arena, "%s%s%d", list, *list ? "," : "", device);
    }
    return *list ? list : NULL;
}

// Starting a Vulkan driver takes long, and --device counts another backend's devices.
static bool is_for_another_backend(uf_ggml_engine *engine, const char *library)
{
    const uf_backend *recorded = engine->recorded_gpu;
    if (!recorded || uf_ggml_is_vulkan(recorded->registry))
        return engine->catalog && !recorded;
    const char **files = uf_ggml_backend_files(&engine->arena, library);
    bool has_vulkan = false;
    for (size_t i = 0; i < arrlenu(files); i++)
        has_vulkan |= strstr(uf_base_name(files[i]), "vulkan") != NULL;
    arrfree(files);
    return !has_vulkan;
}

bool uf_ggml_expose_vulkan_device(uf_ggml_engine *engine, const char *library, uf_error *error)
{
    static const char variable[] = "GGML_VK_VISIBLE_DEVICES";
    const uf_replay_options *options = engine->setup.options;
    if (options->backend ? !uf_ggml_is_vulkan(options->backend)
                         : is_for_another_backend(engine, library))
        return true;
    if (!options->device && getenv(variable))
        return true;

    const char *own = uf_arena_printf(&engine->arena, "%s/%s", uf_dir_name(&engine->arena, library),
                                      uf_platform.vulkan_loader);
    device_list m = {0};
    list_devices(&engine->arena, uf_is_file(own) ? own : uf_platform.vulkan_loader, &m);
    if (m.count == 0)
        return true;
    uint32_t index = 0;
    if (options->device && !uf_ggml_parse_device(options->device, m.count, &index, error))
        return false;
    bool has_gpu = memchr(m.is_gpu, true, m.count);
    // A device that the user names by its number has the number that ggml gives it unasked.
    bool named = options->backend && options->backend[strlen("Vulkan")];
    const char *list = options->device || named ? NULL : recorded_order(engine, &m);
    if (list || options->device || !has_gpu)
        uf_set_variable(variable, list ? list : uf_arena_printf(&engine->arena, "%u", index));
    return true;
}
