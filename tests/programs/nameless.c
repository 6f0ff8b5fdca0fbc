// Attributes each graph of a trace with and without the names of its pipelines, and prints how
// many groups there are and how many of them come out differently.
#include "core/attribution/attribution.h"

#include <stdio.h>
#include <string.h>

static bool same_list(const int32_t *a, int32_t a_count, const int32_t *b, int32_t b_count)
{
    return a_count == b_count && memcmp(a, b, (size_t)a_count * sizeof *a) == 0;
}

static bool has_twin(const uf_group *group, const uf_attribution *other)
{
    int32_t index = other->group_of[group->nodes[0]];
    const uf_group *twin = index == UF_NO_GROUP ? NULL : &other->groups[index];
    return twin && same_list(group->nodes, group->node_count, twin->nodes, twin->node_count) &&
           same_list(group->outputs, group->output_count, twin->outputs, twin->output_count) &&
           same_list(group->commands, group->command_count, twin->commands, twin->command_count);
}

int main(int argc, char **argv)
{
    uf_error error = {.message = "usage: nameless TRACE"};
    uf_trace *trace = argc == 2 ? uf_trace_open(argv[1], UF_OPEN_VERIFY, &error) : NULL;
    if (!trace) {
        fprintf(stderr, "%s\n", error.message);
        return UF_BAD_INPUT;
    }
    uf_arena arena = {0};
    uf_catalog blank = *uf_trace_catalog(trace);
    uf_pipeline *pipelines = UF_NEW(&arena, uf_pipeline, blank.pipeline_count);
    for (uint32_t i = 0; i < blank.pipeline_count; i++) {
        pipelines[i] = blank.pipelines[i];
        pipelines[i].name = "";
    }
    blank.pipelines = pipelines;

    uf_step step = {0};
    int groups = 0, differing = 0;
    for (uint64_t i = 0; i < blank.step_count && uf_trace_step(trace, i, &step, &error); i++) {
        const uf_attribution *named = uf_attribute(&arena, uf_trace_catalog(trace), &step);
        const uf_attribution *nameless = uf_attribute(&arena, &blank, &step);
        for (int32_t k = 0; k < named->group_count; k++, groups++)
            if (!has_twin(&named->groups[k], nameless)) {
                fprintf(stderr, "graph %d, node %d\n", (int)step.number, named->groups[k].nodes[0]);
                differing++;
            }
    }
    printf("%d %d\n", groups, differing);
    uf_step_free(&step);
    uf_trace_close(trace);
    uf_arena_free(&arena);
    return error.status;
}
