// The largest values in the rows of a result. Of logits, those are the most likely tokens.
#ifndef UF_TRACE_TOP_H
#define UF_TRACE_TOP_H

#include "core/trace/model.h"

// Takes F32 rows of any alignment. Fills UF_TOP_PER_ROW entries for each of the last rows that
// fit, largest first, and returns how many it filled: 0 unless `size` is a number of whole rows.
uint32_t uf_find_top(const void *bytes, uint64_t size, uint64_t row_length,
                     uf_top_entry top[UF_MAX_TOP]);

#endif
