#include "core/trace/index.h"

#include "core/base/containers.h"

void uf_index_free(uf_index *index)
{
    arrfree(index->runs);
    arrfree(index->pages);
    arrfree(index->extents);
    arrfree(index->declaring);
    arrfree(index->open);
    *index = (uf_index){0};
}

static ptrdiff_t find_open(const uf_index *index, uint64_t number)
{
    ptrdiff_t i = arrlen(index->open) - 1;
    while (i >= 0 && index->open[i].number != number)
        i--;
    return i;
}

bool uf_index_is_open(const uf_index *index, uint64_t number)
{
    return find_open(index, number) >= 0;
}

static uint64_t first_unsaved(const uf_index *index)
{
    return arrlenu(index->pages) * UF_PAGE_STEPS;
}

static void check_extent(const uf_extent *extent, uf_codec *codec)
{
    if ((uint64_t)extent->before + extent->inside + extent->after > UF_MAX_STEP_EVENTS)
        uf_codec_fail(codec, "the limit on events in a step is %d, and it has more",
                      UF_MAX_STEP_EVENTS);
}

static void add_graph(uf_index *index, uint64_t number, uf_codec *codec)
{
    uf_graph_range step = {index->step_count, number};
    uint64_t expected = step.index ? uf_index_number(index, step.index - 1) + 1 : 0;
    uf_codec_require(codec, number >= expected, "graph numbers do not rise");
    if (step.index == UF_MAX_GRAPHS)
        uf_codec_fail(codec, "the limit on graphs is %d, and it has more", UF_MAX_GRAPHS);
    if (!uf_codec_ok(codec))
        return;
    if (!step.index || number != expected)
        arrput(index->runs, step);
    // The oldest is then taken never to end, which bounds how many steps can overlap.
    if (arrlen(index->open) == UF_MAX_OPEN_GRAPHS)
        arrdel(index->open, 0);
    arrput(index->open, step);
    arrput(index->extents, index->next);
    index->next = (uf_extent){0};
    index->step_count++;
}

static uf_extent *add_inside(uf_index *index, const uf_event *event, uf_codec *codec)
{
    ptrdiff_t slot = find_open(index, event->graph);
    if (slot < 0) {
        uf_codec_fail(codec, "an event belongs to graph %llu, which is not running",
                      (unsigned long long)event->graph);
        return NULL;
    }
    uf_extent *extent = &index->extents[index->open[slot].index - first_unsaved(index)];
    extent->inside++;
    check_extent(extent, codec);
    if (event->kind == UF_EVENT_END)
        arrdel(index->open, slot);
    return extent;
}

static uf_extent *add_outside(uf_index *index, uf_event_kind kind, uf_codec *codec)
{
    uf_codec_require(codec, kind < UF_EVENT_BEGIN || kind > UF_EVENT_END,
                     "part of a graph lies outside any graph");
    bool prepares = kind <= UF_EVENT_WRITE || kind == UF_EVENT_COPY;
    if (prepares || index->next.before || !index->step_count) {
        index->next.before++;
        check_extent(&index->next, codec);
        return &index->next;
    }
    arrlast(index->extents).after++;
    check_extent(&arrlast(index->extents), codec);
    return &arrlast(index->extents);
}

uf_extent *uf_index_add(uf_index *index, const uf_event *event, uint64_t at, uint32_t skip,
                        uf_codec *codec)
{
    if (!index->next.before)
        index->next = (uf_extent){.at = at, .skip = skip};
    if (event->in_graph && event->kind == UF_EVENT_BEGIN)
        add_graph(index, event->graph, codec);
    return event->in_graph ? add_inside(index, event, codec)
                           : add_outside(index, event->kind, codec);
}

static void check_load(const uf_extent *extent, uf_codec *codec)
{
    check_extent(extent, codec);
    if (extent->commands > UF_MAX_STEP_COMMANDS)
        uf_codec_fail(codec, "the limit on commands in a step is %d, and it has more",
                      UF_MAX_STEP_COMMANDS);
    uf_codec_limit_memory(codec, extent->memory);
}

