// Writing a trace from the parts of another.
#include "core/trace/writer.h"

#include <stdlib.h>

// A blob of the source, to be released with free(); NULL on failure.
static void *fetch(uf_trace *source, uf_blob blob, uf_error *error)
{
    if (!source) {
        uf_error_set(error, UF_BAD_INPUT, "stored bytes cannot be copied without their trace");
        return NULL;
    }
    void *bytes = uf_alloc(blob.size, 1);
    if (uf_trace_read_blob(source, blob, bytes, error))
        return bytes;
    free(bytes);
    return NULL;
}

static bool copy_pipeline(uf_writer *writer, uf_pipeline pipeline, uf_trace *source,
                          uf_error *error)
{
    if (pipeline.code.at) {
        void *code = fetch(source, pipeline.code, error);
        if (!code)
            return false;
        pipeline.code = uf_write_blob(writer, code, pipeline.code.size);
        free(code);
    }
    uf_write_pipeline(writer, &pipeline);
    return true;
}

bool uf_write_catalog(uf_writer *writer, const uf_catalog *catalog, uf_trace *source,
                      uf_error *error)
{
    uf_write_build(writer, &catalog->build);
    for (uint32_t i = 0; i < catalog->device_count; i++)
        uf_write_device(writer, &catalog->devices[i]);
    for (uint32_t i = 0; i < catalog->backend_count; i++)
        uf_write_backend(writer, &catalog->backends[i]);
    for (uint32_t i = 0; i < catalog->buffer_count; i++)
        uf_write_buffer(writer, &catalog->buffers[i]);
    for (uint32_t i = 0; i < catalog->model_count; i++)
        uf_write_model(writer, &catalog->models[i]);
    for (uint32_t i = 0; i < catalog->pipeline_count; i++)
        if (!copy_pipeline(writer, catalog->pipelines[i], source, error))
            return false;
    for (uint32_t i = 0; i < catalog->remark_count; i++)
        uf_write_remark(writer, catalog->remarks[i]);
    return uf_writer_ok(writer, error);
}

static bool copy_event(uf_writer *writer, const uf_step *step, uf_event event, uf_trace *source,
                       uf_error *error)
{
    uf_blob content = {0};
    void *fetched = NULL;
    if (event.kind == UF_EVENT_BEGIN) {
        content = uf_write_graph(writer, step->graph);
    } else if (event.kind == UF_EVENT_SUBMIT && event.count) {
        if (event.first < 0 || event.count < 0 || event.count > step->command_count - event.first)
            return uf_fail(error, UF_BAD_INPUT, "a submission has commands that its step lacks");
        content = uf_write_commands(writer, step->commands + event.first, (size_t)event.count);
    } else if (event.kind == UF_EVENT_WRITE && event.data.kind == UF_BYTES_STORED &&
               !event.data.bytes) {
        if (event.range.size > event.data.blob.size)
            return uf_fail(error, UF_BAD_INPUT, "a write is longer than its stored bytes");
        event.data.bytes = fetched = fetch(source, event.data.blob, error);
        if (!fetched)
            return false;
    }
    uf_write_event(writer, &event, content);
    free(fetched);
    return true;
}

bool uf_write_step(uf_writer *writer, const uf_step *step, uf_trace *source, uf_error *error)
{
    // Without an END, only the events themselves can say where the graph stops.
    bool ends = false, inside = false;
    for (int32_t i = 0; i < step->event_count; i++)
        ends |= step->events[i].kind == UF_EVENT_END;
    for (int32_t i = 0; i < step->event_count; i++) {
        uf_event event = step->events[i];
        inside |= event.kind == UF_EVENT_BEGIN;
        event.in_graph = inside && (ends || event.in_graph);
        event.graph = step->number;
        if (!copy_event(writer, step, event, source, error))
            return false;
        inside &= event.kind != UF_EVENT_END;
    }
    return uf_writer_ok(writer, error);
}

bool uf_trace_copy(uf_trace *source, const uf_catalog *catalog, const char *path, uf_error *error)
{
    uf_writer *writer = uf_writer_open(path, &catalog->header, error);
    uf_step step = {0};
    bool ok = writer && uf_write_catalog(writer, catalog, source, error);
    for (uint64_t i = 0; ok && i < catalog->step_count; i++)
        ok = uf_trace_step(source, i, &step, error) && uf_write_step(writer, &step, source, error);
    ok = ok && uf_writer_finish(writer, error);
    uf_step_free(&step);
    uf_writer_close(writer);
    return ok;
}
