// A dispatch is exchanged with its code, constants and workgroups. Only its bindings stay.
#include "replay/tools/bisect/exchange.h"

#include "core/trace/writer.h"
#include "replay/tools/bisect/minimal_set.h"

#include <string.h>

typedef struct exchange {
    const uf_observed *good, *bad;
    uf_dispatch *good_dispatches,
        *bad_dispatches;       // stb_ds arrays, as are the next; these two pair up
    const char **kernels;      // the candidates that can be exchanged
    const char **incompatible; // the others
    const char *folder;
} exchange;

static bool is_scratch(const uf_observed *run, uf_range range)
{
    const uf_buffer *buffer = uf_find_buffer(uf_trace_catalog(run->trace), range.buffer);
    return buffer && buffer->scratch;
}

static bool binds_alike(const exchange *x, const uf_command *good, const uf_command *bad)
{
    bool alike = good->range_count == bad->range_count;
    for (uint32_t i = 0; alike && i < good->range_count; i++) {
        uf_range wanted = good->ranges[i], bound = bad->ranges[i];
        alike = is_scratch(x->good, wanted) == is_scratch(x->bad, bound) &&
                wanted.offset == bound.offset &&
                (!is_scratch(x->bad, bound) || wanted.size <= bound.size);
    }
    return alike;
}

static void sort_candidates(exchange *x, const char **candidates)
{
    for (ptrdiff_t k = 0; k < arrlen(candidates); k++) {
        bool fits = true;
        for (ptrdiff_t i = 0; i < arrlen(x->bad_dispatches); i++)
            if (strcmp(x->bad_dispatches[i].pipeline->name, candidates[k]) == 0)
                fits &= binds_alike(x, x->good_dispatches[i].command, x->bad_dispatches[i].command);
        if (fits)
            arrput(x->kernels, candidates[k]);
        else
            arrput(x->incompatible, candidates[k]);
    }
}

static bool is_in(const char **names, const char *name)
{
    for (ptrdiff_t i = 0; i < arrlen(names); i++)
        if (strcmp(names[i], name) == 0)
            return true;
    return false;
}

// Gives `command` the good build's kernel number `index`, declared under an id after all others.
static bool substitute(const exchange *x, uf_writer *writer, ptrdiff_t index, uf_command *command,
                       uf_error *error)
{
    const uf_catalog *catalog = uf_trace_catalog(x->bad->trace);
    uf_pipeline pipeline = *x->good_dispatches[index].pipeline;
    void *code = uf_alloc(pipeline.code.size, 1);
    bool ok = uf_trace_read_blob(x->good->trace, pipeline.code, code, error);
    if (ok) {
        pipeline.id = catalog->pipelines[catalog->pipeline_count - 1].id + 1 + (uint32_t)index;
        pipeline.device = x->bad_dispatches[index].pipeline->device;
        pipeline.code = uf_write_blob(writer, code, pipeline.code.size);
        uf_write_pipeline(writer, &pipeline);
        const uf_range *bindings = command->ranges;
        *command = *x->good_dispatches[index].command;
        command->pipeline = pipeline.id;
        command->ranges = bindings;
    }
    free(code);
    return ok;
}

static bool write_mixed_trace(const exchange *x, const char **kernels, const char *path,
                              uf_error *error)
{
    uf_trace *source = x->bad->trace;
    const uf_catalog *catalog = uf_trace_catalog(source);
    uf_writer *writer = uf_writer_open(path, &catalog->header, error);
    uf_step step = {0};
    bool ok = writer && uf_write_catalog(writer, catalog, source, error);
    for (uint64_t index = 0; ok && index < catalog->step_count; index++) {
        ok = uf_trace_step(source, index, &step, error);
        for (ptrdiff_t i = 0;
             ok && step.number == x->bad->step.number && i < arrlen(x->bad_dispatches); i++)
            if (is_in(kernels, x->bad_dispatches[i].pipeline->name))
                ok = substitute(
                    x, writer, i,
                    &step.commands[x->bad_dispatches[i].command - x->bad->step.commands], error);
        ok = ok && uf_write_step(writer, &step, source, error);
    }
    ok = ok && uf_writer_finish(writer, error);
    uf_step_free(&step);
    uf_writer_close(writer);
    return ok;
}

static const char **names_of(const exchange *x, const int32_t *set)
{
    const char **names = NULL;
    for (ptrdiff_t i = 0; i < arrlen(set); i++)
        arrput(names, x->kernels[set[i]]);
    return names;
}

