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

// A pointer that is not const is an output. Those inside structs, whose slots come last, are
// inputs unless the profile says otherwise.
static masks launch_masks(const uf_kernel *kernel, const uf_command *command)
{
    const uf_pipeline *pipeline = kernel->pipeline;
    if (!kernel->known || kernel->updates || !pipeline->parameter_count)
        return (masks){pipeline->readable, pipeline->writable};
    uint32_t writes = pipeline->writable & (kernel->writes ? kernel->writes : UINT32_MAX);
    uint32_t pointers = 0;
    for (uint32_t i = 0; i < pipeline->parameter_count; i++)
        pointers += pipeline->parameters[i].kind == UF_PARAMETER_CONST_POINTER ||
                    pipeline->parameters[i].kind == UF_PARAMETER_POINTER;
    writes &= pointers < UF_MAX_BINDINGS ? (1U << pointers) - 1 : UINT32_MAX;
    for (uint32_t a = 0; kernel->written_members && a < command->address_count; a++) {
        const uf_address *address = &command->addresses[a];
        for (uint32_t i = 0; i < pipeline->parameter_count; i++) {
            const uf_parameter *parameter = &pipeline->parameters[i];
            uint32_t member = address->word - parameter->offset / 8;
            if (parameter->kind == UF_PARAMETER_STRUCT && member < UF_MIN(parameter->size / 8, 32U))
                writes |= (kernel->written_members >> member & 1)
                          << address->binding % UF_MAX_BINDINGS;
        }
    }
    return (masks){pipeline->readable & ~writes, writes};
}

void uf_accesses_of(const uf_catalog *catalog, const uf_command *command, const uf_kernel *kernel,
                    uf_command_accesses *accesses)
{
    masks may = {0};
    bool pointers =
        kernel && kernel->profile->pointer_arguments && command->kind != UF_COMMAND_COPY;
    const uf_device *device = kernel ? uf_find_device(catalog, kernel->pipeline->device) : NULL;
    accesses->count = UF_MIN(command->range_count, (uint32_t)UF_MAX_BINDINGS);
    accesses->alignment = device && !pointers ? UF_MAX(device->offset_alignment, 1) : 1;
    accesses->incomplete =
        command->kind == UF_COMMAND_OTHER || command->kind == UF_COMMAND_DISPATCH;
    if (kernel) {
        may = pointers ? launch_masks(kernel, command) : dispatch_masks(kernel);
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
