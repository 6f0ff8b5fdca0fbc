// bisect --variants
#include "kernels/variants.h"
#include "core/base/text.h"
#include "replay/tools/bisect/slowdown.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct variant {
    uf_trial *trial;
    const uf_finding *fault; // one that not every mask has, or NULL
    const uf_measure *time;  // of the kernel; NULL if the mask cannot run
} variant;

typedef struct variant_search {
    uf_search search;
    uf_replay_options base;
    const uf_variants *kernel;
    variant *masks;
    uint32_t count;
    uint64_t graph; // where it is timed
} variant_search;

// The graph in which the kernel takes longest, or NULL if none uses it.
static const uf_measure *longest_use(const uf_profile *profile, const char *kernel)
{
    const uf_measure *longest = NULL;
    for (size_t i = 0; i < profile->kernels.count; i++) {
        const uf_measure *use = &profile->kernels.items[i];
        if (strcmp(use->name, kernel) == 0 && (!longest || use->median > longest->median))
            longest = use;
    }
    return longest;
}

static bool is_swapped(const variant_search *s, const char *kernel)
{
    const char *prefix = uf_arena_printf(s->search.arena, "%s=", kernel);
    for (const char *const *swap = s->base.kernels; swap && *swap; swap++)
        if (uf_name_starts_with(*swap, prefix))
            return true;
    return false;
}

// Of the kernels with variants that the trace uses, the user's own comes first.
static bool choose_kernel(variant_search *s, uf_error *error)
{
    const uf_swap *swaps = uf_load_swaps(s->search.arena, s->base.kernels, NULL, error);
    if (!swaps)
        return false;
    const uf_variants *list = uf_list_variants(s->search.arena, swaps);
    uf_trial *plain = uf_predicate_trial(&s->search.predicate, "the default mask", &s->base);
    uf_profile profile;
    if (!uf_time_trials(&s->search, &plain, 1, &profile)) {
        *error = plain->failure;
        return false;
    }
    const char **names = NULL;
    for (; list->kernel; list++) {
        const uf_measure *use = longest_use(&profile, list->kernel);
        arrput(names, list->kernel);
        if (use && (!s->kernel || is_swapped(s, list->kernel))) {
            s->kernel = list;
            s->graph = use->graph;
        }
    }
    const char *known = names ? uf_search_join(&s->search, names, ", ") : "none has any";
    arrfree(names);
    return s->kernel ||
           uf_fail(error, UF_BAD_INPUT, "the trace uses no kernel that has variants (%s)", known);
}

static const char *mask_name(variant_search *s, uint32_t mask)
{
    const char **bits = NULL;
    for (uint32_t bit = 0; bit < s->kernel->bit_count; bit++)
        if (mask >> bit & 1)
            arrput(bits, s->kernel->bits[bit]);
    const char *name = bits ? uf_search_join(&s->search, bits, "+") : "none";
    arrfree(bits);
    return name;
}

static bool in_every_mask(const variant_search *s, const uf_finding *finding)
{
    for (const variant *v = s->masks; v < s->masks + s->count; v++)
        if (v->trial->verdicts && !uf_trial_showing(v->trial, finding, NULL))
            return false;
    return true;
}

// A fault that every mask has counts against them only if it lies in this kernel.
static bool is_own(const variant_search *s, const uf_finding *finding)
{
    return !in_every_mask(s, finding) || strcmp(finding->kernel, s->kernel->kernel) == 0;
}

static const uf_finding *first_fault(const variant_search *s, const uf_trial *trial, bool own)
{
    for (ptrdiff_t run = 0; run < arrlen(trial->verdicts); run++) {
        const uf_finding *findings = trial->verdicts[run].report.findings;
        for (ptrdiff_t i = 0; i < arrlen(findings); i++)
            if (is_own(s, &findings[i]) == own)
                return &findings[i];
    }
    return NULL;
}

