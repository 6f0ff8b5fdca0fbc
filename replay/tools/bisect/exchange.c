// A dispatch is exchanged with its code, constants and workgroups. Only its bindings stay.
#include "replay/tools/bisect/exchange.h"

#include "core/trace/writer.h"
#include "replay/tools/bisect/minimal_set.h"

#include <string.h>

typedef struct exchange {
    const uf_observed *good, *bad;
    uf_dispatch *sound, *guilty; // stb_ds arrays, as are the next; these two pair up
    const char **kernels;        // the suspects that can be exchanged
    const char **stuck;          // the others
    const char *folder;
} exchange;

static bool is_scratch(const uf_observed *run, uf_range range)
{
    const uf_buffer *buffer = uf_find_buffer(uf_trace_catalog(run->trace), range.buffer);
    return buffer && buffer->scratch;
}

static bool binds_alike(const exchange *x, const uf_command *sound, const uf_command *guilty)
{
    bool alike = sound->range_count == guilty->range_count;
    for (uint32_t i = 0; alike && i < sound->range_count; i++) {
        uf_range wanted = sound->ranges[i], bound = guilty->ranges[i];
        alike = is_scratch(x->good, wanted) == is_scratch(x->bad, bound) &&
                wanted.offset == bound.offset &&
                (!is_scratch(x->bad, bound) || wanted.size <= bound.size);
    }
    return alike;
}

