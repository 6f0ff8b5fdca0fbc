#include "replay/tools/bisect/observed.h"

#include "core/base/hash.h"
#include "core/base/text.h"
#include "core/os/file.h"

#include <inttypes.h>
#include <string.h>

bool uf_observe_build(uf_job job, uf_error *error)
{
    job.kind = UF_JOB_WHOLE;
    job.engine = UF_ENGINE_GGML;
    job.activity = "observing the build";
    uf_report notes = {0};
    uf_outcome outcome = {0};
    bool ok = uf_job_run(&job, &notes, &outcome, error) &&
              (!outcome.crashed || uf_fail(error, UF_CANNOT_RUN, "the build %s", outcome.how));
    uf_report_free(&notes);
    return ok;
}

static uf_trace *open_observed(const char *path, uf_error *error)
{
    uf_trace *trace = path ? uf_trace_open(path, UF_OPEN_QUICK, error) : NULL;
    if (trace && uf_trace_catalog(trace)->pipeline_count)
        return trace;
    if (trace)
        uf_trace_close(trace);
    uf_error_set(
        error, UF_CANNOT_RUN,
        "the replay dispatched no Vulkan or CUDA kernel, so its kernels and fusions are unknown");
    return NULL;
}

bool uf_observed_open(uf_observed *observed, const char *path, uint64_t graph, uf_error *error)
{
    uint64_t index;
    *observed = (uf_observed){.trace = open_observed(path, error)};
    if (!observed->trace || !uf_trace_find(observed->trace, graph, &index, error) ||
        !uf_trace_step(observed->trace, index, &observed->step, error))
        return false;
    observed->attribution =
        uf_attribute(&observed->step.arena, uf_trace_catalog(observed->trace), &observed->step);
    return true;
}

void uf_observed_close(uf_observed *observed)
{
    uf_step_free(&observed->step);
    if (observed->trace)
        uf_trace_close(observed->trace);
    *observed = (uf_observed){0};
}

const char *uf_group_ops(uf_arena *arena, const uf_graph *graph, const uf_group *group)
{
    const char *ops = "";
    for (int32_t i = 0; i < group->node_count; i++)
        if (uf_does_work(&graph->tensors[group->nodes[i]]))
            ops = uf_text_append(arena, ops, "+", graph->tensors[group->nodes[i]].op_name);
    return ops;
}

bool uf_group_serves(const uf_group *group, const uf_finding *finding)
{
    for (int32_t i = 0; i < group->node_count; i++)
        for (ptrdiff_t k = 0; k < arrlen(finding->nodes); k++)
            if (group->nodes[i] == finding->nodes[k].index)
                return true;
    return false;
}

const uf_pipeline *uf_observed_pipeline(const uf_observed *observed, int32_t command)
{
    const uf_command *dispatch = &observed->step.commands[command];
    return dispatch->kind == UF_COMMAND_DISPATCH
               ? uf_find_pipeline(uf_trace_catalog(observed->trace), dispatch->pipeline)
               : NULL;
}

bool uf_has_known_code(const uf_pipeline *pipeline)
{
    return pipeline->code_hash != uf_hash("", 0);
}

uint64_t uf_pipeline_identity(const uf_pipeline *pipeline)
{
    if (!uf_has_known_code(pipeline))
        return uf_hash(pipeline->name, strlen(pipeline->name));
    uint64_t hash = uf_hash_more(pipeline->code_hash + pipeline->subgroup_size, &pipeline->settings,
                                 sizeof pipeline->settings);
    return uf_hash_more(hash, pipeline->constants,
                        pipeline->constant_count * sizeof *pipeline->constants);
}

uint64_t uf_dispatch_identity(uf_dispatch dispatch)
{
    const uf_command *command = dispatch.command;
    uint64_t hash = uf_hash_more(uf_pipeline_identity(dispatch.pipeline), command->groups,
                                 sizeof command->groups);
    return uf_hash_more(hash, command->push, command->push_size);
}

// Two builds' schedulers may order a graph differently, but the program's order is the same.
static int32_t counterpart(const uf_graph *from, int32_t node, const uf_graph *to)
{
    for (int32_t i = 0; i < from->node_count && i < to->node_count; i++)
        if (from->program_order[i] == node)
            return to->program_order[i];
    return UF_NO_TENSOR;
}

uf_dispatch *uf_dispatches_for(const uf_observed *run, const uf_graph *numbering,
                               const uf_finding *finding)
{
    uf_dispatch *found = NULL;
    for (ptrdiff_t i = 0, previous = UF_NO_GROUP; i < arrlen(finding->nodes); i++) {
        int32_t node = counterpart(numbering, finding->nodes[i].index, run->step.graph);
        int32_t index = node == UF_NO_TENSOR ? UF_NO_GROUP : run->attribution->group_of[node];
        if (index == UF_NO_GROUP || index == previous)
            continue;
        previous = index;
        const uf_group *group = &run->attribution->groups[index];
        for (const int32_t *c = group->commands; c < group->commands + group->command_count; c++)
            if (uf_observed_pipeline(run, *c))
                arrput(found,
                       ((uf_dispatch){uf_observed_pipeline(run, *c), &run->step.commands[*c]}));
    }
    return found;
}

// Buffers are left out: scratch may be made in another order.
static uint64_t hash_command(uint64_t hash, const uf_catalog *catalog, const uf_command *command)
{
    uf_dispatch dispatch = {uf_find_pipeline(catalog, command->pipeline), command};
    uint64_t identity = dispatch.pipeline ? uf_dispatch_identity(dispatch) : command->kind;
    hash = uf_hash_more(hash, &identity, sizeof identity);
    for (uint32_t i = 0; dispatch.pipeline && i < command->range_count; i++)
        hash = uf_hash_more(hash, &command->ranges[i].offset, sizeof(uint64_t));
    return hash;
}