static void check_masks(variant_search *s)
{
    s->count = 1U << s->kernel->bit_count;
    s->masks = UF_NEW(s->search.arena, variant, s->count);
    for (uint32_t mask = 0; mask < s->count; mask++) {
        uf_replay_options options = s->base;
        options.variant = uf_arena_printf(s->search.arena, "%s=%u", s->kernel->kernel, mask);
        s->masks[mask].trial = uf_predicate_trial(&s->search.predicate, options.variant, &options);
        uf_predicate_run(&s->search.predicate, s->masks[mask].trial, 1);
    }
    for (variant *v = s->masks; v < s->masks + s->count; v++)
        v->fault = first_fault(s, v->trial, true);
}

static bool can_be_timed(const variant *v)
{
    return !v->trial->failure.status && !(v->fault && v->fault->kind == UF_CRASH);
}

// A mask that fails is listed, and the rest are timed again without it.
static void time_masks(variant_search *s)
{
    uf_trial **trials = UF_NEW(s->search.arena, uf_trial *, s->count);
    uf_profile *profiles = UF_NEW(s->search.arena, uf_profile, s->count);
    s->search.predicate.graphs = (uf_window){true, s->graph, s->graph};
    size_t count;
    do {
        count = 0;
        for (const variant *v = s->masks; v < s->masks + s->count; v++)
            if (can_be_timed(v))
                trials[count++] = v->trial;
    } while (count && !uf_time_trials(&s->search, trials, count, profiles));
    s->search.predicate.graphs = s->base.graphs;
    for (variant *v = s->masks; v < s->masks + s->count; v++)
        if (can_be_timed(v))
            v->time = uf_find_measure((profiles++)->kernels, s->graph, s->kernel->kernel);
}

// A wrong mask is a culprit unless some of its bits are wrong by themselves already.
static void blame_wrong_masks(variant_search *s)
{
    for (uint32_t mask = 0; mask < s->count; mask++) {
        bool least = s->masks[mask].fault;
        for (uint32_t part = 0; least && part < mask; part++)
            least = (part & ~mask) || !s->masks[part].fault;
        if (!least)
            continue;
        uf_report *report = &s->search.result->report;
        uf_finding_evidence(report, uf_report_adopt(report, s->masks[mask].fault),
                            "with mask %u (%s)", mask, mask_name(s, mask));
        if (mask)
            uf_search_blame(&s->search, mask_name(s, mask));
    }
}

// What a bit does, from all pairs of masks that differ in it alone. A wrong kernel's speed means
// little, so only a bit that is wrong itself is timed with wrong ones.
static json_t *measure_bit(variant_search *s, uint32_t bit)
{
    const char *name = s->kernel->bits[bit];
    bool wrong = s->masks[1U << bit].fault && !s->masks[0].fault;
    int pairs = 0, slower = 0, faster = 0;
    double log_ratio = 0;
    for (uint32_t mask = 0; mask < s->count; mask++) {
        const variant *off = &s->masks[mask], *on = &s->masks[mask | 1U << bit];
        if (off == on || !off->time || !on->time || (!wrong && !s->masks[0].fault && on->fault))
            continue;
        if (pairs++ == 0)
            uf_list_times(&s->search, off->trial->label, off->time, on->trial->label, on->time,
                          uf_order_of(off->time, on->time));
        slower += uf_is_slower(off->time, on->time);
        faster += uf_is_slower(on->time, off->time);
        log_ratio += log(on->time->median / off->time->median);
    }
    double ratio = pairs ? exp(log_ratio / pairs) : 1;
    const char *effect = 2 * slower > pairs   ? "slower"
                         : 2 * faster > pairs ? "faster"
                         : slower || faster   ? "mixed"
                                              : "none";
    if (2 * slower > pairs) {
        uf_search_blame(&s->search, name);
        uf_report_add(&s->search.result->report, UF_SLOWDOWN, s->graph,
                      "%s takes %.2f times as long with bit %u (%s)", s->kernel->kernel, ratio, bit,
                      name);
    }
    uf_search_evidence(
        &s->search,
        "bit %u, %s: %s%.2f times the time; of %d pair%s of masks, slower in %d and faster in %d",
        bit, name, wrong ? "wrong results; " : "", ratio, pairs, uf_plural((uint64_t)pairs), slower,
        faster);
    return json_pack("{si so ss so}", "bit", (int)bit, "name", uf_json_text(name), "effect",
                     wrong ? "wrong" : effect, "ratio", uf_json_number(ratio));
}

