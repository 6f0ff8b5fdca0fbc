#include "cli/dump.h"
#include "core/report/output.h"

static const char *const roles[] = {"unattributed", "compute",  "prepare",
                                    "repeat",       "transfer", "upkeep"};

static json_t *json_index(int32_t index)
{
    return index < 0 ? json_null() : json_integer(index);
}

static json_t *json_indices(const int32_t *indices, int32_t count)
{
    json_t *array = json_array();
    for (int32_t i = 0; i < count; i++)
        json_array_append_new(array, json_index(indices[i]));
    return array;
}

static json_t *json_range(uf_range range)
{
    return json_pack("{sI sI sI}", "buffer", (json_int_t)range.buffer, "offset",
                     (json_int_t)range.offset, "size", (json_int_t)range.size);
}

static json_t *json_tensor(const cli_dumper *d, int32_t index)
{
    const uf_tensor *t = &d->step.graph->tensors[index];
    int32_t sources = UF_MAX_SOURCES;
    while (sources && t->src[sources - 1] == UF_NO_TENSOR)
        sources--;
    json_t *ne = json_array(), *nb = json_array();
    for (int i = 0; i < UF_MAX_DIMS; i++) {
        json_array_append_new(ne, json_integer(t->ne[i]));
        json_array_append_new(nb, json_integer((json_int_t)t->nb[i]));
    }
    json_t *object = json_pack(
        "{si so so so so so so so si}", "index", index, "name", uf_json_text(t->name), "op",
        uf_json_text(t->op_name), "type", uf_json_text(t->type.name), "ne", ne, "nb", nb, "sources",
        json_indices(t->src, sources), "view_of", json_index(t->root), "uses", t->uses);
    json_object_update_new(object, json_range(uf_tensor_range(t)));
    if (index < d->step.graph->node_count)
        json_object_update_new(
            object, json_pack("{si so so}", "program_index", d->program_index[index], "backend",
                              uf_json_text(cli_backend_name(d, d->attribution->backend_of[index])),
                              "group", json_index(d->attribution->group_of[index])));
    return object;
}

static json_t *json_command(cli_dumper *d, int32_t index)
{
    const uf_command *command = &d->step.commands[index];
    const uf_served *served = &d->attribution->served[index];
    json_t *ranges = json_array();
    for (uint32_t i = 0; i < command->range_count; i++)
        json_array_append_new(ranges, json_range(command->ranges[i]));
    json_t *object = json_pack("{si ss ss so so}", "index", index, "kind",
                               cli_command_kinds[command->kind], "role", roles[served->role],
                               "group", json_index(served->group), "ranges", ranges);
    if (command->kind == UF_COMMAND_DISPATCH)
        json_object_update_new(
            object, json_pack("{so s[III]}", "kernel", uf_json_text(cli_kernel_name(d, command)),
                              "workgroups", (json_int_t)command->groups[0],
                              (json_int_t)command->groups[1], (json_int_t)command->groups[2]));
    return object;
}

static json_t *json_group(cli_dumper *d, const uf_group *g)
{
    return json_pack("{so so so so sb so}", "nodes", json_indices(g->nodes, g->node_count),
                     "outputs", json_indices(g->outputs, g->output_count), "commands",
                     json_indices(g->commands, g->command_count), "kernel",
                     uf_json_text(cli_kernel_name(d, &d->step.commands[g->main_command])), "fused",
                     g->fused, "elided_copy", json_index(g->elided_copy));
}

static json_t *json_missed(cli_dumper *d)
{
    json_t *array = json_array();
    for (int32_t i = 0; i < d->missed.count; i++) {
        const uf_miss *miss = &d->missed.list[i];
        json_t *ops = json_array();
        for (int32_t k = 0; k < miss->count; k++)
            json_array_append_new(ops,
                                  uf_json_text(d->step.graph->tensors[miss->nodes[k]].op_name));
        const char *reason = uf_miss_reason(&d->arena, d->catalog, d->step.graph, miss);
        json_array_append_new(array, json_pack("{ss so so so}", "name", miss->name, "ops", ops,
                                               "nodes", json_indices(miss->nodes, miss->count),
                                               "reason", uf_json_text(reason)));
    }
    return array;
}

json_t *cli_dump_json(cli_dumper *d)
{
    const uf_graph *graph = d->step.graph;
    const uf_attribution *a = d->attribution;
    json_t *nodes = json_array(), *leaves = json_array(), *commands = json_array();
    json_t *groups = json_array(), *blocked = json_array();
    d->program_index = UF_NEW(&d->arena, int32_t, graph->node_count);
    for (int32_t i = 0; i < graph->node_count; i++)
        d->program_index[graph->program_order[i]] = i;
    for (int32_t i = 0; i < graph->tensor_count; i++)
        json_array_append_new(i < graph->node_count ? nodes : leaves, json_tensor(d, i));
    for (int32_t i = 0; i < d->step.command_count; i++)
        json_array_append_new(commands, json_command(d, i));
    for (int32_t i = 0; i < a->group_count; i++)
        json_array_append_new(groups, json_group(d, &a->groups[i]));
    for (const uf_blocked *b = a->blocked; b && b < a->blocked + a->blocked_count; b++)
        json_array_append_new(blocked, json_pack("{ss si si si si}", "name", b->name, "first",
                                                 b->first, "count", b->count, "output", b->output,
                                                 "source", b->source));
    return json_pack("{sI sb so so so so so so}", "graph", (json_int_t)d->step.number, "finished",
                     d->step.finished, "nodes", nodes, "leaves", leaves, "commands", commands,
                     "groups", groups, "blocked", blocked, "missed", json_missed(d));
}
