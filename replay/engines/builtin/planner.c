#include "replay/engines/builtin/planner.h"

#include "core/base/containers.h"
#include "core/base/text.h"

#include <inttypes.h>
#include <string.h>

void uf_command_list_free(uf_command_list *command_list)
{
    arrfree(command_list->commands);
    arrfree(command_list->served);
    arrfree(command_list->reads);
    arrfree(command_list->writes);
    uf_arena_free(&command_list->arena);
}

static uint32_t compile(uf_planner *planner, const uf_pipeline_key *pipeline_key, uf_error *error)
{
    uf_constant constants[6 + UF_LAUNCH_BINDINGS] = {{ID_THREADS, pipeline_key->threads},
                                                     {ID_OP, pipeline_key->op},
                                                     {ID_FLAGS, pipeline_key->flags},
                                                     {ID_SIZE, UF_MAX(pipeline_key->size, 1)},
                                                     {ID_LANES, UF_MAX(pipeline_key->lanes, 1)}};
    uf_shader shader = {.name = pipeline_key->name, .constants = constants, .constant_count = 5};
    for (uint32_t slot = 0; slot < UF_LAUNCH_BINDINGS; slot++)
        if (pipeline_key->formats[slot])
            constants[shader.constant_count++] =
                (uf_constant){ID_FORMAT + slot, pipeline_key->formats[slot]};
    if (planner->variant_kernel && strcmp(planner->variant_kernel, pipeline_key->name) == 0)
        constants[shader.constant_count++] = (uf_constant){ID_VARIANT, planner->variant_mask};
    shader.code = uf_comp_code(pipeline_key->comp, &shader.code_size);
    return uf_gpu_pipeline(planner->gpu, &shader, error);
}

static uint32_t pipeline_for(uf_planner *planner, const uf_pipeline_key *pipeline_key,
                             uf_error *error)
{
    uint32_t pipeline = hmget(planner->pipelines, *pipeline_key);
    if (!pipeline) {
        pipeline = compile(planner, pipeline_key, error);
        hmput(planner->pipelines, *pipeline_key, pipeline);
    }
    return pipeline;
}

static bool overlaps_any(uf_range range, const uf_range *others)
{
    for (size_t i = 0; i < arrlenu(others); i++)
        if (uf_ranges_meet(range, others[i]))
            return true;
    return false;
}

// By bound ranges, which are the tensors' own but for their alignment: that is also what the
// synchronisation validation goes by.
static bool conflicts(const uf_command_list *command_list, const uf_launch *launch)
{
    for (uint32_t slot = 0; slot < launch->binding_count; slot++)
        if (overlaps_any(launch->bindings[slot], command_list->writes) ||
            (launch->written >> slot & 1 &&
             overlaps_any(launch->bindings[slot], command_list->reads)))
            return true;
    return false;
}

static void track_accesses(uf_command_list *command_list, const uf_launch *launch)
{
    if (conflicts(command_list, launch)) {
        arrput(command_list->commands, uf_full_barrier());
        arrput(command_list->served, (uf_timing){0});
        arrclear(command_list->reads);
        arrclear(command_list->writes);
    }
    for (uint32_t slot = 0; slot < launch->binding_count; slot++) {
        uf_range **list =
            launch->written >> slot & 1 ? &command_list->writes : &command_list->reads;
        arrput(*list, launch->bindings[slot]);
    }
}

bool uf_command_list_add(uf_planner *planner, uf_command_list *command_list,
                         const uf_launch *launch, int32_t first, int32_t last, uf_error *error)
{
    if (!launch->groups)
        return true;
    uint64_t lines = (launch->groups - 1) / planner->device.max_groups[0] + 1;
    uint32_t push_size = launch->push_count * (uint32_t)sizeof(uint32_t);
    uf_command command = {
        .kind = UF_COMMAND_DISPATCH,
        .ranges = uf_arena_copy(&command_list->arena, launch->bindings,
                                launch->binding_count * sizeof(uf_range)),
        .range_count = launch->binding_count,
        .pipeline = pipeline_for(planner, &launch->pipeline_key, error),
        .groups = {(uint32_t)((launch->groups - 1) / lines + 1), (uint32_t)lines, 1},
        .push = uf_arena_copy(&command_list->arena, launch->push, push_size),
        .push_size = push_size,
    };
    if (!command.pipeline)
        return false;
    uf_timing served = {uf_arena_text(&command_list->arena, launch->pipeline_key.name), first,
                        last - first + 1, 0};
    track_accesses(command_list, launch);
    arrput(command_list->commands, command);
    arrput(command_list->served, served);
    return true;
}

