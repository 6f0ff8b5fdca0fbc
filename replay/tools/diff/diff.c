#include "replay/tools/diff/diff.h"

#include "core/base/containers.h"
#include "replay/verdict/verdict.h"

#include <math.h>

void uf_diff_free(uf_diff *diff)
{
    arrfree(diff->changes);
    arrfree(diff->fusions);
    arrfree(diff->kernels);
    arrfree(diff->nodes);
    uf_report_free(&diff->report);
    *diff = (uf_diff){0};
}

uf_status uf_diff_status(const uf_diff *diff)
{
    return diff->outputs == UF_DIFFERS ? UF_FOUND : uf_report_status(&diff->report);
}

bool uf_diff_has_changes(const uf_diff *diff)
{
    return diff->changes || diff->fusions || diff->kernels;
}

double uf_top_margin(const uf_top_tokens *tokens, int side)
{
    return (double)tokens->top[side][0].value - tokens->top[side][1].value;
}

static json_t *count(uint64_t value)
{
    return json_integer((json_int_t)value);
}

static json_t *node_to_json(uf_named_node node)
{
    return node.name ? json_pack("{si so so}", "index", node.index, "name", uf_json_text(node.name),
                                 "op", uf_json_text(node.op))
                     : NULL;
}

static json_t *parting_to_json(const uf_parting *parting)
{
    return parting->text
               ? json_pack("{so so so}", "graph", count(parting->graph), "nmse",
                           uf_json_number(parting->nmse), "message", uf_json_text(parting->text))
               : NULL;
}

static json_t *tokens_to_json(const uf_top_tokens *tokens)
{
    if (!tokens->known)
        return NULL;
    json_t *sides = json_array();
    for (int side = 0; side < 2; side++) {
        json_t *top = json_array();
        for (const uf_top_entry *e = tokens->top[side]; e < tokens->top[side] + UF_TOP_PER_ROW; e++)
            json_array_append_new(
                top, json_pack("{so so}", "token", count(e->column), "logit",
                               e->value == -INFINITY ? json_null() : uf_json_number(e->value)));
        json_array_append_new(sides, json_pack("{so so}", "top", top, "margin",
                                               uf_json_number(uf_top_margin(tokens, side))));
    }
    return json_pack("{so so so sb sb so}", "graph", count(tokens->graph), "row",
                     count(tokens->row), "sides", sides, "flipped", tokens->flipped, "near_tie",
                     tokens->near_tie, "error", uf_json_number(tokens->error));
}

static void add_changes(json_t *object, const uf_diff *diff)
{
    static const char *const kinds[] = {"changed", "removed", "added"};
    json_t *changes = json_array(), *fusions = json_array(), *kernels = json_array();
    for (size_t i = 0; i < arrlenu(diff->changes); i++)
        json_array_append_new(changes, json_pack("{ss so}", "what", diff->changes[i].what,
                                                 "message", uf_json_text(diff->changes[i].text)));
    for (size_t i = 0; i < arrlenu(diff->fusions); i++) {
        const uf_fusion_change *fusion = &diff->fusions[i];
        json_array_append_new(fusions,
                              json_pack("{so so so}", "name", uf_json_text(fusion->ops), "before",
                                        count(fusion->sites[0]), "after", count(fusion->sites[1])));
    }
    for (size_t i = 0; i < arrlenu(diff->kernels); i++)
        json_array_append_new(kernels,
                              json_pack("{so ss}", "name", uf_json_text(diff->kernels[i].name),
                                        "change", kinds[diff->kernels[i].kind]));
    json_object_update_new(object, json_pack("{so so so}", "changes", changes, "fusions", fusions,
                                             "kernels", kernels));
}

static json_t *nodes_to_json(const uf_diff *diff)
{
    json_t *list = json_array();
    for (size_t i = 0; i < arrlenu(diff->nodes); i++) {
        const uf_node_difference *d = &diff->nodes[i].difference;
        json_t *item = node_to_json(diff->nodes[i].node);
        json_object_update_new(item, json_pack("{so si si so so sb}", "graph", count(d->graph),
                                               "first", d->first, "count", d->count, "accumulated",
                                               uf_json_number(d->accumulated), "isolated",
                                               uf_json_number(d->isolated), "other_indices",
                                               d->other_indices));
        json_array_append_new(list, item);
    }
    return list;
}

json_t *uf_diff_to_json(const uf_diff *diff)
{
    json_t *first = diff->parted ? json_pack("{so so?}", "graph", count(diff->graph), "node",
                                             node_to_json(diff->node))
                                 : NULL;
    json_t *object = json_pack(
        "{ss so? so s[oo] so so? so? so? so?}", "outputs", uf_reproduced_name(diff->outputs),
        "first_difference", first, "conclusion", uf_json_text(diff->conclusion), "sides",
        uf_json_text(diff->sides[0]), uf_json_text(diff->sides[1]), "graphs", count(diff->graphs),
        "first_output", parting_to_json(&diff->inexact), "worst_output",
        parting_to_json(&diff->worst), "first_input", parting_to_json(&diff->input), "tokens",
        tokens_to_json(&diff->tokens));
    uf_report_to_json(&diff->report, object);
    add_changes(object, diff);
    json_object_set_new(object, "node_errors", nodes_to_json(diff));
    return object;
}
