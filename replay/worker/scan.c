// The scan job: runs graphs node by node, and follows NaNs and infinities back to where they enter.
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/graph/non_finite.h"
#include "replay/worker/jobs.h"

#include <inttypes.h>

enum { MOST_FINDINGS = 8 };

// What is known of a tensor that owns its memory.
typedef struct tensor_state {
    int32_t entry; // where its non-finite values came from, or UF_NO_TENSOR
    bool spoiled;
    // If it is such an entry itself:
    uf_non_finite counts;
    int32_t reader;        // the node in which they first showed
    int32_t spread;        // to so many nodes
    int32_t reaches;       // a tensor through which they matter, or UF_NO_TENSOR
    int32_t scanned;       // the view of it that `counts` are of
    double largest_source; // finite magnitude
} tensor_state;

typedef struct scan_state {
    uf_worker *worker;
    uf_engine *engine;
    uint64_t step;
    const uf_step *current; // NULL unless it is scanned
    const uf_graph *graph;
    tensor_state *tensors;
    int32_t *entries; // an stb_ds array, in the order found
    size_t findings;
    uf_error *error;
} scan_state;

static bool has_any(const uf_non_finite *counts)
{
    return uf_is_spoiled(counts) || counts->negative;
}

static bool scan(scan_state *s, int32_t index, uf_non_finite *counts)
{
    const uf_tensor *tensor = &s->graph->tensors[index];
    uf_range range = uf_tensor_range(tensor);
    void *bytes = uf_alloc(1, range.size);
    bool ok = range.size == 0 || s->engine->calls->read(s->engine, range, bytes, s->error);
    *counts = ok ? uf_count_non_finite(tensor, bytes) : (uf_non_finite){0};
    free(bytes);
    return ok;
}

// SET_ROWS keeps what its target held.
static bool takes_values(const uf_tensor *node, int slot)
{
    return node->src[slot] != UF_NO_TENSOR &&
           (uf_reads_source(node, slot) || node->op == UF_OP_SET_ROWS);
}

static bool is_mask(const uf_tensor *node, const uf_non_finite *counts)
{
    return !uf_is_spoiled(counts) &&
           (node->op == UF_OP_SOFT_MAX || node->op == UF_OP_FLASH_ATTN_EXT);
}

static int32_t add_entry(scan_state *s, int32_t owner, int32_t scanned, int32_t reader,
                         uf_non_finite counts)
{
    s->tensors[owner] = (tensor_state){owner,        uf_is_spoiled(&counts), counts, reader, 0,
                                       UF_NO_TENSOR, .scanned = scanned};
    arrput(s->entries, owner);
    return owner;
}

// Of a node's sources, one with a known entry explains its result best, and a mask worst. Weights
// are large, so they are read only if nothing else does.
static bool find_entry(scan_state *s, int32_t index, uf_non_finite *sources, const bool *scanned,
                       uf_non_finite result, int32_t *entry)
{
    const uf_tensor *node = &s->graph->tensors[index];
    int best = -1;
    double largest = 0;
    for (int known = 1; known >= 0 && (best < 0 || !uf_is_spoiled(&sources[best])); known--) {
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
            if (!takes_values(node, slot) ||
                (s->tensors[uf_holder(s->graph, node->src[slot])].entry != UF_NO_TENSOR) != known)
                continue;
            if (!scanned[slot] && !scan(s, node->src[slot], &sources[slot]))
                return false;
            largest = UF_MAX(largest, sources[slot].largest);
            if (has_any(&sources[slot]) && !is_mask(node, &sources[slot]) &&
                (best < 0 || uf_is_spoiled(&sources[slot]) > uf_is_spoiled(&sources[best])))
                best = slot;
        }
    }
    if (best < 0) {
        *entry = add_entry(s, index, index, index, result);
        s->tensors[index].largest_source = largest;
        return true;
    }
    int32_t holder = uf_holder(s->graph, node->src[best]);
    *entry = s->tensors[holder].entry != UF_NO_TENSOR
                 ? s->tensors[holder].entry
                 : add_entry(s, holder, node->src[best], index, sources[best]);
    return true;
}

static void mark_reached(scan_state *s, int32_t tensor, int32_t through)
{
    const tensor_state *held = &s->tensors[uf_holder(s->graph, tensor)];
    if (held->spoiled && s->tensors[held->entry].reaches == UF_NO_TENSOR)
        s->tensors[held->entry].reaches = through;
}

