// The bytes of a part's feeds: the recorded run's own, or seeded random ones.
#ifndef UF_FEEDS_H
#define UF_FEEDS_H

#include "replay/tools/reduce/cut.h"

// Bytes for feed `index` that keep only the signs of `real`, and its magnitude as a power of two.
// `real` may be NULL. They repeat after uf_random_period.
void *uf_feed_random(uf_arena *arena, const uf_cut *cut, size_t index, const void *real);

// Gives every feed's WRITE its bytes, with zeros in place of those that no node reads.
void uf_feeds_attach(uf_arena *arena, uf_cut *cut, const void *const *bytes);

#endif
