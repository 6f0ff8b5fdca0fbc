#include "replay/tools/show/show.h"

#include "core/attribution/attribution.h"
#include "core/os/file.h"
#include "replay/protocol/ggml_folder.h"
#include "replay/tools/bisect/observed.h"
#include "replay/tools/show/lookup.h"
#include "replay/tools/show/uploads.h"
#include "replay/verdict/job.h"
#include "replay/verdict/verdict.h"

#include <inttypes.h>
#include <string.h>

typedef struct show_state {
    const uf_show_request *request;
    uf_shown *shown;
    uf_trace *trace;
    uint64_t step_index;
    uf_step step;
    uf_replay_options options;
    const char *folder;
    uf_job job;
} show_state;

static bool find_tensor(show_state *s, uf_error *error)
{
    const uf_show_request *asked = s->request;
    uf_shown *shown = s->shown;
    if ((asked->has_graph && !uf_trace_find(s->trace, asked->graph, &s->step_index, error)) ||
        !uf_trace_step(s->trace, s->step_index, &s->step, error))
        return false;
    const uf_graph *graph = s->step.graph;
    if (!asked->name && asked->index >= (uint64_t)graph->tensor_count)
        return uf_fail(error, UF_BAD_INPUT,
                       "graph %" PRIu64 " has no node %" PRIu64 ": it has %d nodes, from 0, and "
                       "then %d leaves",
                       s->step.number, asked->index, graph->node_count,
                       graph->tensor_count - graph->node_count);
    shown->index = (int32_t)asked->index;
    if (asked->name && !uf_look_up_tensor(&s->step, asked->name, &shown->index, error))
        return false;
    shown->graph = s->step.number;
    shown->is_node = shown->index < graph->node_count;
    shown->tensor = uf_graph_copy(&shown->report.arena, graph)->tensors[shown->index];
    shown->type = shown->tensor.type.name;
    shown->label = uf_tensor_label(&shown->report.arena, graph, shown->index);
    return true;
}

static bool check_readable(const show_state *s, uf_error *error)
{
    const uf_tensor *tensor = &s->shown->tensor;
    const uf_tensor *producer =
        &s->step.graph->tensors[uf_behind_views(s->step.graph, s->shown->index)];
    const uf_buffer *buffer = uf_find_buffer(uf_trace_catalog(s->trace), tensor->buffer);
    if (!buffer ||
        !uf_range_holds((uf_range){buffer->id, 0, buffer->size}, uf_tensor_range(tensor)))
        return uf_fail(error, UF_BAD_INPUT, "%s holds nothing: it lies %s", s->shown->label,
                       buffer ? "outside its buffer" : "in no buffer");
    if (s->shown->is_node && producer < s->step.graph->tensors + s->step.graph->node_count &&
        !(producer->flags & UF_FLAG_COMPUTE))
        return uf_fail(error, UF_BAD_INPUT, "%s holds nothing: graph %" PRIu64 " skips it",
                       s->shown->label, s->step.number);
    if (tensor->ne[0] % tensor->type.block != 0 ||
        (tensor->type.block > 1 && tensor->nb[0] != tensor->type.size))
        return uf_fail(error, UF_CANNOT_RUN,
                       "the rows of %s are not whole %s blocks; show the tensor that it views",
                       s->shown->label, tensor->type.name);
    return tensor->type.id != UF_TYPE_UNKNOWN || uf_engines[s->job.engine].uses_build ||
           uf_fail(error, UF_CANNOT_RUN, "%s has the type %s, which needs --ggml DIR to decode",
                   s->shown->label, tensor->type.name);
}

// A leaf is taken before the split that first uses it, when the scheduler has made its copies.
static int32_t first_reader(const uf_graph *graph, int32_t leaf)
{
    for (int32_t i = 0; i < graph->node_count; i++)
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
            if (graph->tensors[i].src[slot] == leaf)
                return i;
    return 0;
}

// An output at the same address may be another node's.
static bool writes(const uf_graph *graph, const uf_group *group, int32_t tensor)
{
    for (int32_t i = 0; i < group->output_count; i++) {
        int32_t output = group->outputs[i];
        if (uf_behind_views(graph, output) == uf_behind_views(graph, tensor) &&
            uf_range_holds(uf_tensor_range(&graph->tensors[output]),
                           uf_tensor_range(&graph->tensors[tensor])))
            return true;
    }
    return false;
}

