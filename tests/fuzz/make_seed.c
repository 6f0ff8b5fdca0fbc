// Turns the start of a trace into an input for the fuzzers.
#include "core/base/containers.h"
#include "core/os/file.h"
#include "core/trace/frame.h"
#include "core/trace/index.h"
#include "core/trace/records.h"
#include "tests/fuzz/fuzz.h"

#include <stdio.h>

enum { MAX_STEPS = 2, MAX_DATA = 256 };

typedef struct seed {
    uf_arena arena;
    uf_codec out, log;
    size_t frames;
    uf_frames source;
    uint8_t *content;
    struct {
        uint64_t key, value;
    } * moved;
    uf_index index;
    uint32_t events;
} seed;

static uint64_t add_frame(seed *s, uint32_t kind, const void *content, size_t size)
{
    size_t mark = uf_record_begin(&s->out, kind);
    uf_code_bytes(&s->out, content, size);
    uf_record_end(&s->out, mark);
    return fuzz_slot(s->frames++);
}

// Copies the frame that a record refers to. Large data, and what there is no room for, is dropped.
static void move(seed *s, uf_blob *blob)
{
    uf_frame frame;
    uf_codec in;
    uf_error error;
    uint64_t at = hmget(s->moved, blob->at);
    if (!at && blob->at && s->frames + 4 < FUZZ_MAX_FRAMES &&
        uf_frames_label(&s->source, blob->at, &frame, &error) &&
        (frame.kind != UF_FRAME_DATA || frame.size <= MAX_DATA) &&
        uf_frames_records(&s->source, &frame, &s->content, NULL, &in, &error)) {
        at = add_frame(s, frame.kind, s->content, frame.size);
        hmput(s->moved, blob->at, at);
    }
    blob->at = at;
}

static void copy_event(seed *s, uf_codec *in, uf_event_kind kind)
{
    uf_event event = {.kind = kind};
    uf_blob content = {0};
    uf_code_event_place(in, &event);
    uf_code_event(in, &event, &content);
    move(s, &content);
    move(s, &event.data.blob);
    if (event.data.kind == UF_BYTES_STORED && !event.data.bytes && !event.data.blob.at)
        event.data.kind = UF_BYTES_FILL;
    uf_code_event_place(&s->log, &event);
    uf_code_event(&s->log, &event, &content);
    uf_index_add(&s->index, &event, UF_SIGNATURE_SIZE, s->events++, &s->log);
}

// A real device's lists would be half of a small seed, and draw half of the mutations.
static void copy_device(seed *s, uf_codec *in)
{
    uf_device device = {0};
    uf_code_device(in, &device);
    device.extension_count = UF_MIN(device.extension_count, 1);
    device.features += device.feature_count ? device.feature_count - 1 : 0;
    device.feature_count = UF_MIN(device.feature_count, 1);
    uf_code_device(&s->log, &device);
}

// False once the seed has enough.
static bool copy_records(seed *s, uf_codec *in)
{
    for (uint64_t type; uf_record_next(in, &type);) {
        if (type == UF_RECORD_EVENT + UF_EVENT_BEGIN && s->index.step_count == MAX_STEPS)
            return false;
        size_t mark = uf_record_begin(&s->log, (uint32_t)type);
        if (uf_is_event_record(type)) {
            copy_event(s, in, (uf_event_kind)(type - UF_RECORD_EVENT));
        } else if (type == UF_RECORD_PIPELINE) {
            uf_pipeline pipeline = {0};
            uf_code_pipeline(in, &pipeline);
            move(s, &pipeline.code);
            uf_code_pipeline(&s->log, &pipeline);
        } else if (type == UF_RECORD_DEVICE) {
            copy_device(s, in);
        } else {
            uf_code_bytes(&s->log, in->at, (size_t)(in->end - in->at));
        }
        uf_record_end(&s->log, mark);
    }
    return true;
}

// All records go into one log frame. It comes last, where it may be larger than a slot, and so
// after the index that points at it.
static void finish(seed *s)
{
    uf_codec part = {.writing = true};
    uf_index_close(&s->index, &part);
    size_t mark = uf_record_begin(&part, UF_RECORD_PAGE);
    uf_code_page(&part, s->index.extents, arrlenu(s->index.extents));
    uf_record_end(&part, mark);
    uint64_t page = add_frame(s, UF_FRAME_PAGE, part.out, part.size);
    arrput(s->index.pages, page);
    arrput(s->index.declaring, fuzz_slot(s->frames + 1));

    part.size = 0;
    mark = uf_record_begin(&part, UF_RECORD_INDEX);
    uf_code_index(&part, &s->index);
    uf_record_end(&part, mark);
    add_frame(s, UF_FRAME_INDEX, part.out, part.size);
    add_frame(s, UF_FRAME_LOG, s->log.out, s->log.size);
    free(part.out);
}

static bool convert(seed *s, const char *path, uf_error *error)
{
    if (!uf_frames_open(&s->source, path, error))
        return false;
    uint8_t *log = NULL;
    uf_frame frame;
    uf_codec in;
    for (uint64_t at = UF_SIGNATURE_SIZE; uf_frames_label(&s->source, at, &frame, error);
         at = uf_frame_end(&frame))
        if (frame.kind == UF_FRAME_LOG &&
            !(uf_frames_records(&s->source, &frame, &log, &s->arena, &in, error) &&
              copy_records(s, &in)))
            break;
    arrfree(log);
    finish(s);
    return true;
}

int main(int argc, char **argv)
{
    static seed s = {.out.writing = true, .log.writing = true};
    uf_error error = {UF_BAD_INPUT, "usage: make_seed TRACE SEED"};
    if (argc == 3 && convert(&s, argv[1], &error) &&
        uf_write_file(argv[2], s.out.out, s.out.size, &error))
        return UF_OK;
    fprintf(stderr, "%s\n", error.message);
    return (int)error.status;
}
