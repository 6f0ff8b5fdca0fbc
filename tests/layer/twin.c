// Lavapipe under a second name. Newer loaders list a library's device only once, however many
// manifests name it.
#include <dlfcn.h>
#include <string.h>
#include <vulkan/vk_icd.h>

static PFN_vkVoidFunction real(const char *name)
{
    void *address = dlsym(dlopen("libvulkan_lvp.so", RTLD_NOW), name);
    PFN_vkVoidFunction function;
    memcpy(&function, &address, sizeof address);
    return function;
}

VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *pVersion)
{
    return ((PFN_vkNegotiateLoaderICDInterfaceVersion)real(__func__))(pVersion);
}

PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char *pName)
{
    return ((PFN_vkGetInstanceProcAddr)real(__func__))(instance, pName);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): a header misspells one
PFN_vkVoidFunction vk_icdGetPhysicalDeviceProcAddr(VkInstance instance, const char *pName)
{
    return ((PFN_vkGetInstanceProcAddr)real(__func__))(instance, pName);
}
