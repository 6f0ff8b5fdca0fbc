#include "replay/tools/reduce/cutter.h"

// A moved value keeps its offset modulo this, which no device's alignment exceeds.
enum { KEPT_ALIGNMENT = 256 };

static void keep_group(uf_cutter *c, const uf_group *group)
{
    for (int32_t k = 0; k < group->node_count; k++)
        c->is_node[group->nodes[k]] = true;
    for (int32_t k = 0; k < group->command_count; k++)
        c->has_command[group->commands[k]] = true;
}

static void keep_node(uf_cutter *c, int32_t node)
{
    const uf_attribution *attribution = c->selection->attribution;
    int32_t group = attribution->group_of[node];
    c->is_node[node] = true;
    if (group == UF_NO_GROUP)
        return;
    keep_group(c, &attribution->groups[group]);
    if (group > 0 && attribution->groups[group - 1].feeds_next)
        keep_group(c, &attribution->groups[group - 1]);
}

static bool is_kept_copy(const uf_cutter *c, int32_t event)
{
    return c->selection->events[event] && c->whole->events[event].kind == UF_EVENT_COPY;
}

// The scheduler makes a copy only for a node that reads it. And a backend that is told not to work
// asynchronously waits when it has computed, not when it has copied.
static void keep_first_reader(uf_cutter *c, int32_t event)
{
    const uf_graph *graph = c->whole->graph;
    int32_t source, target;
    uf_copy_tensors(c->whole, event, &source, &target);
    for (int32_t i = c->event_node[event]; target != UF_NO_TENSOR && i < graph->node_count; i++)
        for (int slot = 0; slot < UF_MAX_SOURCES && uf_does_work(&graph->tensors[i]); slot++) {
            int32_t read = graph->tensors[i].src[slot];
            if (read != UF_NO_TENSOR && uf_behind_views(graph, read) == target) {
                keep_node(c, i);
                return;
            }
        }
}

static void choose_nodes(uf_cutter *c)
{
    for (int32_t i = 0; i < c->whole->graph->node_count; i++)
        if (c->selection->nodes[i])
            keep_node(c, i);
    for (int32_t i = 0; i < c->whole->event_count; i++)
        if (is_kept_copy(c, i) && c->whole->events[i].async)
            keep_first_reader(c, i);
}

// Keeps a tensor with the views and the memory behind it.
static void use(uf_cutter *c, int32_t index)
{
    const uf_graph *graph = c->whole->graph;
    for (; index != UF_NO_TENSOR && !c->is_used[index]; index = graph->tensors[index].src[0]) {
        c->is_used[index] = true;
        c->is_used[uf_owner(graph, index)] = true;
        if (index >= graph->node_count || !uf_is_view(&graph->tensors[index]))
            return;
        c->is_node[index] = true;
    }
}

static uf_range hull(uf_range a, uf_range b)
{
    uint64_t start = UF_MIN(a.offset, b.offset);
    return (uf_range){a.buffer, start, UF_MAX(a.offset + a.size, b.offset + b.size) - start};
}

// A result is fetched as soon as it is made, and a leaf just before it is first needed.
static void need(uf_cutter *c, int32_t value, uf_range bytes, int32_t reader)
{
    if (bytes.size == 0 || bytes.buffer == 0 || (value != UF_NO_TENSOR && c->is_node[value]))
        return;
    bool made = value != UF_NO_TENSOR && value < c->whole->graph->node_count;
    int32_t time = made ? 2 * value + 1 : 2 * reader;
    for (uf_feed *feed = c->cut->feeds; feed < c->cut->feeds + arrlen(c->cut->feeds); feed++)
        if (feed->tensor == value && value != UF_NO_TENSOR && feed->origin.buffer == bytes.buffer) {
            feed->origin = hull(feed->origin, bytes);
            feed->time = UF_MIN(feed->time, time);
            return;
        }
    arrput(c->cut->feeds, ((uf_feed){value, -1, bytes, time}));
}

// Marks the targets of the copies that stay, which need no feed.
static void follow_copies(uf_cutter *c, bool *copied)
{
    const uf_graph *graph = c->whole->graph;
    for (int32_t i = 0; i < c->whole->event_count; i++) {
        if (!is_kept_copy(c, i))
            continue;
        int32_t source, target;
        uf_copy_tensors(c->whole, i, &source, &target);
        use(c, source);
        use(c, target);
        if (target != UF_NO_TENSOR)
            copied[target] = true;
        need(c, source == UF_NO_TENSOR ? source : uf_behind_views(graph, source),
             c->whole->events[i].other, 0);
    }
}

// A scheduler that is to run a node for the first time makes its copies anew.
static void keep_original(uf_cutter *c, int32_t copy, int32_t reader)
{
    const uf_graph *graph = c->whole->graph;
    int32_t original = uf_original_of(graph, copy);
    if (original == UF_NO_TENSOR)
        return;
    use(c, original);
    need(c, uf_behind_views(graph, original), uf_tensor_range(&graph->tensors[original]), reader);
}

