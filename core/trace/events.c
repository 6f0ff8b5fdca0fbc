// Event records. All kinds share one layout: a mask says which fields follow.
#include "core/trace/records.h"

#include <string.h>

enum {
    HAS_BACKEND = 1 << 0,
    HAS_SERIAL = 1 << 1,
    HAS_QUEUE = 1 << 2,
    HAS_CONTENT = 1 << 3,
    HAS_RANGE = 1 << 4,
    HAS_OTHER = 1 << 5,
    HAS_NAME = 1 << 6,
    HAS_TYPE = 1 << 7,
    HAS_DATA = 1 << 8,
    HAS_USAGE = 1 << 9,
    HAS_NODES = 1 << 10,
    HAS_AFTER = 1 << 11,
    HAS_RESULT = 1 << 12,
    IS_ASYNC = 1 << 13,
    IS_DIRECT = 1 << 14,
    IS_SCHEDULED = 1 << 15,
    IS_FAILED = 1 << 16,
    HAS_TOP = 1 << 17,
};

static uint64_t mask_of(const uf_event *event, const uf_blob *content)
{
    uf_event_kind kind = event->kind;
    bool is_split = kind == UF_EVENT_SPLIT || kind == UF_EVENT_SPLIT_END;
    return (event->backend ? HAS_BACKEND : 0) | (event->serial ? HAS_SERIAL : 0) |
           (event->queue ? HAS_QUEUE : 0) | (content->at ? HAS_CONTENT : 0) |
           (event->range.buffer ? HAS_RANGE : 0) | (event->other.buffer ? HAS_OTHER : 0) |
           (event->name && *event->name ? HAS_NAME : 0) |
           (event->type.name && *event->type.name ? HAS_TYPE : 0) |
           (kind == UF_EVENT_WRITE ? HAS_DATA : 0) | (event->usage ? HAS_USAGE : 0) |
           (is_split ? HAS_NODES : 0) | (event->after_count ? HAS_AFTER : 0) |
           (kind == UF_EVENT_RESULT ? HAS_RESULT : 0) | (event->async ? IS_ASYNC : 0) |
           (event->direct ? IS_DIRECT : 0) | (event->scheduled ? IS_SCHEDULED : 0) |
           (event->failed ? IS_FAILED : 0) | (event->top_count ? HAS_TOP : 0);
}

static void code_stored(uf_codec *codec, uf_data *data, uint64_t size)
{
    uf_code_blob(codec, &data->blob);
    if (data->blob.at) {
        uf_codec_require(codec, data->blob.size == size, "a write and its bytes differ in size");
        return;
    }
    uint32_t count = uf_code_count(codec, size, UF_MAX_ENTRIES, "bytes within a write's record");
    uf_codec_require(codec, count == size, "a write and its bytes differ in size");
    data->bytes = uf_code_bytes(codec, data->bytes, count);
}

static void code_data(uf_codec *codec, uf_data *data, uint64_t size)
{
    data->kind = uf_code_bounded(codec, data->kind, UF_BYTES_MODEL, "the kind of data");
    if (data->kind == UF_BYTES_STORED) {
        code_stored(codec, data, size);
    } else if (data->kind == UF_BYTES_FILL) {
        data->fill = (uint8_t)uf_code_fixed(codec, data->fill, 1);
    } else if (data->kind == UF_BYTES_MODEL) {
        data->model = uf_code_u32(codec, data->model);
        data->model_offset = uf_code_size(codec, data->model_offset);
        data->hash = uf_code_fixed(codec, data->hash, 8);
        uf_codec_require(codec, data->model != 0, "a write of weights names no model");
    }
}

static void code_nodes(uf_codec *codec, uf_event *event)
{
    event->first = (int32_t)uf_code_bounded(codec, event->first, UF_MAX_TENSORS, "nodes");
    event->count = (int32_t)uf_code_bounded(codec, event->count, UF_MAX_TENSORS, "nodes");
    event->threads =
        (int32_t)uf_code_bounded(codec, UF_MAX(event->threads, 0), UF_MAX_THREADS, "threads");
}

static void code_submit_id(uf_codec *codec, uf_submit_id *id)
{
    id->queue = uf_code_u32(codec, id->queue);
    id->serial = uf_code_uint(codec, id->serial);
}

