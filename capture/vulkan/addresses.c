// Buffer device addresses. They differ from run to run, so a trace holds the places that they mean.
#include "capture/vulkan/layer.h"

// No device asks more of a binding's offset.
enum { ALIGNMENT = 256 };

VkDeviceAddress layer_GetBufferDeviceAddress(VkDevice handle, const VkBufferDeviceAddressInfo *info)
{
    layer_device *device = layer_device_of(handle);
    VkDeviceAddress address = device->GetBufferDeviceAddress(handle, info);
    REC_LOCKED {
        layer_buffer *buffer = rec_table_find(&device->buffers, info->buffer);
        if (buffer)
            buffer->address = address;
    }
    return address;
}

// The byte at an address; buffer 0 if no buffer holds it.
static uf_range locate(const layer_device *device, uint64_t address)
{
    for (layer_buffer *buffer = NULL; (buffer = rec_table_next(&device->buffers, buffer));)
        if (buffer->address && address - buffer->address < buffer->size)
            return (uf_range){buffer->id, address - buffer->address, 1};
    return (uf_range){0};
}

// The binding that starts closest before `place`, or UF_MAX_BINDINGS if none is near.
static uint32_t binding_near(const uf_command *dispatch, uf_range place)
{
    uint32_t best = UF_MAX_BINDINGS;
    uint64_t least = ALIGNMENT;
    for (uint32_t slot = 0; slot < dispatch->range_count; slot++) {
        uf_range bound = dispatch->ranges[slot];
        // Of equals the last, since outputs follow inputs.
        if (bound.buffer == place.buffer && place.offset - bound.offset <= least) {
            least = place.offset - bound.offset;
            best = slot;
        }
    }
    return best;
}

void layer_resolve_addresses(const layer_device *device, const layer_pipeline *pipeline,
                             uf_command *dispatch, uf_arena *arena)
{
    uf_range *ranges = UF_NEW(arena, uf_range, UF_MAX_BINDINGS);
    uf_address *addresses = UF_NEW(arena, uf_address, UF_MAX_ADDRESSES);
    uint8_t *push = uf_arena_copy(arena, dispatch->push, dispatch->push_size);
    for (uint32_t slot = 0; slot < dispatch->range_count; slot++)
        ranges[slot] = dispatch->ranges[slot];
    dispatch->ranges = ranges;
    dispatch->addresses = addresses;
    dispatch->push = push;
    uint32_t spare = dispatch->range_count;
    while (spare < UF_MAX_BINDINGS && pipeline->declared >> spare)
        spare++;
    for (uint32_t word = 0; word < dispatch->push_size / 8; word++) {
        uint64_t address;
        memcpy(&address, push + word * sizeof address, sizeof address);
        uf_range place =
            pipeline->pushed_addresses >> word & 1 ? locate(device, address) : (uf_range){0};
        if (!place.buffer)
            continue;
        uint32_t slot = binding_near(dispatch, place);
        if (slot == UF_MAX_BINDINGS && spare < UF_MAX_BINDINGS) {
            uint64_t distance = place.offset % ALIGNMENT;
            slot = spare;
            ranges[slot] = (uf_range){place.buffer, place.offset - distance, distance + 1};
            dispatch->range_count = ++spare;
        }
        if (slot == UF_MAX_BINDINGS)
            continue;
        addresses[dispatch->address_count++] =
            (uf_address){word, slot, (uint32_t)(place.offset - ranges[slot].offset)};
        memset(push + word * sizeof address, 0, sizeof address);
    }
}
