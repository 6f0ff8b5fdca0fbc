// Graphs, and the bytes that a trace must have before one can be replayed.
#include "capture/recorder/internal.h"
#include "core/base/text.h"

enum { FETCHED_AT_ONCE = 4 << 20 };
// State on the host is hashed before and after every graph, unless there is more than this. The
// cache of a language model is far larger, and would cost as much as the graph.
enum { MOST_STATE_WATCHED = 256 << 10 };

// When a leaf's bytes are recorded, apart from the transfers that fill it.
typedef enum leaf_rule {
    ONCE,      // if the trace has nothing for it
    ON_CHANGE, // in host memory, where the program may store at any time
    STATE,     // the same, but graphs write it too, and their changes do not count
    ALWAYS,
} leaf_rule;

typedef struct leaf {
    int32_t tensor;
    uf_range range;
    leaf_rule rule;
    const uint8_t *bytes; // if it is on the host
} leaf;

// How far one sink has got with a graph.
typedef struct progress {
    uint64_t sink;
    int32_t leaves_covered;
    uf_blob blob;
} progress;

struct rec_graph {
    const uf_graph *graph;
    leaf *leaves; // those that are not ONCE come last
    int32_t leaf_count, once_count;
    bool has_state;
    progress sinks[REC_SINKS];
};

// Something that a sink lacks and that only its owner can read.
typedef struct gap {
    uint64_t sink;
    int32_t tensor;
    uf_event event;
    const uint8_t *bytes;
} gap;

static uint64_t next_number;
// The thread's graph runs for the first time. Its begin and the ends of its splits then reach the
// file at once, so that a death in the scheduler can be told from one in a backend.
static _Thread_local bool is_new;

// What a graph's nodes do with a tensor.
typedef struct role {
    bool named, overwritten;
} role;

static void note_node(const uf_graph *graph, const uf_tensor *node, role *roles)
{
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
        if (node->src[slot] != UF_NO_TENSOR)
            roles[uf_owner(graph, node->src[slot])].named = true;
    if (node->root != UF_NO_TENSOR)
        roles[node->root].named = true;
    rec_buffer *buffer = uf_does_work(node) ? rec_buffer_find(node->buffer) : NULL;
    if (!buffer)
        return;
    uf_range range = uf_tensor_range(node);
    rec_forget_weights(buffer, range);
    if (buffer->memory && buffer->info.usage != UF_USAGE_COMPUTE)
        rec_spans_add(&buffer->computed, range.offset, range.size);
    if (node->op == UF_OP_CPY && node->root != UF_NO_TENSOR)
        roles[node->root].overwritten |= uf_span(&graph->tensors[node->root]) == range.size;
}

// The scheduler names its stand-in for a tensor BACKEND#TENSOR#N, cut short if that is too long.
static bool may_be_copied(const uf_graph *graph, const uf_tensor *tensor)
{
    for (int32_t i = graph->node_count; i < graph->tensor_count; i++) {
        const char *mark = strchr(graph->tensors[i].name, '#');
        if (mark &&
            (uf_starts_with(mark + 1, tensor->name) || uf_starts_with(tensor->name, mark + 1)))
            return true;
    }
    return false;
}

static leaf_rule rule_for(const uf_tensor *tensor, const rec_buffer *buffer, uf_range range)
{
    if (!buffer->memory)
        return ONCE;
    if ((tensor->flags & UF_FLAG_INPUT) || buffer->info.usage == UF_USAGE_COMPUTE)
        return ALWAYS;
    // A device may write to its host buffers after the graph's call has returned.
    if (rec_spans_meet(&buffer->computed, range.offset, range.size))
        return buffer->adopted ? ALWAYS : strcmp(buffer->info.type, "CPU") == 0 ? STATE : ONCE;
    return buffer->info.usage == UF_USAGE_WEIGHTS ? ONCE : ON_CHANGE;
}