static uf_trial *mixed_trial(const uf_minimal_set *problem, const int32_t *set)
{
    const exchange *x = problem->context;
    uf_search *search = problem->search;
    const char **names = names_of(x, set);
    const char *label = uf_arena_printf(search->arena, "with the good build's %s",
                                        uf_search_join(search, names, ", "));
    uf_trial *trial = uf_predicate_trial(&search->predicate, label, &search->setup->options);
    if (trial->trace == search->setup->trace) {
        trial->trace = uf_arena_printf(search->arena, "%s/mixed-%td.uft", x->folder,
                                       arrlen(search->predicate.trials));
        if (!write_mixed_trace(x, names, trial->trace, &trial->failure))
            uf_predicate_skip(&search->predicate, trial);
    }
    arrfree(names);
    return trial;
}

static void conclude(uf_search *search, const exchange *x, const int32_t *set)
{
    arrfree(search->result->culprits);
    search->result->culprits = names_of(x, set);
    search->result->exchanged = true;
    uf_search_evidence(search,
                       "the fault goes away when the bad build's commands use the good build's %s",
                       uf_search_join(search, search->result->culprits, " and "));
}

// `inner` replays the bad build's commands.
static bool find_kernels(uf_search *search, uf_search *inner, const exchange *x,
                         const uf_finding *finding, uf_error *error)
{
    uf_trial *plain =
        uf_predicate_trial(&inner->predicate, "the bad build's commands", &inner->setup->options);
    if (!uf_search_start(inner, plain, error))
        return false;
    if (!uf_search_finding(inner) || !uf_finding_same(uf_search_finding(inner), finding))
        return uf_fail(error, UF_CANNOT_RUN,
                       "the bad build's commands do not show the fault alone");
    uf_minimal_set problem = {inner, (int32_t)arrlen(x->kernels), mixed_trial, x, .few = true};
    int32_t *set = uf_minimal_set_find(&problem);
    if (set)
        conclude(search, x, set);
    const uf_trial *skipped = inner->predicate.skipped ? *inner->predicate.skipped : NULL;
    if (!set && skipped)
        uf_error_set(error, UF_CANNOT_RUN, "%s: %s", skipped->label, skipped->failure.message);
    else if (!set)
        uf_error_set(error, UF_CANNOT_RUN, "the fault stays with the good build's %s",
                     uf_search_join(search, x->kernels, " and "));
    bool ok = set != NULL;
    arrfree(set);
    return ok;
}

static bool try_kernels(uf_search *search, const exchange *x, const uf_finding *finding,
                        uf_error *error)
{
    uf_bisect_setup setup = {uf_trace_catalog(x->bad->trace)->path,
                             {.engine = UF_ENGINE_RECORDED,
                              .no_validation = finding->kind != UF_VALIDATION,
                              .timeout = search->setup->options.timeout},
                             .progress = search->setup->progress};
    uf_bisection result = {0};
    uf_search inner;
    bool ok = uf_search_open(&inner, &setup, &result, error) &&
              find_kernels(search, &inner, x, finding, error);
    uf_search_close(&inner);
    search->result->replays += result.replays;
    uf_bisection_free(&result);
    return ok;
}

bool uf_exchange_kernels(uf_search *search, const uf_observed *good, const uf_observed *bad,
                         const uf_finding *finding, const char *folder, uf_error *error)
{
    exchange x = {good, bad, uf_dispatches_for(good, bad->step.graph, finding),
                  uf_dispatches_for(bad, bad->step.graph, finding), .folder = folder};
    bool ok = arrlen(x.good_dispatches) == arrlen(x.bad_dispatches) ||
              uf_fail(error, UF_CANNOT_RUN,
                      "the nodes take %td dispatches in the bad build and %td in the good one",
                      arrlen(x.bad_dispatches), arrlen(x.good_dispatches));
    if (ok)
        sort_candidates(&x, search->result->culprits);
    for (ptrdiff_t i = 0; i < arrlen(x.incompatible); i++)
        uf_search_evidence(search,
                           "%s cannot be exchanged: the two builds bind different memory to it",
                           x.incompatible[i]);
    ok = ok && (x.kernels ? try_kernels(search, &x, finding, error)
                          : uf_fail(error, UF_CANNOT_RUN, "none has the same bindings in both"));
    arrfree(x.good_dispatches);
    arrfree(x.bad_dispatches);
    arrfree(x.kernels);
    arrfree(x.incompatible);
    return ok;
}
