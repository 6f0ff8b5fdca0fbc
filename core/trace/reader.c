// Opening a trace: from its index, or by reading all of it.
#include "core/trace/reader.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/trace/reader_internal.h"
#include "core/trace/records.h"

#include <inttypes.h>

static void read_usage(uf_trace *trace, uf_codec *codec, uf_event *event)
{
    uf_arena scratch = {0}, *arena = codec->arena;
    codec->arena = &scratch;
    uf_code_event(codec, event, &(uf_blob){0});
    codec->arena = arena;
    uf_arena_free(&scratch);
    uf_declared_set_usage(&trace->declared, codec, event->range.buffer, event->usage);
}

// Takes a log frame's declarations and, if `index` is given, sorts its events into steps.
static bool read_log(uf_trace *trace, const uf_frame *frame, uf_index *index, uf_error *error)
{
    uf_codec codec;
    if (!uf_frames_records(&trace->frames, frame, &trace->log, &trace->declared.arena, &codec,
                           error))
        return false;
    uint32_t events = 0;
    uf_event event = {0};
    for (uint64_t type; uf_record_next(&codec, &type);) {
        if (!uf_is_event_record(type)) {
            uf_declared_add(&trace->declared, &codec, type);
            continue;
        }
        event.kind = (uf_event_kind)(type - UF_RECORD_EVENT);
        uf_code_event_place(&codec, &event);
        if (index)
            uf_index_add(index, &event, frame->at, events++, &codec);
        if (event.kind == UF_EVENT_USAGE)
            read_usage(trace, &codec, &(uf_event){.kind = UF_EVENT_USAGE});
    }
    return uf_codec_ok(&codec) || uf_frames_refuse(&trace->frames, frame->at, codec.problem, error);
}

static bool read_all(uf_trace *trace, uf_error *error)
{
    uf_frames *frames = &trace->frames;
    uf_frame frame;
    for (uint64_t at = UF_SIGNATURE_SIZE;; at = uf_frame_end(&frame)) {
        if (!uf_frames_label(frames, at, &frame, error))
            return false;
        if (frame.kind == UF_FRAME_END)
            break;
        if (frame.kind == UF_FRAME_LOG ? !read_log(trace, &frame, &trace->index, error)
                                       : !uf_frames_verify(frames, &frame, error))
            return false;
    }
    frames->fault = UF_FAULT_DAMAGED;
    return frame.at + UF_LABEL_SIZE == frames->size ||
           uf_fail(error, UF_BAD_INPUT, "%s is corrupt: it goes on after its end, at byte %" PRIu64,
                   frames->path, frame.at + UF_LABEL_SIZE);
}

// The part before a cut or a bad checksum is kept. A frame with a good checksum and invalid content
// is an error.
static bool scan(uf_trace *trace, uf_error *error)
{
    uf_catalog *catalog = &trace->declared.catalog;
    uf_error damage;
    if (read_all(trace, &damage))
        return true;
    if (trace->frames.fault == UF_FAULT_INVALID || !catalog->header.writer) {
        *error = damage;
        return false;
    }
    catalog->integrity = trace->frames.fault == UF_FAULT_CUT ? UF_CUT : UF_CORRUPT;
    catalog->damage = uf_text_clean(&trace->arena, damage.message);
    return true;
}

static bool read_index(uf_trace *trace)
{
    uf_frames *frames = &trace->frames;
    uf_frame frame;
    uf_codec codec;
    uf_error ignored;
    uint64_t type;
    if (!uf_frames_expect(frames, frames->size - UF_LABEL_SIZE, UF_FRAME_END, &frame, &ignored) ||
        !uf_frames_expect(frames, frame.hash, UF_FRAME_INDEX, &frame, &ignored) ||
        !uf_frames_records(frames, &frame, &trace->log, NULL, &codec, &ignored) ||
        !uf_record_next(&codec, &type) || type != UF_RECORD_INDEX)
        return false;
    uf_code_index(&codec, &trace->index);
    if (!uf_codec_ok(&codec))
        return false;
    for (ptrdiff_t i = 0; i < arrlen(trace->index.declaring); i++)
        if (!uf_frames_expect(frames, trace->index.declaring[i], UF_FRAME_LOG, &frame, &ignored) ||
            !read_log(trace, &frame, NULL, &ignored))
            return false;
    return true;
}

static bool load(uf_trace *trace, uf_open_mode mode, uf_error *error)
{
    uf_codec rules = {0};
    if (mode != UF_OPEN_QUICK || !read_index(trace)) {
        uf_index_free(&trace->index);
        uf_declared_free(&trace->declared);
        if (!scan(trace, error))
            return false;
        uf_index_close(&trace->index, &rules);
    }
    uf_declared_close(&trace->declared, &rules);
    uf_catalog *catalog = &trace->declared.catalog;
    catalog->path = trace->frames.path;
    catalog->step_count = trace->index.step_count;
    catalog->damage = catalog->damage ? catalog->damage : "";
    return uf_codec_ok(&rules) ||
           uf_fail(error, UF_BAD_INPUT, "%s cannot be used: %s", catalog->path, rules.problem);
}

uf_trace *uf_trace_open(const char *path, uf_open_mode mode, uf_error *error)
{
    uf_trace *trace = uf_alloc(1, sizeof *trace);
    if (uf_frames_open(&trace->frames, uf_arena_text(&trace->arena, path), error) &&
        load(trace, mode, error))
        return trace;
    uf_trace_close(trace);
    return NULL;
}

void uf_trace_close(uf_trace *trace)
{
    if (!trace)
        return;
    uf_cache_free(&trace->cache);
    uf_index_free(&trace->index);
    uf_declared_free(&trace->declared);
    uf_frames_close(&trace->frames);
    arrfree(trace->log);
    free(trace->page);
    uf_arena_free(&trace->arena);
    free(trace);
}

const uf_catalog *uf_trace_catalog(const uf_trace *trace)
{
    return &trace->declared.catalog;
}

uint64_t uf_trace_number(const uf_trace *trace, uint64_t index)
{
    return uf_index_number(&trace->index, index);
}

bool uf_trace_find(const uf_trace *trace, uint64_t number, uint64_t *index, uf_error *error)
{
    if (uf_index_find(&trace->index, number, index))
        return true;
    uint64_t count = trace->index.step_count;
    if (count == 0)
        return uf_fail(error, UF_BAD_INPUT, "%s holds no graph", trace->frames.path);
    return uf_fail(error, UF_BAD_INPUT,
                   "%s has no graph %" PRIu64 ": its first is %" PRIu64 " and its last %" PRIu64,
                   trace->frames.path, number, uf_trace_number(trace, 0),
                   uf_trace_number(trace, count - 1));
}

bool uf_trace_read_blob(uf_trace *trace, uf_blob blob, void *bytes, uf_error *error)
{
    uf_frame frame;
    if (blob.size == 0)
        return true;
    if (!uf_frames_expect(&trace->frames, blob.at, UF_FRAME_DATA, &frame, error))
        return false;
    if (frame.size != blob.size)
        return uf_frames_refuse(&trace->frames, blob.at, "a record misstates a frame's size",
                                error);
    return uf_frames_unpack(&trace->frames, &frame, bytes, error);
}
