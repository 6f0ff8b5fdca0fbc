// The object that `replay --json` prints.
#include "replay/verdict/verdict.h"

const char *uf_reproduced_name(uf_reproduced reproduced)
{
    static const char *const names[] = {"unknown", "exact", "close", "differs"};
    return names[reproduced];
}

static json_t *count(uint64_t value)
{
    return json_integer((json_int_t)value);
}

static json_t *text_or_null(const char *text)
{
    return text ? uf_json_text(text) : NULL;
}

static json_t *engine_used(uf_engine_used used)
{
    return used.engine ? json_pack("{ss so* so*}", "engine", uf_engines[used.engine].name, "device",
                                   text_or_null(used.device), "version", text_or_null(used.version))
                       : NULL;
}

static json_t *engines(const uf_verdict *verdict)
{
    uf_engine_used reference = {verdict->groups_compared ? UF_ENGINE_REFERENCE : UF_ENGINE_NONE,
                                "CPU", NULL};
    return json_pack("{so* so* so*}", "fused", engine_used(verdict->fused), "unfused",
                     engine_used(verdict->unfused), "reference", engine_used(reference));
}

static void add_examined(json_t *object, const uf_compare_result *examined)
{
    json_t *list = json_array();
    for (size_t i = 0; i < examined->node_error_count; i++) {
        const uf_node_error *node = &examined->node_errors[i];
        json_array_append_new(list, json_pack("{so si so}", "graph", count(node->graph), "index",
                                              node->index, node->fused ? "fused" : "unfused",
                                              uf_json_number(node->nmse)));
    }
    json_object_set_new(object, "node_errors", list);
    json_object_set_new(object, "examined",
                        json_pack("{so so so}", "graphs", count(examined->graphs), "units",
                                  count(examined->groups), "unproven",
                                  count(examined->inconclusive)));
}

static json_t *validation(const uf_verdict *verdict)
{
    const uf_validation_summary *summary = &verdict->validation;
    json_t *object =
        json_pack("{sb so}", "enabled", summary->enabled, "messages", count(summary->errors));
    // A crash while rescheduling comes before the layer is looked for.
    if (verdict->fused.engine)
        json_object_update_new(object, json_pack("{so so so? so?}", "newer_than_layer",
                                                 count(summary->newer), "spurious_hazards",
                                                 count(summary->spurious), "path",
                                                 text_or_null(summary->path), "version",
                                                 text_or_null(summary->version)));
    return object;
}

static json_t *shake(const uf_shake_summary *summary)
{
    return json_pack("{so so so so? so?}", "layouts", count(summary->layouts), "seed",
                     count(summary->seed), "moved", count(summary->moved), "failing_seed",
                     summary->failed ? count(summary->failing_seed) : NULL, "saved",
                     text_or_null(summary->saved));
}

json_t *uf_verdict_to_json(const uf_verdict *verdict)
{
    json_t *object = json_pack("{ss}", "reproduced", uf_reproduced_name(verdict->reproduced));
    uf_report_verdict_to_json(&verdict->report, object);
    json_object_set_new(object, "engines", engines(verdict));
    if (verdict->reproduced == UF_DIFFERS)
        json_object_set_new(object, "differs_at", count(verdict->differs_at));
    if (verdict->outputs_compared)
        json_object_set_new(object, "fused_nmse", uf_json_number(verdict->fused_nmse));
    if (verdict->groups_compared)
        add_examined(object, &verdict->examined);
    json_object_set_new(object, "validation", validation(verdict));
    if (verdict->rescheduled)
        json_object_set_new(object, "rescheduled", json_true());
    if (verdict->shake.layouts)
        json_object_set_new(object, "shake", shake(&verdict->shake));
    return object;
}