static void choose_feeds(uf_cutter *c)
{
    const uf_graph *graph = c->whole->graph;
    bool *copied = UF_NEW(c->arena, bool, graph->tensor_count);
    int32_t unreached = uf_first_unreached(c->whole);
    follow_copies(c, copied);
    for (int32_t i = 0; i < graph->node_count; i++) {
        const uf_tensor *node = &graph->tensors[i];
        for (int slot = 0; slot < UF_MAX_SOURCES && c->is_node[i]; slot++) {
            use(c, node->src[slot]);
            if (i >= unreached && node->src[slot] != UF_NO_TENSOR)
                keep_original(c, node->src[slot], i);
            if (!uf_does_work(node) || node->src[slot] == UF_NO_TENSOR ||
                !uf_reads_source(node, slot))
                continue;
            int32_t value = uf_behind_views(graph, node->src[slot]);
            c->is_used[value] = true;
            if (!copied[value])
                need(c, value, uf_tensor_range(&graph->tensors[node->src[slot]]), i);
        }
        if (c->is_node[i])
            c->is_used[i] = c->is_used[uf_owner(graph, i)] = true;
    }
}

// The node before which a fed value is defined; 0 for one that is there from the start.
static int32_t definition_point(const uf_cutter *c, const uf_feed *feed)
{
    if (feed->tensor != UF_NO_TENSOR && feed->tensor < c->whole->graph->node_count)
        return feed->tensor + 1;
    int32_t point = 0;
    for (int32_t i = 0; i < c->whole->event_count && 2 * c->event_node[i] <= feed->time; i++)
        if (c->whole->events[i].kind == UF_EVENT_COPY &&
            uf_ranges_meet(c->whole->events[i].range, feed->origin))
            point = c->event_node[i];
    return point;
}

// Whether a kept copy between nodes `first` and `last` writes into `range`.
static bool is_copied_over(const uf_cutter *c, uf_range range, int32_t first, int32_t last)
{
    for (int32_t i = 0; i < c->whole->event_count; i++)
        if (is_kept_copy(c, i) && c->event_node[i] >= first && c->event_node[i] <= last &&
            uf_ranges_meet(c->whole->events[i].range, range))
            return true;
    return false;
}

// Whether a kept node from `first` to before `end` writes into `range`.
static bool is_computed_over(const uf_cutter *c, uf_range range, int32_t first, int32_t end)
{
    for (int32_t i = first; i < end; i++)
        if (c->is_node[i] && uf_does_work(&c->tensors[i]) &&
            uf_ranges_meet(uf_tensor_range(&c->tensors[i]), range))
            return true;
    return false;
}

// Feeds are written before the graph. That goes wrong if the whole step first used the same bytes
// for something else that the part keeps.
static bool comes_too_early(const uf_cutter *c, size_t at, const int32_t *defined_at)
{
    const uf_feed *feeds = c->cut->feeds;
    for (size_t i = 0; i < arrlenu(feeds); i++)
        if (defined_at[i] < defined_at[at] && uf_ranges_meet(feeds[i].origin, feeds[at].origin))
            return true;
    return is_computed_over(c, feeds[at].origin, 0, defined_at[at]) ||
           is_copied_over(c, feeds[at].origin, 0, defined_at[at] - 1);
}

// The source whose memory a view or an in-place node shares.
static int32_t viewed_source(const uf_tensor *node)
{
    if (node->root == UF_NO_TENSOR)
        return UF_NO_TENSOR;
    return node->src[node->op == UF_OP_SET_ROWS ? 2 : node->op == UF_OP_CPY];
}

// Takes a value to the end of its buffer, with the nodes that view it or work in place on it.
static void move_to_buffer_end(uf_cutter *c, int32_t value)
{
    const uf_graph *graph = c->whole->graph;
    const uf_catalog *catalog = c->catalog;
    uf_range old = uf_tensor_range(&graph->tensors[value]);
    const uf_buffer *recorded = uf_find_buffer(catalog, old.buffer);
    uf_buffer *buffer = recorded ? &c->buffers[recorded - catalog->buffers] : NULL;
    if (!buffer || old.offset > buffer->size)
        return;
    uint64_t distance = ((buffer->size - old.offset) / KEPT_ALIGNMENT + 2) * KEPT_ALIGNMENT;
    buffer->size = old.offset + distance + old.size + uf_spare_bytes(graph, &graph->tensors[value]);
    c->tensors[value].offset += distance;
    c->tensors[value].root = UF_NO_TENSOR;
    for (int32_t i = 0; i < graph->node_count; i++) {
        int32_t viewed = c->is_node[i] ? viewed_source(&c->tensors[i]) : UF_NO_TENSOR;
        bool follows =
            viewed != UF_NO_TENSOR && c->tensors[viewed].offset != graph->tensors[viewed].offset;
        if (follows && (viewed == value || c->tensors[viewed].root == value)) {
            c->tensors[i].offset += distance;
            c->tensors[i].root = value;
        }
    }
}