// A product may clamp its sums to the range of half precision, which turns a NaN into a number.
static bool follow_operands(scan_state *s, int32_t index)
{
    const uf_tensor *node = &s->graph->tensors[index];
    for (int slot = 0; slot < 2 && (node->op == UF_OP_MUL_MAT || node->op == UF_OP_MUL_MAT_ID);
         slot++) {
        if (node->src[slot] == UF_NO_TENSOR)
            continue;
        int32_t holder = uf_holder(s->graph, node->src[slot]);
        uf_non_finite counts = {0};
        if (s->worker->job.scan.operands && holder >= s->graph->node_count &&
            s->tensors[holder].entry == UF_NO_TENSOR && !scan(s, node->src[slot], &counts))
            return false;
        if (has_any(&counts)) {
            add_entry(s, holder, node->src[slot], index, counts);
            s->tensors[holder].reaches = index;
        }
        if (slot == 1 && s->worker->job.scan.operands)
            mark_reached(s, node->src[slot], index);
    }
    return true;
}

static bool run_node(scan_state *s, const uf_slice *one)
{
    const uf_tensor *node = &s->graph->tensors[one->first];
    uf_non_finite sources[UF_MAX_SOURCES] = {0}, result;
    bool scanned[UF_MAX_SOURCES] = {0};
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
        scanned[slot] =
            takes_values(node, slot) &&
            uf_ranges_meet(uf_tensor_range(node), uf_tensor_range(uf_source(s->graph, node, slot)));
        if (scanned[slot] && !scan(s, node->src[slot], &sources[slot]))
            return false;
    }
    uf_worker_announce(s->worker, s->step, one->first, 1);
    if (!follow_operands(s, one->first) || !uf_engine_run(s->engine, one, s->error) ||
        !scan(s, one->first, &result))
        return false;
    // Indices are finite, whatever they were chosen by.
    if ((node->op == UF_OP_ARGMAX || node->op == UF_OP_ARGSORT || node->op == UF_OP_TOP_K) &&
        node->src[0] != UF_NO_TENSOR)
        mark_reached(s, node->src[0], one->first);
    int32_t entry, owner = uf_owner(s->graph, one->first);
    if (!has_any(&result)) {
        s->tensors[owner].spoiled &= uf_span(node) < uf_span(&s->graph->tensors[owner]);
        return true;
    }
    if (!find_entry(s, one->first, sources, scanned, result, &entry))
        return false;
    s->tensors[owner].entry = entry;
    s->tensors[owner].spoiled = uf_is_spoiled(&result);
    s->tensors[entry].spread += entry != one->first;
    // What goes into a cache matters to later graphs.
    if (owner >= s->graph->node_count && owner != entry)
        mark_reached(s, owner, owner);
    return true;
}

static bool run_split(void *context, const uf_slice *split, uf_error *error)
{
    scan_state *s = context;
    if (!s->current)
        return s->engine->calls->run(s->engine, split, error);
    for (int32_t i = split->first; i < split->first + split->count; i++) {
        uf_slice one = *split;
        one.first = i;
        one.count = 1;
        if (uf_does_work(&split->graph->tensors[i]) && !run_node(s, &one))
            return false;
    }
    return true;
}

static bool begin_step(void *context, const uf_step *step, uf_error *error)
{
    scan_state *s = context;
    (void)error;
    if (step->number < s->worker->job.scan.first)
        return true;
    s->current = step;
    s->graph = step->graph;
    s->tensors = uf_alloc((size_t)s->graph->tensor_count, sizeof *s->tensors);
    for (int32_t i = 0; i < s->graph->tensor_count; i++)
        s->tensors[i].entry = UF_NO_TENSOR;
    return true;
}

static const char *describe_counts(uf_arena *arena, const uf_tensor *tensor, uf_non_finite counts)
{
    uint64_t infinities = counts.positive + counts.negative;
    const char *nans = counts.nans
                           ? uf_arena_printf(arena, "%" PRIu64 " NaN%s%s", counts.nans,
                                             uf_plural(counts.nans), infinities ? " and " : "")
                           : "";
    const char *others = infinities ? uf_arena_printf(arena, "%" PRIu64 " infinit%s", infinities,
                                                      infinities == 1 ? "y" : "ies")
                                    : "";
    uint64_t width = (uint64_t)tensor->ne[0];
    return uf_arena_printf(
        arena, "%s%s among %" PRIu64 " %s values, first at element %" PRIu64 " of row %" PRIu64,
        nans, others, uf_elements(tensor), tensor->type.name, counts.first % width,
        counts.first / width);
}

static bool is_written(const uf_graph *graph, int32_t leaf)
{
    for (int32_t i = 0; i < graph->node_count; i++)
        if (graph->tensors[i].root == leaf && uf_does_work(&graph->tensors[i]))
            return true;
    return false;
}

typedef enum entry_kind { NODE, INPUT, WEIGHT, STATE } entry_kind;