// 0 on failure, and where equal commands may run different code.
static uint64_t hash_commands(const char *path)
{
    uf_error error;
    uf_trace *trace = open_observed(path, &error);
    if (!trace)
        return 0;
    const uf_catalog *catalog = uf_trace_catalog(trace);
    uf_step step = {0};
    uint64_t hash = uf_has_known_code(catalog->pipelines);
    for (uint64_t index = 0; hash && index < catalog->step_count; index++) {
        hash = uf_trace_step(trace, index, &step, &error) ? hash : 0;
        for (int32_t i = 0; i < step.command_count; i++)
            hash = hash_command(hash, catalog, &step.commands[i]);
    }
    uf_step_free(&step);
    uf_trace_close(trace);
    return hash;
}

static uint64_t commands_of(uf_search *search, uf_trial *trial)
{
    uf_error error;
    const char *folder =
        trial->commands || !trial->options.ggml ? NULL : uf_make_temp_dir(search->arena, &error);
    if (!folder)
        return trial->commands;
    uf_job job = {.trace = search->setup->trace,
                  .options = &trial->options,
                  .unfused = trial->unfused,
                  .observe = uf_arena_printf(search->arena, "%s/observed.uft", folder)};
    trial->commands = uf_observe_build(job, &error) ? hash_commands(job.observe) : 0;
    uf_remove_tree(folder);
    return trial->commands;
}

bool uf_dispatch_alike(uf_search *search, uf_trial *a, uf_trial *b)
{
    return commands_of(search, a) && commands_of(search, b) == a->commands;
}

// What each of two runs has under one name: a count of sites, or a sum of hashes.
typedef struct pair {
    char *key;
    uint64_t value[2];
} pair;

static void add(uf_search *search, pair **pairs, const char *name, int side, uint64_t amount)
{
    if (shgeti(*pairs, name) < 0)
        shputs(*pairs, ((pair){.key = uf_arena_text(search->arena, name)}));
    shgetp(*pairs, name)->value[side] += amount;
}

static void add_kernels(uf_search *search, pair **kernels, const uf_observed *observed, int side)
{
    const uf_pipeline **seen = NULL;
    for (int32_t i = 0; i < observed->step.command_count; i++) {
        const uf_pipeline *pipeline = uf_observed_pipeline(observed, i);
        for (ptrdiff_t k = 0; pipeline && k < arrlen(seen); k++)
            if (seen[k] == pipeline)
                pipeline = NULL;
        if (!pipeline)
            continue;
        arrput(seen, pipeline);
        add(search, kernels, pipeline->name, side, uf_pipeline_identity(pipeline));
    }
    arrfree(seen);
}

static void add_fusions(uf_search *search, pair **fusions, const uf_observed *observed, int side)
{
    const uf_attribution *attribution = observed->attribution;
    for (int32_t i = 0; i < attribution->group_count; i++)
        if (attribution->groups[i].fused)
            add(search, fusions,
                uf_group_ops(search->arena, observed->step.graph, &attribution->groups[i]), side,
                1);
}

static void list_kernels(uf_search *search, const pair *kernels, bool by_name,
                         const char *const labels[2])
{
    static const char *const changes[] = {"changed", "removed", "added"};
    json_t *list = json_array();
    for (int change = 0; change < (int)UF_COUNT(changes); change++) {
        const char **names = NULL;
        for (const pair *p = kernels; p && p < kernels + shlen(kernels); p++)
            if (p->value[0] != p->value[1] && change == (!p->value[1] ? 1 : !p->value[0] ? 2 : 0)) {
                arrput(names, p->key);
                json_array_append_new(list, json_pack("{so ss}", "name", uf_json_text(p->key),
                                                      "change", changes[change]));
            }
        if (names)
            uf_search_evidence(search, "kernels %s%s: %s", change ? "only in " : "that changed",
                               change ? labels[change - 1] : "",
                               uf_search_join(search, names, ", "));
        arrfree(names);
    }
    if (!json_array_size(list))
        uf_search_evidence(search, "both run %s",
                           by_name ? "kernels of the same names" : "the same kernels");
    json_object_set_new(search->result->details, "kernels", list);
}

static void list_fusions(uf_search *search, const pair *fusions, const char *const labels[2])
{
    json_t *list = json_array();
    for (const pair *p = fusions; p && p < fusions + shlen(fusions); p++) {
        if (p->value[0] == p->value[1])
            continue;
        uf_search_evidence(search, "sites of the fusion %s: %" PRIu64 " in %s, %" PRIu64 " in %s",
                           p->key, p->value[0], labels[0], p->value[1], labels[1]);
        json_array_append_new(list,
                              json_pack("{so sI sI}", "name", uf_json_text(p->key), "before",
                                        (json_int_t)p->value[0], "after", (json_int_t)p->value[1]));
    }
    if (!json_array_size(list))
        uf_search_evidence(search, "both make the same fusions");
    json_object_set_new(search->result->details, "fusions", list);
}

void uf_list_differences(uf_search *search, const uf_observed sides[2], const char *const labels[2])
{
    pair *kernels = NULL, *fusions = NULL;
    for (int side = 0; side < 2; side++) {
        add_kernels(search, &kernels, &sides[side], side);
        add_fusions(search, &fusions, &sides[side], side);
    }
    list_kernels(search, kernels, !uf_has_known_code(uf_trace_catalog(sides->trace)->pipelines),
                 labels);
    list_fusions(search, fusions, labels);
    shfree(kernels);
    shfree(fusions);
}