// The scheduler's stand-ins and the targets of copies get their bytes while the graph runs.
static bool is_filled_later(const uf_tensor *tensor, const rec_buffer *buffer, bool overwritten)
{
    return buffer->info.usage == UF_USAGE_COMPUTE && tensor->op == UF_OP_NONE &&
           (strchr(tensor->name, '#') || (overwritten && !(tensor->flags & UF_FLAG_INPUT)));
}

static int by_rule(const void *a, const void *b)
{
    const leaf *one = a, *other = b;
    int later = (one->rule != ONCE) - (other->rule != ONCE);
    return later ? later : one->tensor - other->tensor;
}

static void sort_leaves(rec_graph *graph)
{
    leaf *end = graph->leaves + graph->leaf_count;
    uint64_t state = 0;
    for (const leaf *item = graph->leaves; item < end; item++)
        state += item->rule == STATE ? item->range.size : 0;
    for (leaf *item = graph->leaves; item < end; item++) {
        if (item->rule == STATE && state > MOST_STATE_WATCHED)
            item->rule = ONCE;
        graph->once_count += item->rule == ONCE;
    }
    graph->has_state = state > 0 && state <= MOST_STATE_WATCHED;
    qsort(graph->leaves, (size_t)graph->leaf_count, sizeof(leaf), by_rule);
}

rec_graph *rec_graph_new(uf_arena *arena, const uf_graph *graph)
{
    rec_graph *made = UF_NEW(arena, rec_graph, 1);
    made->graph = graph;
    made->leaves = UF_NEW(arena, leaf, (size_t)(graph->tensor_count - graph->node_count));
    role *roles = UF_NEW(arena, role, (size_t)graph->tensor_count);
    for (int32_t i = 0; i < graph->node_count; i++)
        note_node(graph, &graph->tensors[i], roles);
    for (int32_t i = graph->node_count; i < graph->tensor_count; i++) {
        const uf_tensor *tensor = &graph->tensors[i];
        const rec_buffer *buffer = rec_buffer_find(tensor->buffer);
        uf_range range = uf_tensor_range(tensor);
        if (!buffer || tensor->root != UF_NO_TENSOR || range.size == 0 ||
            !uf_range_holds((uf_range){range.buffer, 0, buffer->info.size}, range) ||
            is_filled_later(tensor, buffer, roles[i].overwritten))
            continue;
        leaf_rule rule = rule_for(tensor, buffer, range);
        // llama.cpp has an input for embeddings, of megabytes, that a graph on tokens never reads.
        if (rule == ALWAYS && !roles[i].named && !may_be_copied(graph, tensor))
            continue;
        made->leaves[made->leaf_count++] =
            (leaf){i, range, rule, buffer->memory ? buffer->memory + range.offset : NULL};
    }
    sort_leaves(made);
    return made;
}

static progress *progress_of(rec_graph *graph, const rec_sink *sink)
{
    // The sinks that are open have consecutive serials.
    progress *found = &graph->sinks[sink->serial % REC_SINKS];
    if (found->sink != sink->serial)
        *found = (progress){.sink = sink->serial};
    return found;
}

static uf_event write_of(const rec_graph *graph, const leaf *item)
{
    const uf_tensor *tensor = &graph->graph->tensors[item->tensor];
    return (uf_event){.kind = UF_EVENT_WRITE,
                      .direct = item->bytes != NULL,
                      .range = item->range,
                      .name = tensor->name,
                      .type = tensor->type};
}

// Gives the sink the bytes of a gap, if that needs no waiting.
static bool close_at_once(rec_sink *sink, gap *missing)
{
    uf_range range = missing->event.range;
    const rec_contents *contents = rec_contents_of(sink, range.buffer);
    if (!contents || rec_spans_hold(&contents->covered, range.offset, range.size) ||
        rec_write_known_weights(sink, &missing->event))
        return true;
    // In a late trace, a device may still be writing to host memory.
    if (rec_options.data != UF_DATA_NONE && (!missing->bytes || sink->late))
        return false;
    rec_write_to(sink, &missing->event, 0, missing->bytes);
    return true;
}

