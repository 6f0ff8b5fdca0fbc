// The fields of every record, in both directions: see codec.h. These functions enforce the rules
// that need nothing but the record; whether an id was declared is the reader's question.
#ifndef UF_TRACE_RECORDS_H
#define UF_TRACE_RECORDS_H

#include "core/trace/codec.h"
#include "core/trace/model.h"

void uf_code_header(uf_codec *codec, uf_header *header, uint32_t *version);
void uf_code_build(uf_codec *codec, uf_build *build);
void uf_code_device(uf_codec *codec, uf_device *device);
void uf_code_backend(uf_codec *codec, uf_backend *backend);
void uf_code_buffer(uf_codec *codec, uf_buffer *buffer);
void uf_code_model(uf_codec *codec, uf_model *model);
void uf_code_pipeline(uf_codec *codec, uf_pipeline *pipeline);

void uf_code_blob(uf_codec *codec, uf_blob *blob);
void uf_code_range(uf_codec *codec, uf_range *range);
void uf_code_type(uf_codec *codec, uf_type *type);

static inline bool uf_is_event_record(uint64_t type)
{
    return type >= UF_RECORD_EVENT && type <= UF_RECORD_EVENT + UF_EVENT_WAIT;
}

// An event's first field, in_graph and graph, is all that is needed to find its step.
void uf_code_event_place(uf_codec *codec, uf_event *event);
// The other fields. event->kind is set in both directions.
void uf_code_event(uf_codec *codec, uf_event *event, uf_blob *content);

// The whole content of a frame.
void uf_encode_graph(uf_codec *codec, const uf_graph *graph);
void uf_decode_graph(uf_codec *codec, uf_graph *graph);
void uf_encode_commands(uf_codec *codec, const uf_command *commands, size_t count);
uf_command *uf_decode_commands(uf_codec *codec, int32_t *count);

#endif