static void code_after(uf_codec *codec, uf_event *event)
{
    event->after_count = uf_code_count(codec, event->after_count, UF_MAX_ENTRIES, "semaphores");
    uf_submit_id *after = uf_code_array(codec, event->after, event->after_count, sizeof *after);
    for (uint32_t i = 0; i < event->after_count; i++)
        UF_CODE_ENTRY(codec, uf_submit_id, after, i, code_submit_id);
    event->after = after;
}

static void code_result(uf_codec *codec, uf_event *event)
{
    event->hash = uf_code_fixed(codec, event->hash, 8);
    event->sample_count = uf_code_count(codec, event->sample_count, UF_MAX_SAMPLES, "samples");
    event->samples = uf_code_words(codec, event->samples, event->sample_count);
}

static void code_top_entry(uf_codec *codec, uf_top_entry *entry)
{
    uint32_t bits;
    memcpy(&bits, &entry->value, sizeof bits);
    entry->column = uf_code_u32(codec, entry->column);
    bits = (uint32_t)uf_code_fixed(codec, bits, sizeof bits);
    memcpy(&entry->value, &bits, sizeof bits);
}

static void code_top(uf_codec *codec, uf_event *event)
{
    event->top_count = uf_code_count(codec, event->top_count, UF_MAX_TOP, "top values");
    uf_codec_require(codec, event->top_count % UF_TOP_PER_ROW == 0, "top values end within a row");
    uf_top_entry *top = uf_code_array(codec, event->top, event->top_count, sizeof *top);
    for (uint32_t i = 0; i < event->top_count; i++)
        UF_CODE_ENTRY(codec, uf_top_entry, top, i, code_top_entry);
    event->top = top;
}

static void require_fields(uf_codec *codec, const uf_event *event, const uf_blob *content)
{
    uf_event_kind kind = event->kind;
    bool on_buffer = kind <= UF_EVENT_READ || kind == UF_EVENT_COPY;
    uf_codec_require(codec, !on_buffer || event->range.buffer, "an event names no buffer");
    uf_codec_require(codec, kind != UF_EVENT_COPY || event->other.buffer, "a copy has no source");
    uf_codec_require(codec, (kind != UF_EVENT_SPLIT && kind != UF_EVENT_SYNC) || event->backend,
                     "a split or a wait names no backend");
    uf_codec_require(codec, kind != UF_EVENT_BEGIN || content->at, "a graph has no nodes record");
}

void uf_code_event_place(uf_codec *codec, uf_event *event)
{
    uint64_t place = uf_code_bounded(codec, event->in_graph ? event->graph + 1 : 0, UF_MAX_SIZE,
                                     "graph numbers");
    event->in_graph = place != 0;
    event->graph = place ? place - 1 : 0;
}

void uf_code_event(uf_codec *codec, uf_event *event, uf_blob *content)
{
    uint64_t mask = uf_code_uint(codec, codec->writing ? mask_of(event, content) : 0);
    if (!codec->writing) {
        event->name = "";
        event->type = (uf_type){UF_TYPE_UNKNOWN, "", 1, 1};
    }
    if (mask & HAS_BACKEND)
        event->backend = uf_code_u32(codec, event->backend);
    if (mask & HAS_SERIAL)
        event->serial = uf_code_uint(codec, event->serial);
    if (mask & HAS_QUEUE)
        event->queue = uf_code_u32(codec, event->queue);
    if (mask & HAS_CONTENT)
        uf_code_blob(codec, content);
    if (mask & HAS_RANGE)
        uf_code_range(codec, &event->range);
    if (mask & HAS_OTHER)
        uf_code_range(codec, &event->other);
    if (mask & HAS_NAME)
        event->name = uf_code_text(codec, event->name, UF_MAX_NAME);
    if (mask & HAS_TYPE)
        uf_code_type(codec, &event->type);
    if (mask & HAS_DATA)
        code_data(codec, &event->data, event->range.size);
    if (mask & HAS_USAGE)
        event->usage = uf_code_bounded(codec, event->usage, UF_USAGE_COMPUTE, "a buffer's usage");
    if (mask & HAS_NODES)
        code_nodes(codec, event);
    if (mask & HAS_AFTER)
        code_after(codec, event);
    if (mask & HAS_RESULT)
        code_result(codec, event);
    if (mask & HAS_TOP)
        code_top(codec, event);
    event->async = mask & IS_ASYNC;
    event->direct = mask & IS_DIRECT;
    event->scheduled = mask & IS_SCHEDULED;
    event->failed = mask & IS_FAILED;
    require_fields(codec, event, content);
}
