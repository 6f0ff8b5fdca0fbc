// The inside of an open trace, which reader.c sets up and step.c reads from.
#ifndef UF_TRACE_READER_INTERNAL_H
#define UF_TRACE_READER_INTERNAL_H

#include "core/trace/cache.h"
#include "core/trace/catalog.h"
#include "core/trace/index.h"

struct uf_trace {
    uf_arena arena;
    uf_frames frames;
    uf_declared declared;
    uf_index index;
    uf_cache cache;
    uint8_t *log;    // the content of the log frame at `log_at`, where the next step often starts
    uint64_t log_at; // 0 if there is none
    uf_extent *page; // the page of the index at `page_at`
    uint64_t page_at;
};

#endif
