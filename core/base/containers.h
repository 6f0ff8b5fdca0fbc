// stb_ds arrays (arrput, arrlenu, arrfree) and maps (hmput, hmgeti, shput) on our allocator.
#ifndef UF_CONTAINERS_H
#define UF_CONTAINERS_H

#include "core/base/alloc.h"

#include <stdlib.h>

#define typeof __typeof__
#define STBDS_REALLOC(context, memory, size) uf_realloc(memory, size)
#define STBDS_FREE(context, memory) free(memory)
#include <stb/stb_ds.h>

// Empties an array and keeps its capacity.
#define arrclear(array) ((array) ? (void)(stbds_header(array)->length = 0) : (void)0)

#endif
