#include "capture/recorder/spans.h"

#include "core/base/containers.h"

struct rec_span {
    uint64_t start, end;
};

// The first span that ends at or after `offset`.
static size_t first_reaching(const rec_spans *set, uint64_t offset)
{
    size_t low = 0, high = arrlenu(set->spans);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (set->spans[middle].end < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void rec_spans_add(rec_spans *set, uint64_t offset, uint64_t size)
{
    if (rec_spans_hold(set, offset, size))
        return;
    struct rec_span merged = {offset, offset + size};
    size_t first = first_reaching(set, offset), end = first, count = arrlenu(set->spans);
    for (; end < count && set->spans[end].start <= offset + size; end++) {
        merged.start = UF_MIN(merged.start, set->spans[end].start);
        merged.end = UF_MAX(merged.end, set->spans[end].end);
    }
    if (end == first)
        arrput(set->spans, merged);
    memmove(set->spans + first + 1, set->spans + end, (count - end) * sizeof merged);
    set->spans[first] = merged;
    stbds_header(set->spans)->length = first + 1 + count - end;
}

bool rec_spans_hold(const rec_spans *set, uint64_t offset, uint64_t size)
{
    size_t i = first_reaching(set, offset + size);
    return size == 0 || (i < arrlenu(set->spans) && set->spans[i].start <= offset);
}

bool rec_spans_meet(const rec_spans *set, uint64_t offset, uint64_t size)
{
    size_t i = first_reaching(set, offset + 1);
    return size > 0 && i < arrlenu(set->spans) && set->spans[i].start < offset + size;
}

void rec_spans_free(rec_spans *set)
{
    arrfree(set->spans);
}
