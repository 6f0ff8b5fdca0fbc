#include "replay/bisect/observed.h"

#include "core/base/hash.h"

#include <inttypes.h>
#include <string.h>

static uf_trace *open_observed(const uf_verdict *verdict, uf_error *error)
{
    uf_trace *trace =
        verdict->observed ? uf_trace_open(verdict->observed, UF_OPEN_QUICK, error) : NULL;
    if (trace && uf_trace_catalog(trace)->pipeline_count)
        return trace;
    if (trace)
        uf_trace_close(trace);
    uf_error_set(error, UF_CANNOT_RUN,
                 "the replay dispatched no Vulkan kernel, so its kernels and fusions are unknown");
    return NULL;
}

bool uf_observed_open(uf_observed *observed, const uf_verdict *verdict, uint64_t graph,
                      uf_error *error)
{
    uint64_t index;
    *observed = (uf_observed){.trace = open_observed(verdict, error)};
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

const char *uf_group_ops(uf_hunt *hunt, const uf_observed *observed, const uf_group *group)
{
    const char **ops = NULL;
    for (int32_t i = 0; i < group->node_count; i++)
        if (uf_does_work(&observed->step.graph->tensors[group->nodes[i]]))
            arrput(ops, observed->step.graph->tensors[group->nodes[i]].op_name);
    const char *text = uf_hunt_join(hunt, ops, "+");
    arrfree(ops);
    return text;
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

uint64_t uf_pipeline_identity(const uf_pipeline *pipeline)
{
    return uf_hash_more(pipeline->code_hash + pipeline->subgroup_size, pipeline->constants,
                        pipeline->constant_count * sizeof *pipeline->constants);
}

// What each of two runs has under one name: a count of sites, or a sum of hashes.
typedef struct pair {
    char *key;
    uint64_t value[2];
} pair;

static void add(uf_hunt *hunt, pair **pairs, const char *name, int side, uint64_t amount)
{
    if (shgeti(*pairs, name) < 0)
        shputs(*pairs, ((pair){.key = uf_arena_text(hunt->arena, name)}));
    shgetp(*pairs, name)->value[side] += amount;
}

static void add_kernels(uf_hunt *hunt, pair **kernels, const uf_observed *observed, int side)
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
        add(hunt, kernels, pipeline->name, side, uf_pipeline_identity(pipeline));
    }
    arrfree(seen);
}

static void add_fusions(uf_hunt *hunt, pair **fusions, const uf_observed *observed, int side)
{
    const uf_attribution *attribution = observed->attribution;
    for (int32_t i = 0; i < attribution->group_count; i++)
        if (attribution->groups[i].fused)
            add(hunt, fusions, uf_group_ops(hunt, observed, &attribution->groups[i]), side, 1);
}

static void list_kernels(uf_hunt *hunt, const pair *kernels, const char *const labels[2])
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
            uf_hunt_evidence(hunt, "kernels %s%s: %s", change ? "only in " : "that changed",
                             change ? labels[change - 1] : "", uf_hunt_join(hunt, names, ", "));
        arrfree(names);
    }
    if (!json_array_size(list))
        uf_hunt_evidence(hunt, "both run the same kernels");
    json_object_set_new(hunt->result->details, "kernels", list);
}

static void list_fusions(uf_hunt *hunt, const pair *fusions, const char *const labels[2])
{
    json_t *list = json_array();
    for (const pair *p = fusions; p && p < fusions + shlen(fusions); p++) {
        if (p->value[0] == p->value[1])
            continue;
        uf_hunt_evidence(hunt, "sites of the fusion %s: %" PRIu64 " in %s, %" PRIu64 " in %s",
                         p->key, p->value[0], labels[0], p->value[1], labels[1]);
        json_array_append_new(list,
                              json_pack("{so sI sI}", "name", uf_json_text(p->key), "before",
                                        (json_int_t)p->value[0], "after", (json_int_t)p->value[1]));
    }
    if (!json_array_size(list))
        uf_hunt_evidence(hunt, "both make the same fusions");
    json_object_set_new(hunt->result->details, "fusions", list);
}

void uf_list_differences(uf_hunt *hunt, const uf_observed sides[2], const char *const labels[2])
{
    pair *kernels = NULL, *fusions = NULL;
    for (int side = 0; side < 2; side++) {
        add_kernels(hunt, &kernels, &sides[side], side);
        add_fusions(hunt, &fusions, &sides[side], side);
    }
    list_kernels(hunt, kernels, labels);
    list_fusions(hunt, fusions, labels);
    shfree(kernels);
    shfree(fusions);
}