bool uf_planner_supports(const uf_planner *planner, const uf_slice *slice, uf_error *error)
{
    uf_launch *launches = NULL;
    bool ok = true;
    for (int32_t node = slice->first; ok && node < slice->first + slice->count; node++) {
        arrclear(launches);
        ok = !uf_does_work(&slice->graph->tensors[node]) ||
             uf_lower_node(&planner->device, slice->graph, node, &launches, error);
    }
    arrfree(launches);
    return ok;
}

// Counts the fusions of a mask, and gives their names.
static const char *count_fusions(uf_arena *arena, uint64_t counts[UF_FUSION_COUNT],
                                 uint32_t fusions)
{
    const char *names = "";
    for (int i = 0; i < UF_FUSION_COUNT; i++)
        if (fusions >> i & 1) {
            counts[i]++;
            names =
                uf_text_append(arena, names, " and ", uf_builtin_fusion_name((uf_builtin_fusion)i));
        }
    return names;
}

static void log_line(FILE *log, const uf_slice *slice, int32_t first, int32_t last,
                     const char *text)
{
    if (slice->step)
        fprintf(log, "graph %" PRIu64 ", ", slice->step->number);
    fprintf(log, "nodes %d to %d: %s\n", first, last, text);
}

static void log_decision(const uf_planner *planner, const uf_slice *slice,
                         const uf_decision *decision, const uf_rejection *rejection,
                         uf_command_list *command_list)
{
    const uf_graph *graph = slice->graph;
    uf_arena *arena = &command_list->arena;
    const char *blocked = count_fusions(arena, command_list->counts.blocked, rejection->fusions);
    const char *fired = count_fusions(arena, command_list->counts.fired, decision->fusions);
    int32_t last = decision->nodes[decision->node_count - 1];
    if (planner->log && *blocked) {
        const char *blocker =
            rejection->blocker
                ? uf_tensor_label(arena, graph, (int32_t)(rejection->blocker - graph->tensors))
                : "";
        log_line(planner->log, slice, rejection->first, rejection->last,
                 uf_arena_printf(arena, "%s blocked: %s%s%s", blocked, rejection->reason,
                                 *blocker ? " " : "", blocker));
    }
    if (planner->log && *fired)
        log_line(planner->log, slice, decision->nodes[0], last,
                 uf_arena_printf(arena, "%s fused as %s, ending in %s", fired,
                                 decision->launch.pipeline_key.name,
                                 uf_tensor_label(arena, graph, last)));
}

static bool add_decision(uf_planner *planner, const uf_graph *graph, const uf_decision *decision,
                         uf_command_list *command_list, uf_error *error)
{
    int32_t first = decision->nodes[0], last = decision->nodes[decision->node_count - 1];
    if (decision->fusions)
        return uf_command_list_add(planner, command_list, &decision->launch, first, last, error);
    uf_launch *launches = NULL;
    bool ok = uf_lower_node(&planner->device, graph, first, &launches, error);
    for (size_t i = 0; ok && i < arrlenu(launches); i++)
        ok = uf_command_list_add(planner, command_list, &launches[i], first, last, error);
    arrfree(launches);
    return ok;
}

bool uf_planner_plan(uf_planner *planner, const uf_slice *slice, uf_command_list *command_list,
                     uf_error *error)
{
    // Patterns look at nodes ahead, so those must be known to be sound.
    if (slice->count > 1 && !uf_planner_supports(planner, slice, error))
        return false;
    bool *done = UF_NEW(&command_list->arena, bool, (size_t)slice->count);
    for (int32_t i = 0; i < slice->count; i++) {
        int32_t node = slice->first + i;
        if (done[i] || !uf_does_work(&slice->graph->tensors[node]))
            continue;
        uf_rejection rejection = {0};
        uf_decision decision = i + 1 < slice->count
                                   ? uf_decide(&planner->fusion_options, slice, node, &rejection)
                                   : (uf_decision){.nodes = {node}, .node_count = 1};
        log_decision(planner, slice, &decision, &rejection, command_list);
        if (!add_decision(planner, slice->graph, &decision, command_list, error))
            return false;
        for (int32_t k = 0; k < decision.node_count; k++)
            done[decision.nodes[k] - slice->first] = true;
    }
    return true;
}
