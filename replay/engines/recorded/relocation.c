#include "replay/engines/recorded/relocation.h"

#include "core/backends/accesses.h"
#include "core/base/containers.h"

// The last moved result that a binding starts at. Earlier ones in that place are never stored.
static int32_t moved_result(const uf_slice *slice, uf_range binding, uint64_t alignment)
{
    for (int32_t i = slice->first + slice->count - 1; i >= slice->first; i--) {
        const uf_tensor *was = &slice->step->graph->tensors[i];
        if (was->buffer != slice->graph->tensors[i].buffer && uf_does_work(was) &&
            was->buffer == binding.buffer && was->offset - binding.offset < alignment)
            return i;
    }
    return UF_NO_TENSOR;
}

// `written` gathers the places that earlier commands of the slice no longer write.
static bool relocate_command(uf_arena *arena, const uf_slice *slice,
                             const uf_command_accesses *accesses, uf_command *command,
                             uf_range **written)
{
    uf_range *ranges = uf_arena_copy(arena, command->ranges, command->range_count * sizeof *ranges);
    size_t earlier = arrlenu(*written);
    command->ranges = ranges;
    for (uint32_t k = 0; k < accesses->count; k++) {
        const uf_command_access *access = &accesses->slots[k];
        for (size_t i = 0; access->reads && i < earlier; i++)
            if (uf_may_reach(access, (*written)[i]))
                return false;
        if (!access->writes || access->scratch)
            continue;
        int32_t result = moved_result(slice, access->range, accesses->alignment);
        if (result == UF_NO_TENSOR || access->reads)
            return false;
        uf_range was = uf_tensor_range(&slice->step->graph->tensors[result]);
        uf_range is = uf_tensor_range(&slice->graph->tensors[result]);
        uint64_t lead = was.offset - access->range.offset;
        ranges[k] = (uf_range){is.buffer, is.offset - lead, is.size + lead};
        arrput(*written, was);
    }
    return !accesses->incomplete;
}

const uf_step *uf_relocate(uf_arena *arena, const uf_catalog *catalog, const uf_slice *slice,
                           const int32_t *chosen, uf_error *error)
{
    uf_step *step = uf_arena_copy(arena, slice->step, sizeof *step);
    uf_command *commands =
        uf_arena_copy(arena, step->commands, (size_t)step->command_count * sizeof *commands);
    const uf_kernel **kernels = uf_step_kernels(arena, catalog, step);
    uf_range *written = NULL;
    bool ok = true;
    for (size_t i = 0; ok && i < arrlenu(chosen); i++) {
        uf_command_accesses accesses;
        uf_accesses_of(catalog, &commands[chosen[i]], kernels[chosen[i]], &accesses);
        ok = relocate_command(arena, slice, &accesses, &commands[chosen[i]], &written);
    }
    ok = ok && written;
    arrfree(written);
    step->commands = commands;
    if (!ok)
        uf_error_set(error, UF_CANNOT_RUN, "the recorded commands cannot write to another place");
    return ok ? step : NULL;
}