void uf_index_charge(uf_index *index, uf_extent *extent, size_t memory, size_t commands,
                     uf_codec *codec)
{
    extent->memory += (uint32_t)UF_MIN(memory, UF_MAX_STEP_MEMORY + (size_t)1);
    extent->commands += (uint32_t)UF_MIN(commands, UF_MAX_STEP_COMMANDS + (size_t)1);
    check_load(extent, codec);
    uf_extent last = index->step_count ? arrlast(index->extents) : (uf_extent){0};
    last.after += index->next.before;
    last.memory += index->next.memory;
    last.commands += index->next.commands;
    check_load(&last, codec);
}

void uf_index_close(uf_index *index, uf_codec *codec)
{
    if (index->step_count) {
        arrlast(index->extents).after += index->next.before;
        check_extent(&arrlast(index->extents), codec);
    }
    index->next = (uf_extent){0};
    arrfree(index->open);
}

// The last run that starts at or before a step, or a number; the first if there is none.
static const uf_graph_range *find_run(const uf_index *index, uint64_t value, bool by_number)
{
    size_t low = 0, high = arrlenu(index->runs);
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        const uf_graph_range *run = &index->runs[middle];
        *((by_number ? run->number : run->index) <= value ? &low : &high) = middle;
    }
    return &index->runs[low];
}

uint64_t uf_index_number(const uf_index *index, uint64_t step)
{
    if (!index->runs)
        return 0;
    const uf_graph_range *run = find_run(index, step, false);
    return run->number + step - run->index;
}

bool uf_index_find(const uf_index *index, uint64_t number, uint64_t *step)
{
    if (!index->runs)
        return false;
    const uf_graph_range *run = find_run(index, number, true);
    uint64_t end = run == &arrlast(index->runs) ? index->step_count : run[1].index;
    *step = run->index + number - run->number;
    return number >= run->number && number - run->number < end - run->index;
}

bool uf_index_page_ready(const uf_index *index)
{
    return arrlen(index->extents) > UF_PAGE_STEPS &&
           (!arrlen(index->open) || index->open[0].index >= first_unsaved(index) + UF_PAGE_STEPS);
}

void uf_code_page(uf_codec *codec, uf_extent *extents, size_t count)
{
    uint64_t at = 0;
    for (uf_extent *extent = extents; extent < extents + count; extent++) {
        extent->at = at += uf_code_size(codec, extent->at - at);
        extent->skip = uf_code_u32(codec, extent->skip);
        extent->before = uf_code_u32(codec, extent->before);
        extent->inside = uf_code_u32(codec, extent->inside);
        extent->after = uf_code_u32(codec, extent->after);
        check_extent(extent, codec);
    }
}

static void code_offsets(uf_codec *codec, uint64_t **offsets)
{
    size_t known = arrlenu(*offsets);
    uint32_t count = uf_code_count(codec, known, UF_MAX_GRAPHS, "frames in the index");
    uint64_t at = 0;
    for (uint32_t i = 0; i < count && uf_codec_ok(codec); i++) {
        uint64_t distance = uf_code_size(codec, i < known ? (*offsets)[i] - at : 0);
        at += distance;
        uf_codec_require(codec, distance && at <= UF_MAX_SIZE, "the index is out of order");
        if (!codec->writing)
            arrput(*offsets, at);
    }
}

static void code_runs(uf_codec *codec, uf_index *index)
{
    uint32_t count = uf_code_count(codec, arrlenu(index->runs), UF_MAX_GRAPHS, "runs of graphs");
    uf_graph_range end = {0};
    for (uint32_t i = 0; i < count && uf_codec_ok(codec); i++) {
        uint64_t gap = 0, length = 0;
        if (codec->writing) {
            gap = index->runs[i].number - end.number;
            length = (i + 1 < count ? index->runs[i + 1].index : index->step_count) - end.index;
        }
        end.number += uf_code_size(codec, gap);
        if (!codec->writing)
            arrput(index->runs, end);
        length = uf_code_bounded(codec, length, UF_MAX_GRAPHS - end.index, "graphs");
        end = (uf_graph_range){end.index + length, end.number + length};
        uf_codec_require(codec, length && end.number <= UF_MAX_SIZE, "the index is out of order");
    }
    index->step_count = end.index;
}

void uf_code_index(uf_codec *codec, uf_index *index)
{
    code_runs(codec, index);
    code_offsets(codec, &index->pages);
    code_offsets(codec, &index->declaring);
    uf_codec_require(
        codec, arrlenu(index->pages) == (index->step_count + UF_PAGE_STEPS - 1) / UF_PAGE_STEPS,
        "the index has the wrong number of pages");
}
