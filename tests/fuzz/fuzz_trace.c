// Traces with right checksums and any content, through all that reads one without running it.
#include "core/attribution/summary.h"
#include "core/base/hash.h"
#include "core/check/check.h"
#include "core/report/output.h"
#include "core/trace/frame.h"
#include "core/trace/writer.h"
#include "tests/fuzz/fuzz.h"
#include "viewer/scene/view.h"

#include <stdlib.h>
#include <string.h>

static void add_label(uf_codec *file, uf_frame frame)
{
    frame.at = file->size;
    uf_label_encode(&frame, uf_codec_room(file, UF_LABEL_SIZE));
    file->size += UF_LABEL_SIZE;
}

// With a frame of a kind that readers skip.
static void pad_to(uf_codec *file, uint64_t at)
{
    static const uint8_t zeros[FUZZ_SLOT];
    if (file->size + UF_LABEL_SIZE > at)
        return;
    uint32_t size = (uint32_t)(at - file->size - UF_LABEL_SIZE);
    add_label(file, (uf_frame){.kind = 100, .packed = size, .hash = uf_hash(zeros, size)});
    uf_code_bytes(file, zeros, size);
}

// The trace is complete if it has an index, and cut otherwise.
static const char *seal(const uint8_t *data, size_t size)
{
    static ZSTD_CCtx *packer;
    static uf_codec file = {.writing = true};
    packer = packer ? packer : ZSTD_createCCtx();
    file.size = 0;
    uf_code_bytes(&file, UF_SIGNATURE, UF_SIGNATURE_SIZE);
    uf_codec in = uf_codec_reader(data, size, NULL);
    uint64_t kind, index = 0;
    for (size_t i = 0; i < FUZZ_MAX_FRAMES && uf_record_next(&in, &kind); i++) {
        pad_to(&file, fuzz_slot(i));
        index = kind == UF_FRAME_INDEX ? file.size : index;
        uf_frame_pack(&file, packer, file.size, (uint32_t)kind, in.at, (size_t)(in.end - in.at));
    }
    if (index)
        add_label(&file, (uf_frame){.kind = UF_FRAME_END, .hash = index});
    return fuzz_file(file.out, file.size);
}

// Whether all steps can be read.
static bool copy(uf_trace *trace)
{
    const uf_catalog *catalog = uf_trace_catalog(trace);
    uf_error error;
    uf_writer *writer = uf_writer_open("/dev/null", &catalog->header, &error);
    if (writer)
        uf_write_catalog(writer, catalog, trace, &error);
    uf_step step = {0};
    bool readable = true;
    for (uint64_t i = 0, found; readable && i < catalog->step_count; i++) {
        readable = uf_trace_step(trace, i, &step, &error);
        if (readable && (!uf_trace_find(trace, step.number, &found, &error) || found != i))
            abort();
        if (readable && writer)
            uf_write_step(writer, &step, trace, &error);
    }
    uf_step_free(&step);
    uf_writer_close(writer);
    return readable;
}

static void judge(uf_trace *trace)
{
    uf_error error;
    uf_summary summary = {0};
    uf_summarise(trace, &summary, &error);
    uf_summary_free(&summary);

    uf_report report = {0};
    uf_check(trace, &report, &error);
    json_t *object = json_object();
    uf_report_to_json(&report, object);
    json_decref(object);
    uf_report_free(&report);
}

static void look_around(vw_view *view)
{
    uf_arena arena = {0};
    vw_rect map = view->panes.map;
    for (int i = 1; vw_view_scene(view) && i < 8; i++) {
        view->pointer =
            (vw_point){map.x0 + vw_width(map) * i / 8, map.y0 + map.y1 * (i * 3 % 8) / 8};
        vw_thing thing = vw_view_pick(view, view->pointer);
        if (thing.kind != VW_NOTHING)
            vw_describe(&arena, vw_view_scene(view), thing);
        vw_view_follow(view, i % 2);
    }
    strcpy(view->typed, "a");
    vw_view_search(view, 1);
    uf_arena_free(&arena);
}

static void look(const char *path)
{
    vw_view view = {0};
    uf_error error;
    vw_view_resize(&view, (vw_point){1280, 800});
    if (vw_view_open(&view, path, &error)) {
        vw_view_check(&view, 100);
        look_around(&view);
        vw_view_flip(&view);
        look_around(&view);
        vw_view_show_step(&view, 0);
    }
    vw_view_close(&view);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = seal(data, size);
    uf_error error;
    uf_trace *trace = uf_trace_open(path, UF_OPEN_VERIFY, &error);
    if (trace)
        copy(trace);
    uf_trace_close(trace);
    trace = uf_trace_open(path, UF_OPEN_QUICK, &error);
    if (trace && copy(trace)) {
        judge(trace);
        look(path);
    }
    uf_trace_close(trace);
    return 0;
}
