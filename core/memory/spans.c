#include "core/memory/spans.h"

#include "core/base/containers.h"

#include <string.h>

// Blocks hold 64, 512, 4096... entries. The last NEAR entries of a search are only scanned.
enum { FIRST_SHIFT = 6, LEVEL_SHIFT = 3, NEAR = 32 };

typedef struct place {
    uint32_t buffer;
    uint64_t offset;
} place;

// A block is sorted by start and read as a balanced tree whose root is its middle.
struct uf_span_node {
    place start, reach; // `reach` is the furthest end in the subtree
    int32_t entry;
    bool built;
};
typedef struct uf_span_node node;

static bool before(place a, place b)
{
    return a.buffer != b.buffer ? a.buffer < b.buffer : a.offset < b.offset;
}

static place end_of(uf_range range)
{
    return (place){range.buffer, range.offset + range.size};
}

void uf_spans_add(uf_spans *spans, uf_range range)
{
    arrput(spans->ranges, range);
}

int32_t uf_spans_count(const uf_spans *spans)
{
    return (int32_t)arrlen(spans->ranges);
}

void uf_spans_clear(uf_spans *spans)
{
    arrclear(spans->ranges);
    for (size_t level = 0; level < UF_COUNT(spans->levels); level++)
        arrclear(spans->levels[level]);
}

void uf_spans_free(uf_spans *spans)
{
    arrfree(spans->ranges);
    arrfree(spans->hits);
    for (size_t level = 0; level < UF_COUNT(spans->levels); level++)
        arrfree(spans->levels[level]);
}

static int by_start(const void *a, const void *b)
{
    const node *x = a, *y = b;
    return before(y->start, x->start) - before(x->start, y->start);
}

static int by_entry(const void *a, const void *b)
{
    return *(const int32_t *)a - *(const int32_t *)b;
}

static place set_reach(const uf_spans *spans, node *nodes, int32_t count)
{
    if (count == 0)
        return (place){0};
    int32_t half = count / 2;
    place left = set_reach(spans, nodes, half);
    place right = set_reach(spans, nodes + half + 1, count - half - 1);
    place reach = end_of(spans->ranges[nodes[half].entry]);
    reach = before(reach, left) ? left : reach;
    return nodes[half].reach = before(reach, right) ? right : reach;
}

static const node *block_at(uf_spans *spans, int level, int32_t first, int32_t count)
{
    size_t had = arrlenu(spans->levels[level]), needed = (size_t)first + (size_t)count;
    if (had < needed)
        memset(arraddnptr(spans->levels[level], needed - had), 0, (needed - had) * sizeof(node));
    node *nodes = spans->levels[level] + first;
    if (nodes->built)
        return nodes;
    for (int32_t i = 0; i < count; i++) {
        uf_range range = spans->ranges[first + i];
        nodes[i] = (node){.start = {range.buffer, range.offset}, .entry = first + i, .built = true};
    }
    qsort(nodes, (size_t)count, sizeof *nodes, by_start);
    set_reach(spans, nodes, count);
    return nodes;
}

static void collect(uf_span_search *search, const node *nodes, int32_t count)
{
    place start = {search->range.buffer, search->range.offset};
    while (count > 0 && before(start, nodes[count / 2].reach)) {
        int32_t half = count / 2;
        --*search->budget;
        collect(search, nodes, half);
        if (!before(nodes[half].start, end_of(search->range)))
            return;
        if (nodes[half].entry >= search->from &&
            uf_ranges_meet(search->spans->ranges[nodes[half].entry], search->range))
            arrput(search->spans->hits, nodes[half].entry);
        nodes += half + 1;
        count -= half + 1;
    }
}

// Takes the largest block that ends where the search stands and is no longer than the way that it
// has come, so that a search which stops at a recent entry never pays for old ones.
static bool search_block(uf_span_search *search)
{
    uf_spans *spans = search->spans;
    int32_t come = uf_spans_count(spans) - search->end, left = search->end - search->from;
    for (int level = (int)UF_COUNT(spans->levels) - 1; level >= 0 && come >= NEAR; level--) {
        int32_t count = 1 << (FIRST_SHIFT + level * LEVEL_SHIFT);
        if (search->end & (count - 1) || count / 2 > left || count / 2 > come)
            continue;
        search->end -= count;
        collect(search, block_at(spans, level, search->end, count), count);
        if (arrlenu(spans->hits) > 1)
            qsort(spans->hits, arrlenu(spans->hits), sizeof *spans->hits, by_entry);
        return true;
    }
    return false;
}

uf_span_search uf_spans_search(uf_spans *spans, int32_t from, uf_range range, int64_t *budget)
{
    arrclear(spans->hits);
    return (uf_span_search){spans, range, from, uf_spans_count(spans), budget};
}

bool uf_spans_next(uf_span_search *search, int32_t *entry)
{
    uf_spans *spans = search->spans;
    while (--*search->budget >= 0) {
        if (arrlenu(spans->hits)) {
            *entry = arrpop(spans->hits);
            return true;
        }
        if (search->end <= search->from)
            return false;
        if (search->end % (1 << FIRST_SHIFT) == 0 && search_block(search))
            continue;
        *entry = --search->end;
        if (uf_ranges_meet(spans->ranges[*entry], search->range))
            return true;
    }
    return false;
}