static uf_usage usage_of(const scan_state *s, int32_t tensor)
{
    const uf_buffer *buffer =
        uf_find_buffer(uf_trace_catalog(s->worker->trace), s->graph->tensors[tensor].buffer);
    return buffer ? buffer->usage : UF_USAGE_ANY;
}

static entry_kind kind_of(const scan_state *s, int32_t entry)
{
    const uf_tensor *tensor = &s->graph->tensors[entry];
    if (entry < s->graph->node_count && tensor->op != UF_OP_NONE)
        return NODE;
    if ((tensor->flags & UF_FLAG_INPUT) || usage_of(s, entry) == UF_USAGE_COMPUTE)
        return INPUT;
    return is_written(s->graph, entry) ? STATE : WEIGHT;
}

static void report_entry(scan_state *s, int32_t entry, entry_kind kind)
{
    static const char *const nouns[] = {"", "the input ", "the weight ", "the state "};
    static const uf_component components[] = {UF_IN_PROGRAM, UF_IN_PROGRAM, UF_IN_MODEL,
                                              UF_IN_UNKNOWN};
    uf_report *report = &s->worker->report;
    uf_arena *arena = &report->arena;
    const tensor_state *state = &s->tensors[entry];
    uf_finding *finding =
        uf_report_add(report, UF_NON_FINITE, s->current->number, "%s%s %s %s", nouns[kind],
                      uf_tensor_label(arena, s->graph, entry),
                      kind == NODE ? "turns finite inputs into" : "holds",
                      describe_counts(arena, &s->graph->tensors[state->scanned], state->counts));
    uf_finding_node(report, finding, s->graph, entry);
    finding->component = components[kind];
    if (kind != NODE)
        finding->signature = uf_arena_text(arena, s->graph->tensors[entry].name);
    finding->bytes = uf_tensor_range(&s->graph->tensors[entry]);
    if (kind == NODE)
        uf_finding_evidence(report, finding, "its largest input has a magnitude of %.4g",
                            state->largest_source);
    else
        uf_finding_evidence(report, finding, "the first result that they spoil is that of %s",
                            uf_tensor_label(arena, s->graph, state->reader));
    if (state->reaches != UF_NO_TENSOR && state->reaches != entry)
        uf_finding_evidence(report, finding, "they spread to %d node%s, and reach %s",
                            state->spread, uf_plural((uint64_t)state->spread),
                            uf_tensor_label(arena, s->graph, state->reaches));
    s->worker->result.scan.inherited |=
        !s->findings++ &&
        (kind == STATE || (kind == WEIGHT && usage_of(s, entry) != UF_USAGE_WEIGHTS));
}

// An infinity that a later node turns into a finite value, as exp() in a sigmoid, does no harm.
static void end_step(scan_state *s)
{
    for (int32_t i = s->graph->node_count - 1; i >= 0; i--)
        if ((s->graph->tensors[i].flags & UF_FLAG_OUTPUT) || s->graph->tensors[i].uses == 0)
            if (uf_holder(s->graph, i) < s->graph->node_count)
                mark_reached(s, i, i);
    for (size_t i = 0; i < arrlenu(s->entries) && s->findings < MOST_FINDINGS; i++) {
        int32_t entry = s->entries[i];
        const tensor_state *state = &s->tensors[entry];
        entry_kind kind = kind_of(s, entry);
        // A result that changes after its node has run is a matter for the other checks.
        if (kind == NODE && state->reader != entry)
            continue;
        if (state->reaches != UF_NO_TENSOR ||
            (usage_of(s, entry) == UF_USAGE_WEIGHTS && uf_is_spoiled(&state->counts)))
            report_entry(s, entry, kind);
    }
}

bool uf_run_scan_job(uf_worker *worker, uf_error *error)
{
    scan_state s = {worker, .error = error};
    uint64_t last;
    if (!uf_trace_find(worker->trace, worker->job.scan.last, &last, error) ||
        !(s.engine = uf_worker_open_engine(worker, worker->job.engine, true, false, error)))
        return false;
    uf_player *player = uf_worker_open_player(
        worker, s.engine, &(uf_player_hooks){&s, .split = run_split, .begin = begin_step});
    bool ok = true;
    for (; ok && !s.findings && s.step <= last; s.step++) {
        ok = uf_player_step(player, s.step, error);
        if (ok && s.current)
            end_step(&s);
        free(s.tensors);
        arrfree(s.entries);
        s.tensors = NULL;
        s.current = NULL;
    }
    uf_player_close(player);
    uf_worker_announce(worker, last, 0, 0);
    s.engine->calls->close(s.engine);
    return ok;
}
