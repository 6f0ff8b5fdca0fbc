// Collects a trace's declarations as they are read.
#ifndef UF_TRACE_CATALOG_H
#define UF_TRACE_CATALOG_H

#include "core/trace/codec.h"
#include "core/trace/reader.h"

// Declarations so far, which the reader and the writer both count against the limits.
typedef struct uf_quota {
    uint32_t counts[UF_RECORD_REMARK + 1];
    size_t bytes;
} uf_quota;

void uf_quota_add(uf_quota *quota, uf_codec *codec, uf_record_type type, size_t size);

// The zero value is empty. The arrays are stb_ds's.
typedef struct uf_declared {
    uf_catalog catalog; // its lists are set by uf_declared_close
    uf_arena arena;
    uf_quota quota;
    uf_device *devices;
    uf_backend *backends;
    uf_buffer *buffers;
    uf_pipeline *pipelines;
    uf_model *models;
    const char **remarks;
    struct uf_last_usage {
        uint32_t key;
        uf_usage value;
    } * usages;
} uf_declared;

// Reads the record that `codec` has entered, which is no event.
void uf_declared_add(uf_declared *declared, uf_codec *codec, uint64_t type);
void uf_declared_set_usage(uf_declared *declared, uf_codec *codec, uint32_t buffer, uf_usage usage);
// After the last record. A broken rule is a problem of `codec`.
void uf_declared_close(uf_declared *declared, uf_codec *codec);
void uf_declared_free(uf_declared *declared);

// A problem unless `id` is 0 or `found`.
void uf_require_declared(uf_codec *codec, const char *what, uint32_t id, const void *found);

#endif
