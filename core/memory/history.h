// The tenants of one address during a graph, with who writes and reads it.
#ifndef UF_MEMORY_HISTORY_H
#define UF_MEMORY_HISTORY_H

#include "core/memory/occupancy.h"

typedef struct uf_visit {
    int32_t action, access; // no access for the program's store through a pointer
    int32_t node;           // that writes or reads; UF_NO_TENSOR for a transfer
    bool write;
    bool maybe; // it goes by indices, which may pick other rows
} uf_visit;

typedef struct uf_stay {
    const uf_tenant *tenant;
    const uf_visit *visits; // as they were issued
    int32_t visit_count;
} uf_stay;

typedef struct uf_history {
    const uf_stay *stays; // in order of time
    int32_t count;
} uf_history;

uf_history uf_history_at(uf_arena *arena, const uf_memory *memory, const uf_occupancies *all,
                         uint32_t buffer, uint64_t offset);
// Why nothing writes the tenant, as in "never written: inside a fusion"; or "".
const char *uf_describe_unwritten(const uf_memory *memory, const uf_tenant *tenant);

// Reads "BUFFER:OFFSET", or a range as `unfuse dump` prints it, and gives the byte there. Fails
// unless the trace has that byte.
bool uf_parse_address(const uf_catalog *catalog, const char *text, uf_range *address,
                      uf_error *error);

#endif
