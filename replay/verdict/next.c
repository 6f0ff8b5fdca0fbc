#include "replay/verdict/next.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/report/next.h"

#include <inttypes.h>

static const char *with(uf_arena *arena, const char *words, const char *option, const char *value)
{
    return value ? uf_arena_printf(arena, "%s %s %s", words, option, uf_next_path(arena, value))
                 : words;
}

static const char *window_text(uf_arena *arena, uf_window window)
{
    if (!window.limited)
        return NULL;
    if (window.first == window.last || window.last >= INT64_MAX)
        return uf_arena_printf(arena, "%" PRIu64 "%s", window.first,
                               window.first == window.last ? "" : "-");
    return uf_arena_printf(arena, "%" PRIu64 "-%" PRIu64, window.first, window.last);
}

const char *uf_replay_words(uf_arena *arena, const uf_replay_options *options)
{
    bool names_engine = options->engine && !(options->ggml && options->engine == UF_ENGINE_GGML);
    const char *words = with(arena, "", "--ggml", options->ggml);
    words = with(arena, words, "--engine", names_engine ? uf_engines[options->engine].name : NULL);
    words = with(arena, words, "--backend", options->backend);
    words = with(arena, words, "--device", options->device);
    words = with(arena, words, "--model", options->model);
    words = with(arena, words, "--graphs", window_text(arena, options->graphs));
    words = with(arena, words, "--variant", options->variant);
    for (const char *const *kernel = options->kernels; kernel && *kernel; kernel++)
        words = with(arena, words, "--kernel", *kernel);
    for (const char *const *fusion = options->no_fuse; fusion && *fusion; fusion++)
        words = with(arena, words, "--no-fuse", *fusion);
    if (options->timeout > 0)
        words = uf_arena_printf(arena, "%s --timeout %.0f", words, options->timeout);
    return uf_arena_printf(arena, "%s%s%s%s", words, options->reschedule ? " --reschedule" : "",
                           options->random_weights ? " --random-weights" : "",
                           options->no_validation ? " --no-validation" : "");
}

static bool depends_on_timing(const uf_finding *finding)
{
    return finding->kind == UF_REORDER || finding->kind == UF_HOST_RACE ||
           finding->kind == UF_NONDETERMINISTIC;
}

// Bisect and reduce take the first finding, so they suit only one that is the first of its graph.
static const char *next_for(uf_arena *arena, const char *trace, uf_replay_options options,
                            const uf_finding *first, const uf_finding *finding)
{
    bool leads = true;
    for (const uf_finding *earlier = first; earlier < finding; earlier++)
        leads &= earlier->graph != finding->graph;
    if (finding != first)
        options.graphs = (uf_window){true, finding->graph, finding->graph};
    const char *words = uf_replay_words(arena, &options);
    if (leads && options.ggml && depends_on_timing(finding))
        return uf_next_command(arena, "bisect", trace,
                               uf_arena_printf(arena, "--switches%s", words));
    if (*finding->cause)
        return uf_next_picture(arena, trace, finding->graph);
    if (!leads || finding->kind == UF_NON_FINITE || arrlenu(finding->nodes) == 0)
        return uf_next_command(arena, "dump", trace,
                               uf_arena_printf(arena, "--graph %" PRIu64, finding->graph));
    const char *output = uf_next_output(arena, "-o", "small", ".uft");
    return uf_next_command(arena, "reduce", trace, uf_arena_printf(arena, "%s%s", output, words));
}

void uf_suggest_next(const char *trace, const uf_replay_options *options, uf_report *report)
{
    for (size_t i = 0; i < arrlenu(report->findings); i++)
        report->findings[i].next =
            next_for(&report->arena, trace, *options, report->findings, &report->findings[i]);
}
