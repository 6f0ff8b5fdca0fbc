// A set of byte offsets. The zero value is empty.
#ifndef UF_CAPTURE_SPANS_H
#define UF_CAPTURE_SPANS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct rec_spans {
    struct rec_span *spans; // ascending, with gaps between them
} rec_spans;

void rec_spans_add(rec_spans *set, uint64_t offset, uint64_t size);
bool rec_spans_hold(const rec_spans *set, uint64_t offset, uint64_t size);
bool rec_spans_meet(const rec_spans *set, uint64_t offset, uint64_t size);
void rec_spans_free(rec_spans *set);

#endif