// Whether the whole step makes a fed value by a node or a transfer that the part lacks. Any other
// is inherited from an earlier step, or written by the part itself.
static bool lost_its_producer(const uf_cutter *c, const uf_feed *feed)
{
    bool made = feed->tensor < c->whole->graph->node_count;
    for (int32_t i = 0; i < c->whole->event_count; i++) {
        const uf_event *event = &c->whole->events[i];
        if ((event->kind != UF_EVENT_WRITE && event->kind != UF_EVENT_COPY) ||
            !uf_ranges_meet(event->range, feed->origin))
            continue;
        if (event->kind == UF_EVENT_WRITE && c->selection->events[i])
            return false;
        made = true;
    }
    return made;
}

static bool is_used_by_earlier_step(const uf_cutter *c, uf_range range)
{
    for (const uf_cut *cut = c->first; cut < c->cut; cut++)
        for (int32_t i = 0; i < cut->graph.tensor_count; i++)
            if (uf_ranges_meet(uf_tensor_range(&cut->graph.tensors[i]), range))
                return true;
    return false;
}

static void make_room_for_feeds(uf_cutter *c)
{
    size_t count = arrlenu(c->cut->feeds);
    int32_t *defined_at = UF_NEW(c->arena, int32_t, count);
    for (size_t i = 0; i < count; i++)
        defined_at[i] = definition_point(c, &c->cut->feeds[i]);
    for (size_t i = 0; i < count; i++) {
        const uf_feed *feed = &c->cut->feeds[i];
        if (feed->tensor != UF_NO_TENSOR &&
            ((defined_at[i] && comes_too_early(c, i, defined_at)) ||
             (is_used_by_earlier_step(c, feed->origin) && lost_its_producer(c, feed))))
            move_to_buffer_end(c, feed->tensor);
    }
}

// The last nodes, whose readers were cut off, become outputs unless their memory is used again.
static void flag_outputs(uf_cutter *c)
{
    const uf_graph *graph = c->whole->graph;
    bool *is_read = UF_NEW(c->arena, bool, graph->tensor_count);
    for (int32_t i = graph->node_count - 1; i >= 0; i--) {
        uf_tensor *node = &c->tensors[i];
        if (!c->is_node[i])
            continue;
        int32_t producer = uf_behind_views(graph, i);
        uf_range range = uf_tensor_range(node);
        if (!is_read[i] && c->is_node[producer] && uf_does_work(&c->tensors[producer]) &&
            !is_computed_over(c, range, producer + 1, graph->node_count) &&
            !is_copied_over(c, range, producer + 1, graph->node_count))
            node->flags |= UF_FLAG_OUTPUT;
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
            if (node->src[slot] != UF_NO_TENSOR && node->src[slot] != i)
                is_read[node->src[slot]] = true;
    }
}

static void build_graph(uf_cutter *c)
{
    const uf_graph *whole = c->whole->graph;
    uf_graph *graph = &c->cut->graph;
    for (int32_t i = 0; i < whole->tensor_count; i++)
        c->new_index[i] = c->is_node[i] ? graph->node_count++ : UF_NO_TENSOR;
    graph->tensor_count = graph->node_count;
    for (int32_t i = 0; i < whole->tensor_count; i++)
        if (c->is_used[i] && !c->is_node[i])
            c->new_index[i] = graph->tensor_count++;

    graph->tensors = UF_NEW(c->arena, uf_tensor, graph->tensor_count);
    for (int32_t i = 0; i < whole->tensor_count; i++) {
        if (c->new_index[i] == UF_NO_TENSOR)
            continue;
        // A node that was cut off keeps its op: as a leaf it would escape ggml's overlap guard.
        uf_tensor tensor = c->tensors[i];
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
            tensor.src[slot] = c->is_node[i] && tensor.src[slot] != UF_NO_TENSOR
                                   ? c->new_index[tensor.src[slot]]
                                   : UF_NO_TENSOR;
        if (tensor.root != UF_NO_TENSOR)
            tensor.root = c->new_index[tensor.root];
        graph->tensors[c->new_index[i]] = tensor;
    }
    graph->program_order = UF_NEW(c->arena, int32_t, graph->node_count);
    for (int32_t i = 0, count = 0; i < whole->node_count; i++)
        if (c->is_node[whole->program_order[i]])
            graph->program_order[count++] = c->new_index[whole->program_order[i]];
}

void uf_cut_graph(uf_cutter *cutter)
{
    choose_nodes(cutter);
    choose_feeds(cutter);
    make_room_for_feeds(cutter);
    flag_outputs(cutter);
    build_graph(cutter);
}
