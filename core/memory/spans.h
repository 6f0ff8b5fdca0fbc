// A log of byte ranges that answers: which entries since number N meet this range? A short look
// back costs its length and a long one about its logarithm, which keeps the checks linear.
#ifndef UF_SPANS_H
#define UF_SPANS_H

#include "core/graph/graph.h"

// The zero value is an empty log.
typedef struct uf_spans {
    uf_range *ranges;
    struct uf_span_node *levels[8]; // sorted blocks of entries, each made when first needed
    int32_t *hits;
} uf_spans;

// Goes through the entries that meet `range`, newest first. One search at a time for each log.
typedef struct uf_span_search {
    uf_spans *spans;
    uf_range range;
    int32_t from, end;
    int64_t *budget; // reduced by the work done; the search ends early once it is negative
} uf_span_search;

// Entries are numbered from 0.
void uf_spans_add(uf_spans *spans, uf_range range);
int32_t uf_spans_count(const uf_spans *spans);
void uf_spans_clear(uf_spans *spans);
void uf_spans_free(uf_spans *spans);

uf_span_search uf_spans_search(uf_spans *spans, int32_t from, uf_range range, int64_t *budget);
bool uf_spans_next(uf_span_search *search, int32_t *entry);

#endif
