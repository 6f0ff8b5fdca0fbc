// The bytes that the program put into a tensor, straight from the trace. That needs no device, and
// a backend may keep weights in a form of its own that cannot be read back.
#ifndef UF_SHOW_UPLOADS_H
#define UF_SHOW_UPLOADS_H

#include "core/trace/reader.h"

typedef struct uf_upload_query {
    uf_trace *trace;
    const char *model; // where it is now, or NULL
    uf_range range;
    uint64_t step; // an index
    int32_t node;  // the moment: just before this one
} uf_upload_query;

// Sets `*bytes` to what the range holds then, or to NULL if a node or a copy has had a part in it.
bool uf_find_uploaded(uf_arena *arena, const uf_upload_query *query, const uint8_t **bytes,
                      uf_error *error);

#endif