// A kernel that writes straight to the target of a copy leaves out what that copy would read.
static bool is_bypassed(const uf_graph *graph, const uf_group *group, int32_t tensor)
{
    int32_t source = group->elided_copy == UF_NO_TENSOR ? UF_NO_TENSOR
                                                        : graph->tensors[group->elided_copy].src[0];
    return source != UF_NO_TENSOR &&
           uf_behind_views(graph, source) == uf_behind_views(graph, tensor) &&
           uf_ranges_meet(uf_tensor_range(&graph->tensors[source]),
                          uf_tensor_range(&graph->tensors[tensor]));
}

// Moves the point at which the run stops so that it cuts no fusion, unless it has to.
static void respect_fusions(show_state *s, const uf_attribution *attribution, bool computed)
{
    uf_show_arguments *plan = &s->job.show;
    const uf_graph *graph = s->step.graph;
    int32_t node = plan->node;
    while (node > 0 && !uf_does_work(&graph->tensors[node]))
        node--;
    if (attribution->group_of[node] == UF_NO_GROUP)
        return;
    const uf_group *group = &attribution->groups[attribution->group_of[node]];
    int32_t first = group->nodes[0], end = group->nodes[group->node_count - 1] + 1;
    if (!group->fused)
        return;
    if (!computed) {
        if (plan->node < end)
            plan->together = plan->end = first;
        return;
    }
    s->shown->fusion = uf_group_ops(&s->shown->report.arena, graph, group);
    s->shown->unwritten = node != group->elided_copy && (!writes(graph, group, plan->tensor) ||
                                                         is_bypassed(graph, group, plan->tensor));
    plan->together = s->shown->unwritten ? first : end;
    plan->end = s->shown->unwritten ? plan->end : end;
}

// Finds out what the engine fuses. A run that crashes has still shown that up to there.
static bool look_at_fusions(show_state *s, bool computed, uf_error *error)
{
    uf_arena *arena = &s->shown->report.arena;
    const uf_engine_info *engine = &uf_engines[s->job.engine];
    uf_job whole = {UF_JOB_WHOLE,
                    s->job.trace,
                    &s->options,
                    s->job.engine,
                    .observe = uf_arena_printf(arena, "%s/observed.uft", s->folder),
                    .activity = "observing the fusions"};
    uf_outcome outcome;
    uf_error ignored;
    if (engine->replays_commands)
        respect_fusions(s, uf_attribute(arena, uf_trace_catalog(s->trace), &s->step), computed);
    if (!engine->observable || !computed)
        return true;
    if (!uf_job_run(&whole, &s->shown->report, &outcome, error))
        return false;
    uf_trace *observed = uf_trace_open(whole.observe, UF_OPEN_QUICK, &ignored);
    uf_step step = {0};
    uint64_t at;
    if (observed && uf_trace_find(observed, s->step.number, &at, &ignored) &&
        uf_trace_step(observed, at, &step, &ignored) &&
        step.graph->node_count == s->step.graph->node_count)
        respect_fusions(s, uf_attribute(arena, uf_trace_catalog(observed), &step), computed);
    uf_step_free(&step);
    if (observed)
        uf_trace_close(observed);
    return true;
}

// Returns whether a node of this graph computes the tensor.
static bool plan(show_state *s)
{
    const uf_graph *graph = s->step.graph;
    uf_show_arguments *plan = &s->job.show;
    int32_t index = s->shown->index, producer = uf_behind_views(graph, index);
    bool computed = producer < graph->node_count && uf_does_work(&graph->tensors[producer]);
    plan->graph = s->step.number;
    plan->tensor = index;
    plan->path = uf_arena_printf(&s->shown->report.arena, "%s/value", s->folder);
    plan->node = !s->shown->is_node ? first_reader(graph, index) : computed ? producer : index;
    plan->end = s->shown->is_node ? plan->node + 1 : 0;
    plan->together = s->request->unfused ? 0 : plan->end;
    return computed;
}

static bool fetch_on(show_state *s, uf_engine_id engine, uf_error *error)
{
    uf_outcome outcome;
    s->job.engine = s->shown->engine = engine;
    if (!uf_job_run(&s->job, &s->shown->report, &outcome, error))
        return false;
    if (outcome.crashed && !uf_is_file(s->job.show.path))
        return uf_fail(error, UF_FOUND,
                       "before %s was computed, the %s engine %s, in graph %" PRIu64
                       " from node %d; 'unfuse replay' looks into that",
                       s->shown->label, uf_engines[engine].name, outcome.how,
                       uf_trace_number(s->trace, outcome.step), outcome.first);
    s->shown->bytes =
        (const uint8_t *)uf_read_file(&s->shown->report.arena, s->job.show.path, NULL, error);
    return s->shown->bytes;
}

