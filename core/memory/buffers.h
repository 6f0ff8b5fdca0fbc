// How full each buffer gets over a whole trace.
#ifndef UF_MEMORY_BUFFERS_H
#define UF_MEMORY_BUFFERS_H

#include "core/memory/occupancy.h"

typedef struct uf_peak_tensor {
    const char *name, *op, *label;
    uf_tenant tenant;
} uf_peak_tensor;

typedef struct uf_buffer_report {
    const uf_buffer *buffer;
    bool allocated; // at the chosen graph; without one, always

    // Of the chosen graph, or the highest over all graphs. Zero if none has a tensor here.
    uint64_t high_water;
    uf_live_bytes peak;
    uint64_t peak_graph;
    const char *peak_label; // of the node
    const uf_peak_tensor *tensors;
    int32_t tensor_count;
    bool oversized; // uf_is_oversized for the chosen graph, or for every graph

    bool filled;        // some graph of the trace needs all of it,
    uint64_t filled_by; // and this is the first
    uf_arena arena;
} uf_buffer_report;

// Which graph to report on, and an address to look for. The zero value is all graphs, and none.
typedef struct uf_buffer_query {
    bool one_graph;
    uint64_t index; // of its step
    uf_range address;
} uf_buffer_query;

typedef struct uf_buffer_reports {
    uf_buffer_report *list; // one for each buffer of the catalog
    uint32_t count;
    // The step that best shows the address: the chosen one, or else that with the highest peak
    // among those that have a tenant there.
    uint64_t address_index;
} uf_buffer_reports;

// Fills zeroed reports, which have to be freed after a failure too.
bool uf_report_buffers(uf_trace *trace, uf_buffer_query query, uf_buffer_reports *reports,
                       uf_error *error);
void uf_buffer_reports_free(uf_buffer_reports *reports);

#endif
