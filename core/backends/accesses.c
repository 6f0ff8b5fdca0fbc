#include "core/backends/accesses.h"

#include "core/backends/profile.h"

typedef struct masks {
    uint32_t reads, writes;
} masks;

// A fork may keep a kernel's name and move its bindings, so the profile's layout counts only if
// the shader allows it.
static masks dispatch_masks(const uf_kernel *kernel)
{
    const uf_pipeline *pipeline = kernel->pipeline;
    if (kernel->writes && (pipeline->uses_addresses || (kernel->writes & pipeline->writable)))
        return (masks){pipeline->readable & ~(kernel->writes | kernel->unused), kernel->writes};
    return (masks){pipeline->readable, pipeline->writable};
}

void uf_accesses_of(const uf_catalog *catalog, const uf_command *command, const uf_kernel *kernel,
                    uf_command_accesses *accesses)
{
    masks may = {0};
    bool pointers = kernel && kernel->profile->pointer_arguments;
    const uf_device *device = kernel ? uf_find_device(catalog, kernel->pipeline->device) : NULL;
    accesses->count = UF_MIN(command->range_count, (uint32_t)UF_MAX_BINDINGS);
    accesses->alignment = device && !pointers ? UF_MAX(device->offset_alignment, 1) : 1;
    accesses->incomplete =
        command->kind == UF_COMMAND_OTHER || command->kind == UF_COMMAND_DISPATCH;
    if (kernel) {
        may = dispatch_masks(kernel);
        accesses->incomplete = kernel->by_address && kernel->pipeline->uses_addresses;
    } else if (command->kind == UF_COMMAND_COPY) {
        may = (masks){1, 2};
    } else if (command->kind == UF_COMMAND_FILL) {
        may = (masks){0, 1};
    }
    for (uint32_t i = 0; i < accesses->count; i++) {
        uf_range range = command->ranges[i];
        range.size = pointers ? 1 : range.size;
        bool used = range.size && ((may.reads | may.writes) >> i & 1);
        const uf_buffer *buffer = used ? uf_find_buffer(catalog, range.buffer) : NULL;
        accesses->slots[i] = (uf_command_access){.range = range,
                                                 .reads = buffer && (may.reads >> i & 1),
                                                 .writes = buffer && (may.writes >> i & 1),
                                                 .extent_known = !pointers,
                                                 .scratch = buffer && buffer->scratch};
    }
}

bool uf_may_reach(const uf_command_access *access, uf_range range)
{
    if (access->extent_known)
        return uf_ranges_meet(access->range, range);
    return access->range.buffer == range.buffer && range.size &&
           access->range.offset < range.offset + range.size;
}