static bool find_gap(rec_graph *graph, gap *missing)
{
    REC_EACH_SINK(sink) {
        for (progress *done = progress_of(graph, sink); done->leaves_covered < graph->once_count;) {
            const leaf *item = &graph->leaves[done->leaves_covered++];
            *missing = (gap){sink->serial, item->tensor, write_of(graph, item), item->bytes};
            if (!close_at_once(sink, missing))
                return true;
        }
    }
    return false;
}

static void write_part(const gap *missing, uf_event *part, const void *bytes)
{
    REC_LOCKED {
        REC_EACH_SINK(sink)
            if (sink->serial == missing->sink)
                rec_write_to(sink, part, part->range.offset - missing->event.range.offset, bytes);
        if (!bytes)
            rec_note("some state from before the start of a trace could not be read back");
    }
}

// Without the lock.
static void close_gap(const gap *missing, const rec_source *source)
{
    uf_range whole = missing->event.range;
    uint8_t *room = missing->bytes ? NULL : malloc(UF_MIN(whole.size, FETCHED_AT_ONCE));
    if (!room && !missing->bytes) {
        REC_LOCKED
            rec_stop("out of memory");
        return;
    }
    for (uint64_t at = 0; at < whole.size && rec_active(); at += FETCHED_AT_ONCE) {
        uf_event part = missing->event;
        part.range.offset += at;
        part.range.size = UF_MIN(whole.size - at, FETCHED_AT_ONCE);
        rec_self.quiet = true;
        bool fetched = room && source->fetch &&
                       source->fetch(source->context, missing->tensor, part.range, room);
        rec_self.quiet = false;
        write_part(missing, &part, missing->bytes ? missing->bytes + at : fetched ? room : NULL);
    }
    free(room);
}

void rec_read_back(const uf_event *transfer, uf_range range, const rec_source *source)
{
    // A graph has seen to its leaves, and computes the rest.
    for (int place = 0; place < REC_SINKS && !rec_self.in_graph; place++) {
        gap missing = {.tensor = UF_NO_TENSOR};
        bool open = false;
        REC_LOCKED {
            rec_sink *sink = rec_sinks[place];
            const rec_buffer *buffer = rec_buffer_find(range.buffer);
            if (sink && rec_takes_events(sink) && buffer &&
                uf_range_holds((uf_range){range.buffer, 0, buffer->info.size}, range)) {
                missing.sink = sink->serial;
                missing.bytes = buffer->memory ? buffer->memory + range.offset : NULL;
                missing.event = (uf_event){.kind = UF_EVENT_WRITE,
                                           .direct = missing.bytes != NULL,
                                           .range = range,
                                           .name = transfer->name,
                                           .type = transfer->type};
                open = !close_at_once(sink, &missing);
            }
        }
        if (open && source->wait_for_device)
            source->wait_for_device(source->context);
        if (open)
            close_gap(&missing, source);
    }
}

static void write_host_leaves(rec_sink *sink, const rec_graph *graph)
{
    for (int32_t i = graph->once_count; i < graph->leaf_count; i++) {
        const leaf *item = &graph->leaves[i];
        rec_contents *contents = rec_contents_of(sink, item->range.buffer);
        if (!contents ||
            (item->rule != ALWAYS && !rec_has_changed(contents, item->range, item->bytes)))
            continue;
        uf_event event = write_of(graph, item);
        rec_write_to(sink, &event, 0, item->bytes);
    }
}

static uf_blob write_graph(rec_sink *sink, const uf_graph *graph)
{
    rec_contents *contents = NULL;
    for (int32_t i = 0; i < graph->tensor_count; i++) {
        const uf_tensor *tensor = &graph->tensors[i];
        if (i == 0 || tensor->buffer != tensor[-1].buffer)
            contents = rec_contents_of(sink, tensor->buffer);
        if (contents && i < graph->node_count && uf_does_work(tensor))
            rec_spans_add(&contents->covered, tensor->offset, uf_span(tensor));
    }
    return uf_write_graph(sink->writer, graph);
}

