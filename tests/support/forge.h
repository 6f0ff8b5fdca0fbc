// Traces made frame by frame, with right checksums around content that the writer would refuse.
#ifndef UF_FORGE_H
#define UF_FORGE_H

#include "core/trace/frame.h"
#include "core/trace/records.h"

typedef struct forge {
    uf_codec file;
    uf_codec records; // for the next frame
    ZSTD_CCtx *packer;
} forge;

// Has the signature, and nothing in `records`.
forge forge_start(void);
void forge_header(forge *f);
// A record whose fields are all numbers.
void forge_record(forge *f, uint32_t type, bool required, const uint64_t *fields, size_t count);
#define FORGE_RECORD(f, type, required, ...)                                                       \
    forge_record(f, type, required, (const uint64_t[]){__VA_ARGS__},                               \
                 UF_COUNT(((const uint64_t[]){__VA_ARGS__})))
void forge_event(forge *f, uf_event event, uf_blob content);
// Packs `records` into a frame.
uf_blob forge_frame(forge *f, uint32_t kind);
// A frame whose label has `size` for its content, whatever `packed` holds.
void forge_packed(forge *f, uint32_t kind, const void *packed, size_t packed_size, uint32_t size);
// Adds the end mark, with `index` for the place of the index, writes the file and lets go.
void forge_finish(forge *f, uint64_t index, const char *path);

#endif