static void sort_suspects(exchange *x, const char **suspects)
{
    for (ptrdiff_t k = 0; k < arrlen(suspects); k++) {
        bool fits = true;
        for (ptrdiff_t i = 0; i < arrlen(x->guilty); i++)
            if (strcmp(x->guilty[i].pipeline->name, suspects[k]) == 0)
                fits &= binds_alike(x, x->sound[i].command, x->guilty[i].command);
        if (fits)
            arrput(x->kernels, suspects[k]);
        else
            arrput(x->stuck, suspects[k]);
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
static bool put_in(const exchange *x, uf_writer *writer, ptrdiff_t index, uf_command *command,
                   uf_error *error)
{
    const uf_catalog *catalog = uf_trace_catalog(x->bad->trace);
    uf_pipeline pipeline = *x->sound[index].pipeline;
    void *code = uf_alloc(pipeline.code.size, 1);
    bool ok = uf_trace_read_blob(x->good->trace, pipeline.code, code, error);
    if (ok) {
        pipeline.id = catalog->pipelines[catalog->pipeline_count - 1].id + 1 + (uint32_t)index;
        pipeline.device = x->guilty[index].pipeline->device;
        pipeline.code = uf_write_blob(writer, code, pipeline.code.size);
        uf_write_pipeline(writer, &pipeline);
        const uf_range *bindings = command->ranges;
        *command = *x->sound[index].command;
        command->pipeline = pipeline.id;
        command->ranges = bindings;
    }
    free(code);
    return ok;
}

static bool write_mixture(const exchange *x, const char **kernels, const char *path,
                          uf_error *error)
{
    uf_trace *source = x->bad->trace;
    const uf_catalog *catalog = uf_trace_catalog(source);
    uf_writer *writer = uf_writer_open(path, &catalog->header, error);
    uf_step step = {0};
    bool ok = writer && uf_write_catalog(writer, catalog, source, error);
    for (uint64_t index = 0; ok && index < catalog->step_count; index++) {
        ok = uf_trace_step(source, index, &step, error);
        for (ptrdiff_t i = 0; ok && step.number == x->bad->step.number && i < arrlen(x->guilty);
             i++)
            if (is_in(kernels, x->guilty[i].pipeline->name))
                ok = put_in(x, writer, i,
                            &step.commands[x->guilty[i].command - x->bad->step.commands], error);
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

static uf_trial *mixture_trial(const uf_minimal_set *remedies, const int32_t *set)
{
    const exchange *x = remedies->context;
    uf_search *hunt = remedies->hunt;
    const char **names = names_of(x, set);
    const char *label =
        uf_arena_printf(hunt->arena, "with the good %s", uf_search_join(hunt, names, ", "));
    uf_trial *trial = uf_search_trial(hunt, label, &hunt->setup->options);
    if (!trial->trace) {
        trial->trace =
            uf_arena_printf(hunt->arena, "%s/mixture-%td.uft", x->folder, arrlen(hunt->trials));
        if (!write_mixture(x, names, trial->trace, &trial->failure))
            uf_search_skip(hunt, trial);
    }
    arrfree(names);
    return trial;
}

static void settle(uf_search *hunt, const exchange *x, const int32_t *set)
{
    arrfree(hunt->result->culprits);
    hunt->result->culprits = names_of(x, set);
    json_object_set_new(hunt->result->details, "exchanged", json_true());
    uf_search_evidence(hunt,
                       "the bad build's commands lose the fault with the good build's %s alone",
                       uf_search_join(hunt, hunt->result->culprits, " and "));
}

// `inner` replays the bad build's commands.
static bool search(uf_search *hunt, uf_search *inner, const exchange *x, const uf_finding *finding,
                   uf_error *error)
{
    uf_trial *plain = uf_search_trial(inner, "the bad build's commands", &inner->setup->options);
    if (!uf_search_start(inner, plain, error))
        return false;
    if (!uf_search_finding(inner) || !uf_finding_same(uf_search_finding(inner), finding))
        return uf_fail(error, UF_CANNOT_RUN,
                       "the bad build's commands do not show the fault alone");
    uf_minimal_set remedies = {inner, (int32_t)arrlen(x->kernels), mixture_trial, x, .few = true};
    int32_t *set = uf_minimal_set_find(&remedies);
    if (set)
        settle(hunt, x, set);
    const uf_skipped *skipped = inner->result->skipped;
    if (!set && skipped)
        uf_error_set(error, UF_CANNOT_RUN, "%s: %s", skipped->name, skipped->reason);
    else if (!set)
        uf_error_set(error, UF_CANNOT_RUN, "the fault stays with the good build's %s",
                     uf_search_join(hunt, x->kernels, " and "));
    bool ok = set != NULL;
    arrfree(set);
    return ok;
}

static bool try_kernels(uf_search *hunt, const exchange *x, const uf_finding *finding,
                        uf_error *error)
{
    uf_bisect_setup setup = {uf_trace_catalog(x->bad->trace)->path,
                             {.engine = UF_ENGINE_RECORDED,
                              .no_validation = finding->kind != UF_VALIDATION,
                              .patience = hunt->setup->options.patience},
                             .progress = hunt->setup->progress};
    uf_bisection result = {0};
    uf_search inner;
    bool ok =
        uf_search_open(&inner, &setup, &result, error) && search(hunt, &inner, x, finding, error);
    uf_search_close(&inner);
    hunt->result->replays += result.replays;
    uf_bisection_free(&result);
    return ok;
}

bool uf_exchange_kernels(uf_search *hunt, const uf_observed *good, const uf_observed *bad,
                         const uf_finding *finding, const char *folder, uf_error *error)
{
    exchange x = {good, bad, uf_dispatches_for(good, bad->step.graph, finding),
                  uf_dispatches_for(bad, bad->step.graph, finding), .folder = folder};
    bool ok = arrlen(x.sound) == arrlen(x.guilty) ||
              uf_fail(error, UF_CANNOT_RUN,
                      "the nodes take %td dispatches in the bad build and %td in the good one",
                      arrlen(x.guilty), arrlen(x.sound));
    if (ok)
        sort_suspects(&x, hunt->result->culprits);
    for (ptrdiff_t i = 0; i < arrlen(x.stuck); i++)
        uf_search_evidence(hunt, "%s cannot be exchanged: the two builds bind other memory to it",
                           x.stuck[i]);
    ok = ok && (x.kernels ? try_kernels(hunt, &x, finding, error)
                          : uf_fail(error, UF_CANNOT_RUN, "none has the same bindings in both"));
    arrfree(x.sound);
    arrfree(x.guilty);
    arrfree(x.kernels);
    arrfree(x.stuck);
    return ok;
}
