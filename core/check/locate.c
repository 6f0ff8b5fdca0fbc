// Where in llama.cpp to start on a finding.
#include "core/backends/profile.h"
#include "core/base/containers.h"
#include "core/check/check.h"

// The backend that ran the finding's last node; without nodes, the last that is not the host's.
static uint32_t backend_of(const uf_catalog *catalog, const uf_step *step,
                           const uf_finding *finding)
{
    uint32_t backend = 0;
    int32_t node = UF_NO_TENSOR;
    for (size_t i = 0; i < arrlenu(finding->nodes); i++)
        if (finding->nodes[i].index < step->graph->node_count)
            node = finding->nodes[i].index;
    for (const uf_event *e = step->events; e < step->events + step->event_count; e++) {
        if (e->kind != UF_EVENT_SPLIT)
            continue;
        if (node >= e->first && node - e->first < e->count)
            return e->backend;
        const uf_backend *found = uf_find_backend(catalog, e->backend);
        if (!backend || (found && !found->host))
            backend = e->backend;
    }
    return backend;
}

static uf_source_place place_of(uf_arena *arena, const uf_backend_profile *profile,
                                uf_component component)
{
    const uf_backend_code *code = &profile->code;
    const char *function;
    switch (component) {
    case UF_IN_ALLOCATOR:
        return (uf_source_place){"ggml/src/ggml-alloc.c", "ggml_gallocr_allocate_node"};
    case UF_IN_SCHEDULER:
        return (uf_source_place){"ggml/src/ggml-backend.cpp", "ggml_backend_sched_compute_splits"};
    case UF_IN_KERNEL:
        function = code->launch;
        break;
    case UF_IN_FUSION:
        function = code->fuse;
        break;
    case UF_IN_OPTIMIZER:
        function = code->optimize;
        break;
    case UF_IN_SYNCHRONIZATION:
        function = code->order_work;
        break;
    default:
        return (uf_source_place){"", ""};
    }
    if (!function)
        return (uf_source_place){profile->source, ""};
    return (uf_source_place){uf_arena_printf(arena, "%s/%s", profile->source, code->file),
                             function};
}

void uf_locate_findings(uf_trace *trace, uf_report *report)
{
    const uf_catalog *catalog = uf_trace_catalog(trace);
    uf_step step = {0};
    for (size_t i = 0; i < arrlenu(report->findings); i++) {
        uf_finding *finding = &report->findings[i];
        uint64_t index;
        if (*finding->source.file ||
            !uf_trace_find(trace, finding->graph, &index, &(uf_error){0}) ||
            !uf_trace_step(trace, index, &step, &(uf_error){0}))
            continue;
        uint32_t backend = backend_of(catalog, &step, finding);
        finding->source =
            place_of(&report->arena, uf_profile_of_backend(catalog, backend), finding->component);
    }
    uf_step_free(&step);
}
