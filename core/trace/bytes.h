// The bytes of WRITE events, wherever they are kept.
#ifndef UF_TRACE_BYTES_H
#define UF_TRACE_BYTES_H

#include "core/trace/reader.h"

typedef struct uf_bytes uf_bytes;

// Models are looked for at `model` (a GGUF or a folder; may be NULL), at their recorded path, and
// beside the trace.
uf_bytes *uf_bytes_open(uf_trace *trace, const char *model);
void uf_bytes_close(uf_bytes *bytes);

// The write->range.size bytes of a stored or model write, valid until the next call. NULL if they
// are absent, or if the model is missing or its tensor has changed.
const void *uf_bytes_get(uf_bytes *bytes, const uf_event *write, uf_error *error);
// Before getting the bytes of events[0]: hashes the weights of it and of the next few events side
// by side, unless that is done. This changes speed only.
void uf_bytes_look_ahead(uf_bytes *bytes, const uf_event *events, size_t count);

#endif
