#include "core/backends/barrier.h"

// Vulkan's VkPipelineStageFlagBits and VkAccessFlagBits.
enum { TOP_OF_PIPE = 0x1, BOTTOM_OF_PIPE = 0x2000, ALL_COMMANDS = 0x10000 };
enum { MEMORY_READ = 0x8000, MEMORY_WRITE = 0x10000 };

static const struct {
    uint32_t stage, read, write;
} flags[UF_STAGE_COUNT] = {
    [UF_STAGE_COMPUTE] = {0x800, 0x20 | MEMORY_READ, 0x40 | MEMORY_WRITE},
    [UF_STAGE_TRANSFER] = {0x1000, 0x800 | MEMORY_READ, 0x1000 | MEMORY_WRITE},
};

bool uf_barrier_orders(const uf_command *barrier, uf_use before, uf_use after,
                       const uf_range *bytes)
{
    uint32_t source = flags[before.stage].stage | ALL_COMMANDS;
    uint32_t target = flags[after.stage].stage | ALL_COMMANDS;
    // A read only has to be over, which needs no access masks and holds for every buffer.
    if (!before.write)
        return barrier->barrier.source_stages & (source | BOTTOM_OF_PIPE) &&
               barrier->barrier.target_stages & (target | TOP_OF_PIPE);
    uint32_t wanted = after.write ? flags[after.stage].write : flags[after.stage].read;
    if (!(barrier->barrier.source_stages & source) || !(barrier->barrier.target_stages & target) ||
        !(barrier->barrier.source_access & flags[before.stage].write) ||
        !(barrier->barrier.target_access & wanted))
        return false;
    for (uint32_t i = 0; bytes && i < barrier->range_count; i++)
        if (uf_range_holds(barrier->ranges[i], *bytes))
            return true;
    return barrier->range_count == 0;
}

bool uf_ends_transfers(const uf_catalog *catalog, const uf_event *event)
{
    if (event->kind != UF_EVENT_SYNC || !event->backend)
        return false;
    const uf_backend *backend = event->async ? uf_find_backend(catalog, event->backend) : NULL;
    return !backend || !backend->observed;
}