static json_t *list_mask(variant_search *s, uint32_t mask)
{
    const variant *v = &s->masks[mask];
    const char *state = v->fault ? "wrong" : v->time ? "right" : "skipped";
    uf_search_evidence(&s->search, "mask %u (%s): %s%s%s", mask, mask_name(s, mask), state,
                       v->time ? ", " : "", v->time ? uf_measure_text(&s->search, v->time) : "");
    return json_pack("{si ss so}", "mask", (int)mask, "result", state, "seconds",
                     v->time ? uf_json_number(v->time->median) : json_null());
}

static bool is_right(const variant *v)
{
    return v->time && !v->fault;
}

// The fastest that is right. The default stays unless it is beaten by more than the noise.
static variant *fastest(const variant_search *s)
{
    variant *best = NULL, *usual = &s->masks[s->kernel->default_mask % s->count];
    for (variant *v = s->masks; v < s->masks + s->count; v++)
        if (is_right(v) && (!best || v->time->median < best->time->median))
            best = v;
    return best && is_right(usual) && !uf_is_slower(best->time, usual->time) ? usual : best;
}

// The mask that is recommended has to be right every time.
static const variant *choose_best(variant_search *s)
{
    variant *best;
    while ((best = fastest(s))) {
        if (!uf_predicate_run(&s->search.predicate, best->trial, UF_CONFIRM_RUNS))
            best->time = NULL;
        for (variant *v = s->masks; v < s->masks + s->count; v++)
            v->fault = first_fault(s, v->trial, true);
        if (is_right(best))
            break;
    }
    return best;
}

static void conclude(variant_search *s, const variant *best)
{
    uf_search *search = &s->search;
    json_t *masks = json_array(), *bits = json_array();
    blame_wrong_masks(s);
    const uf_finding *other = best ? first_fault(s, best->trial, false) : NULL;
    if (other)
        uf_finding_evidence(&search->result->report,
                            uf_report_adopt(&search->result->report, other), "with every mask");
    for (uint32_t bit = 0; bit < s->kernel->bit_count; bit++)
        json_array_append_new(bits, measure_bit(s, bit));
    for (uint32_t mask = 0; mask < s->count; mask++)
        json_array_append_new(masks, list_mask(s, mask));
    uint32_t mask = best ? (uint32_t)(best - s->masks) : 0;
    json_object_update_new(search->result->details,
                           json_pack("{so so so so}", "kernel", uf_json_text(s->kernel->kernel),
                                     "bits", bits, "masks", masks, "best",
                                     best ? json_integer(mask) : json_null()));
    const char *harm =
        search->result->culprits ? uf_search_join(search, search->result->culprits, ", ") : "none";
    if (best)
        uf_search_conclude(search,
                           "The best mask of %s in graph %" PRIu64 " is %u (%s). Harmful bits: %s.",
                           s->kernel->kernel, s->graph, mask, mask_name(s, mask), harm);
    else
        uf_search_conclude(search, "No mask of %s runs and gives right results.",
                           s->kernel->kernel);
}

bool uf_bisect_variants(const uf_bisect_setup *setup, uf_bisection *result, uf_error *error)
{
    const uf_replay_options *given = &setup->options;
    if (given->ggml || given->variant || (given->engine && !uf_engines[given->engine].has_variants))
        return uf_fail(error, UF_BAD_INPUT,
                       "--variants tries every mask on the builtin engine, so it takes no --ggml, "
                       "--variant or other --engine");
    variant_search s = {.base = *given};
    s.base.engine = UF_ENGINE_BUILTIN;
    bool ok = uf_search_open(&s.search, setup, result, error) && choose_kernel(&s, error);
    if (ok) {
        check_masks(&s);
        time_masks(&s);
        conclude(&s, choose_best(&s));
    }
    uf_search_close(&s.search);
    // Each mask has its own findings, so no rate is known.
    result->rate = (uf_rate){0};
    return ok;
}
