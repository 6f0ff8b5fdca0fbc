#include "replay/tools/diff/outputs.h"

#include "core/base/containers.h"
#include "core/base/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// One logit may be off by this many times the typical error, and by this share of its own size.
#define TIE_ERRORS 8
#define TIE_SHARE 0.01
// Another choice among nearly tied experts moves logits by up to this NMSE.
#define REROUTED_NMSE 0.1
// Pairing takes quadratic time where the sides read different things.
enum { FARTHEST_PARTNER = 4096 };

void uf_diff_conclude(uf_diff *diff, const char *format, ...)
{
    uf_arena *arena = &diff->report.arena;
    va_list args;
    va_start(args, format);
    diff->conclusion = uf_text_clean(arena, uf_arena_vprintf(arena, format, args));
    va_end(args);
}

static double rms_error(const uf_output *a, const uf_output *b)
{
    double sum = 0;
    for (size_t i = 0; i < UF_SKETCH_BUCKETS; i++)
        sum += pow(a->sketch.sums[i] - b->sketch.sums[i], 2);
    return sqrt(sum / (double)UF_MAX(a->sketched, 1));
}

// How far a side's first token leads the other side's choice; at least, if that is not listed.
static double lead_over_rival(const uf_top_tokens *tokens, int side)
{
    const uf_top_entry *top = tokens->top[side];
    int place = 1;
    while (place + 1 < UF_TOP_PER_ROW && top[place].column != tokens->top[!side][0].column)
        place++;
    return (double)top[0].value - top[place].value;
}

// The row that matters most: one that rounding cannot have flipped, a flipped one, or the last.
static uf_top_tokens compare_tokens(const uf_output *a, const uf_output *b)
{
    uf_top_tokens chosen = {0};
    if (!a->vocabulary || !a->top_count || a->top_count != b->top_count)
        return chosen;
    uint64_t rows = a->size / sizeof(float) / a->vocabulary, kept = a->top_count / UF_TOP_PER_ROW;
    for (uint64_t i = 0; i < kept; i++) {
        uf_top_tokens row = {true, a->sketch.graph, rows - UF_MIN(kept, rows) + i,
                             .error = rms_error(a, b)};
        memcpy(row.top[0], a->top + i * UF_TOP_PER_ROW, sizeof row.top[0]);
        memcpy(row.top[1], b->top + i * UF_TOP_PER_ROW, sizeof row.top[1]);
        row.flipped = row.top[0][0].column != row.top[1][0].column;
        row.near_tie = row.flipped &&
                       lead_over_rival(&row, 0) + lead_over_rival(&row, 1) <=
                           TIE_ERRORS * row.error + TIE_SHARE * fabs((double)row.top[0][0].value);
        if (row.flipped && !row.near_tie)
            return row;
        chosen = row.flipped || !chosen.flipped ? row : chosen;
    }
    return chosen;
}

// A few wrong elements slip between a recording's samples, but those that are too large show here.
static bool largest_values_differ(const uf_output *a, const uf_output *b)
{
    double mean_square = pow(rms_error(a, &(uf_output){0}), 2);
    for (uint32_t i = 0; a->top_count == b->top_count && i < a->top_count; i++) {
        double x = a->top[i].value, y = b->top[i].value;
        if (x != y && (isinf(x - y) || pow(x - y, 2) > (mean_square + fmax(x * x, y * y)) / 4))
            return true;
    }
    return false;
}

static void keep(uf_diff *diff, uf_parting *parting, const uf_output *output, double nmse,
                 const char *how)
{
    uf_arena *arena = &diff->report.arena;
    how = how              ? how
          : nmse == 0      ? "has other bits, but the same values where it was compared"
          : isfinite(nmse) ? uf_arena_printf(arena, "differs by an NMSE of %.2g", nmse)
                           : "is zero, NaN or infinite on one side only";
    *parting =
        (uf_parting){uf_text_clean(arena, uf_arena_printf(arena, "'%s' %s", output->name, how)),
                     output->sketch.graph, nmse};
}

static void record(uf_output_comparison *c, const uf_output *output, uf_reproduced result,
                   double nmse, const char *how)
{
    uf_diff *diff = c->diff;
    if (diff->input.text && output->sketch.graph >= diff->input.graph) {
        c->after = UF_MAX(c->after, result);
        return;
    }
    diff->outputs = UF_MAX(diff->outputs, result);
    if (result != UF_DIFFERS)
        c->close++;
    else if (output->routed && nmse > UF_ROUNDING_NMSE && nmse <= REROUTED_NMSE)
        c->rerouted++;
    else
        c->unexplained++;
    if (result >= UF_CLOSE && !diff->inexact.text)
        keep(diff, &diff->inexact, output, nmse, how);
    if (result == UF_DIFFERS && !diff->far.text)
        keep(diff, &diff->far, output, nmse, how);
    if (result >= UF_CLOSE && (!diff->worst.text || nmse > diff->worst.nmse))
        keep(diff, &diff->worst, output, nmse, how);
}