// Unless the user chose one, the engine that is nearest to the recorded run and can do it.
static bool fetch(show_state *s, uf_error *error)
{
    const uf_engine_info *info = &uf_engines[s->job.engine];
    bool chosen = s->options.engine || !info->replays_commands;
    bool alone = s->request->unfused || s->shown->unwritten;
    const uf_engine_id engines[] = {s->job.engine, info->unfused, UF_ENGINE_REFERENCE};
    for (size_t i = alone;; i++) {
        if (fetch_on(s, engines[i], error))
            return true;
        if (chosen || error->status != UF_CANNOT_RUN || i + 1 == UF_COUNT(engines))
            return false;
        uf_report_note(&s->shown->report, "the %s engine cannot run this: %s",
                       uf_engines[engines[i]].name, error->message);
        *error = (uf_error){0};
    }
}

static bool get_bytes(show_state *s, uf_error *error)
{
    uf_shown *shown = s->shown;
    bool computed = plan(s);
    uf_upload_query query = {s->trace, s->options.model, uf_tensor_range(&shown->tensor),
                             s->step_index, s->job.show.node};
    if (!computed && !s->options.random_weights &&
        !uf_find_uploaded(&shown->report.arena, &query, &shown->bytes, error))
        return false;
    return shown->bytes ||
           ((!shown->is_node || s->request->unfused || look_at_fusions(s, computed, error)) &&
            fetch(s, error));
}

static bool decode_in_build(show_state *s, uf_error *error)
{
    uf_tensor *tensor = &s->shown->tensor;
    uf_outcome outcome;
    s->job.show.decode = true;
    if (!uf_write_file(s->job.show.path, s->shown->bytes, uf_span(tensor), error) ||
        !uf_job_run(&s->job, &s->shown->report, &outcome, error))
        return false;
    if (outcome.crashed)
        return uf_fail(error, UF_CANNOT_RUN, "this ggml cannot decode %s: it %s", tensor->type.name,
                       outcome.how);
    uf_tensor floats = uf_tensor_make(tensor->op, UF_TYPE_F32, tensor->ne[0], tensor->ne[1],
                                      tensor->ne[2], tensor->ne[3]);
    tensor->type = floats.type;
    memcpy(tensor->nb, floats.nb, sizeof floats.nb);
    s->shown->bytes =
        (const uint8_t *)uf_read_file(&s->shown->report.arena, s->job.show.path, NULL, error);
    return s->shown->bytes;
}

static bool admit(show_state *s, uf_error *error)
{
    if (s->options.reschedule || s->options.graphs.limited)
        return uf_fail(error, UF_BAD_INPUT,
                       "show takes one graph, as it was scheduled: use --graph N, and neither "
                       "--graphs nor --reschedule");
    return (s->trace = uf_trace_open(s->request->trace, UF_OPEN_VERIFY, error)) &&
           uf_replay_admits(s->trace, &s->options, &s->job.engine, error) &&
           (!s->options.ggml || uf_ggml_find(&s->shown->report.arena, s->options.ggml, error));
}

bool uf_show(const uf_show_request *request, uf_shown *shown, uf_error *error)
{
    show_state s = {request, shown, .options = *request->options};
    s.job = (uf_job){UF_JOB_SHOW, request->trace, &s.options, .unfused = request->unfused,
                     .activity = "computing the tensor"};
    bool ok = admit(&s, error) && find_tensor(&s, error);
    s.options.graphs = (uf_window){true, s.step.number, s.step.number};
    if (ok && uf_elements(&shown->tensor) > 0)
        ok = check_readable(&s, error) &&
             (s.folder = uf_make_temp_dir(&shown->report.arena, error)) && get_bytes(&s, error) &&
             (shown->tensor.type.id != UF_TYPE_UNKNOWN || decode_in_build(&s, error));
    shown->report.made_up = s.options.random_weights;
    if (s.options.random_weights)
        uf_report_note(&shown->report,
                       "the weights, and any data that the trace lacks, are made up");
    if (s.folder)
        uf_remove_tree(s.folder);
    uf_step_free(&s.step);
    if (s.trace)
        uf_trace_close(s.trace);
    return ok;
}
