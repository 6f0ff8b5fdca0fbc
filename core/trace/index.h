// Which events make up each step. The writer and a reader without an index work that out with the
// same code, event by event; the index is only that result, saved.
#ifndef UF_TRACE_INDEX_H
#define UF_TRACE_INDEX_H

#include "core/trace/codec.h"
#include "core/trace/model.h"

// A step starts at event number `skip` of the first log frame at or after `at`. From there on it
// has the `inside` events of its graph, and the first `before` + `after` that are in no graph.
typedef struct uf_extent {
    uint64_t at;
    uint32_t skip, before, inside, after;
    uint32_t memory, commands; // never stored: what the writer expects a reader to count
} uf_extent;

// Steps from `index` on have graph numbers that count up from `number`.
typedef struct uf_graph_range {
    uint64_t index, number;
} uf_graph_range;

// The zero value is empty. The arrays are stb_ds's.
typedef struct uf_index {
    uint64_t step_count;
    uf_graph_range *runs;
    uint64_t *pages;      // where the extents of the first steps are saved, UF_PAGE_STEPS to a page
    uf_extent *extents;   // of the steps after those
    uint64_t *declaring;  // the log frames that add to the catalog
    uf_extent next;       // events that wait for the next graph
    uf_graph_range *open; // graphs that have begun and not ended, oldest first
} uf_index;

void uf_index_free(uf_index *index);
bool uf_index_is_open(const uf_index *index, uint64_t number);
// Takes the next event of the log. A broken rule is a problem of `codec`. Gives the extent that
// counts the event, or NULL after such a problem.
uf_extent *uf_index_add(uf_index *index, const uf_event *event, uint64_t at, uint32_t skip,
                        uf_codec *codec);
// For a writer: adds to an extent, and keeps the limits of a step. The trace may end at any event,
// and then those that wait for a graph are part of the last step.
void uf_index_charge(uf_index *index, uf_extent *extent, size_t memory, size_t commands,
                     uf_codec *codec);
// After the last event.
void uf_index_close(uf_index *index, uf_codec *codec);

uint64_t uf_index_number(const uf_index *index, uint64_t step);
bool uf_index_find(const uf_index *index, uint64_t number, uint64_t *step);

// Whether the first UF_PAGE_STEPS of `extents` can no longer change.
bool uf_index_page_ready(const uf_index *index);
// The fields of a PAGE record, which holds `count` extents, and of the INDEX record.
void uf_code_page(uf_codec *codec, uf_extent *extents, size_t count);
void uf_code_index(uf_codec *codec, uf_index *index);

#endif