static void compare_pair(uf_output_comparison *c, const uf_output *a, const uf_output *b)
{
    uf_diff *diff = c->diff;
    bool exact = a->sketch.hash == b->sketch.hash;
    bool quantised = a->type == UF_TYPE_UNKNOWN || uf_type_of(a->type).block > 1;
    // The bits of a quantised value say nothing about how far off it is.
    if (!exact && quantised)
        return;
    double nmse = exact ? 0 : a->sketched ? uf_sketch_distance(&a->sketch, &b->sketch) : 1;
    uf_top_tokens tokens = compare_tokens(a, b);
    bool outlier = nmse <= UF_ROUNDING_NMSE && largest_values_differ(a, b);
    bool close = nmse <= UF_ROUNDING_NMSE && !outlier;
    bool overturned = tokens.flipped && !tokens.near_tie;
    tokens.near_tie = tokens.near_tie && close;
    if (a->vocabulary && !(diff->input.text && a->sketch.graph >= diff->input.graph)) {
        bool first_far = !diff->far.text && (!close || overturned);
        if (!exact && tokens.known &&
            (!diff->tokens.known || first_far ||
             (tokens.flipped && !diff->tokens.flipped && !diff->far.text)))
            diff->tokens = tokens;
        if (tokens.graph != c->latest.graph || !c->latest.flipped)
            c->latest = tokens;
        c->latest_rows = a->size / sizeof(float) / a->vocabulary;
        c->latest_inexact = !exact;
    }
    record(c, a,
           exact                  ? UF_EXACT
           : close && !overturned ? UF_CLOSE
                                  : UF_DIFFERS,
           nmse,
           !a->sketched          ? "holds other values"
           : outlier             ? "differs widely in its largest values"
           : close && overturned ? "has another top token, and not by a near tie"
                                 : NULL);
}

// From `next` on, since both sides read in much the same order.
static const uf_output *find_partner(const uf_output *output, const uf_output *others, size_t count,
                                     size_t *next)
{
    for (int by_name = 1; by_name >= 0; by_name--) {
        for (size_t i = *next; i < UF_MIN(count, *next + FARTHEST_PARTNER); i++) {
            const uf_output *other = &others[i];
            if (other->size != output->size || other->type != output->type ||
                (by_name ? strcmp(other->name, output->name) != 0
                         : !uf_starts_with(output->name, "node_") ||
                               !uf_starts_with(other->name, "node_")))
                continue;
            *next = i + 1;
            return other;
        }
    }
    return NULL;
}

void uf_compare_outputs(uf_output_comparison *c, const uf_output *const outputs[2],
                        const size_t counts[2])
{
    size_t next = 0;
    for (size_t i = 0; i < counts[0]; i++) {
        const uf_output *partner = find_partner(&outputs[0][i], outputs[1], counts[1], &next);
        if (partner)
            compare_pair(c, &outputs[0][i], partner);
    }
    if (counts[0] && counts[1] && next == 0)
        record(c, outputs[0], UF_DIFFERS, 1, "has no counterpart of its name, type and size in B");
}

uf_named_node uf_last_node_of(const uf_finding *finding)
{
    for (size_t i = arrlenu(finding->nodes); i-- > 0;)
        if (strcmp(finding->nodes[i].op, "NONE") != 0)
            return finding->nodes[i];
    return (uf_named_node){0};
}

void uf_conclude_rounding(uf_diff *diff)
{
    const uf_top_tokens *tokens = &diff->tokens;
    diff->parted = diff->outputs == UF_CLOSE;
    diff->graph = tokens->flipped ? tokens->graph : diff->inexact.graph;
    if (diff->outputs == UF_EXACT)
        uf_diff_conclude(diff, "The outputs are equal bit for bit.");
    else if (tokens->flipped)
        uf_diff_conclude(diff,
                         "In graph %" PRIu64 ", rounding flipped a near tie: A picks token %u by a "
                         "margin of %.2g, B picks %u by %.2g, and logits differ by about %.2g.",
                         tokens->graph, tokens->top[0][0].column, uf_top_margin(tokens, 0),
                         tokens->top[1][0].column, uf_top_margin(tokens, 1), tokens->error);
    else if (diff->worst.nmse == 0)
        uf_diff_conclude(diff,
                         "The outputs have other bits, but no value that was compared differs.");
    else
        uf_diff_conclude(diff, "The outputs differ by rounding only, an NMSE of about %.2g%s.",
                         diff->worst.nmse, tokens->known ? ", and no top token changes" : "");
}