static void begin(rec_graph *graph, bool scheduled)
{
    is_new = false;
    REC_EACH_SINK(sink) {
        write_host_leaves(sink, graph);
        progress *done = progress_of(graph, sink);
        is_new |= !done->blob.at;
        if (!done->blob.at)
            done->blob = write_graph(sink, graph->graph);
    }
    rec_self.graph = next_number++;
    rec_count_graph();
    rec_self.in_graph = true;
    REC_EACH_SINK(sink)
        rec_emit_to(sink, &(uf_event){.kind = UF_EVENT_BEGIN, .scheduled = scheduled},
                    progress_of(graph, sink)->blob);
    if (is_new)
        rec_flush();
}

void rec_graph_number(uint64_t number)
{
    next_number = UF_MAX(next_number, number);
}

// The number is taken together with BEGIN, so that numbers rise also when threads compute at once.
void rec_graph_begin(rec_graph *graph, bool scheduled, const rec_source *source)
{
    for (bool waited = false;; waited = true) {
        gap missing;
        bool open = false;
        REC_LOCKED {
            rec_rotate_sinks(next_number);
            open = find_gap(graph, &missing);
            if (!open)
                begin(graph, scheduled);
        }
        if (!open)
            return;
        if (!waited && source->wait_for_device)
            source->wait_for_device(source->context);
        close_gap(&missing, source);
    }
}

void rec_split_begin(uint32_t backend, int32_t first, int32_t count, int32_t threads)
{
    rec_self.backend = backend;
    rec_self.in_split = true;
    rec_emit(&(uf_event){.kind = UF_EVENT_SPLIT,
                         .backend = backend,
                         .first = first,
                         .count = count,
                         .threads = threads});
    rec_flush();
}

void rec_split_end(bool ok)
{
    if (rec_self.submit_held)
        rec_self.submit_held();
    rec_self.in_split = false;
    rec_emit(&(uf_event){.kind = UF_EVENT_SPLIT_END, .backend = rec_self.backend, .failed = !ok});
    rec_self.backend = 0;
    if (is_new)
        rec_flush();
}

// A program may take its result through a pointer, with no call that we could see.
static void read_last_node(const uf_graph *graph)
{
    const uf_tensor *node = &graph->tensors[graph->node_count - 1];
    const rec_buffer *buffer = rec_buffer_find(node->buffer);
    uf_event event = {
        .direct = true, .range = uf_tensor_range(node), .name = node->name, .type = node->type};
    if (!buffer || !buffer->memory || !uf_is_contiguous(node) || !(node->flags & UF_FLAG_COMPUTE) ||
        !uf_range_holds((uf_range){node->buffer, 0, buffer->info.size}, event.range))
        return;
    event.row_length = (uint64_t)node->ne[0];
    rec_read(&event, buffer->memory + node->offset);
    rec_complete_reads(0, UINT64_MAX);
}

// What differs from this at the next graph was stored by the program.
static void note_state(rec_sink *sink, const rec_graph *graph)
{
    for (int32_t i = graph->once_count; graph->has_state && i < graph->leaf_count; i++) {
        const leaf *item = &graph->leaves[i];
        rec_contents *contents =
            item->rule == STATE ? rec_contents_of(sink, item->range.buffer) : NULL;
        if (contents)
            rec_has_changed(contents, item->range, item->bytes);
    }
}

void rec_graph_end(rec_graph *graph, bool revised, bool ends_on_host, bool ok)
{
    if (!rec_self.in_graph)
        return;
    REC_EACH_SINK(sink) {
        progress *done = progress_of(graph, sink);
        if (revised && !done->blob.at)
            done->blob = write_graph(sink, graph->graph);
        rec_emit_to(sink, &(uf_event){.kind = UF_EVENT_END, .failed = !ok},
                    revised ? done->blob : (uf_blob){0});
        sink->open_graphs--;
        note_state(sink, graph);
    }
    rec_self.in_graph = false;
    if (ends_on_host && ok && graph->graph->node_count > 0)
        read_last_node(graph->graph);
    rec_flush();
}
