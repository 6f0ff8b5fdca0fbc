// Appends to a trace. Not thread safe. The first failure is kept: later calls do nothing, and
// uf_writer_flush and uf_writer_finish report it.
#ifndef UF_TRACE_WRITER_H
#define UF_TRACE_WRITER_H

#include "core/trace/reader.h"

typedef struct uf_writer uf_writer;

// Writes to a temporary file beside `path`; a file at `path` is untouched until it is published.
uf_writer *uf_writer_open(const char *path, const uf_header *header, uf_error *error);
// Gives the file its name, `path` or else the one it was opened with. Writing goes on.
bool uf_writer_publish(uf_writer *writer, const char *path, uf_error *error);
// Reports the failure, if there has been one.
bool uf_writer_ok(const uf_writer *writer, uf_error *error);
// Hands all that was written to the operating system.
bool uf_writer_flush(uf_writer *writer, uf_error *error);
// Marks the trace complete, and publishes it if that has not happened.
bool uf_writer_finish(uf_writer *writer, uf_error *error);
// Ends the trace where it was last flushed, with a remark that the rest of the run is lost.
void uf_writer_give_up(uf_writer *writer, const char *reason);
// Removes the file if it was never published. Accepts NULL.
void uf_writer_close(uf_writer *writer);
// Lets go without touching the file, in a child after fork.
void uf_writer_abandon(uf_writer *writer);

void uf_write_build(uf_writer *writer, const uf_build *build);
void uf_write_device(uf_writer *writer, const uf_device *device);
void uf_write_backend(uf_writer *writer, const uf_backend *backend);
void uf_write_buffer(uf_writer *writer, const uf_buffer *buffer);
void uf_write_model(uf_writer *writer, const uf_model *model);
// pipeline->code comes from uf_write_blob.
void uf_write_pipeline(uf_writer *writer, const uf_pipeline *pipeline);
void uf_write_remark(uf_writer *writer, const char *remark);

// Each of these is stored once: an equal one that was written lately yields the same blob.
uf_blob uf_write_blob(uf_writer *writer, const void *bytes, size_t size);
uf_blob uf_write_graph(uf_writer *writer, const uf_graph *graph);
uf_blob uf_write_commands(uf_writer *writer, const uf_command *commands, size_t count);

// Writes the fields that the event's kind has. `content` is the graph of a BEGIN or the commands
// of a SUBMIT, and otherwise zero. Stored bytes come from data.bytes; a long WRITE becomes several.
// BEGIN, SPLIT, SPLIT_END and END always belong to graph `graph`. Any other event with in_graph
// does if that graph has begun and not ended. What breaks a rule of the format is a failure.
void uf_write_event(uf_writer *writer, const uf_event *event, uf_blob content);

// For derived traces. `source` holds the blobs that the catalog and the step refer to.
// Declares everything in `catalog`, which may be an edited copy of the source's.
bool uf_write_catalog(uf_writer *writer, const uf_catalog *catalog, uf_trace *source,
                      uf_error *error);
// Events from BEGIN to END go to graph step->number, whatever they say themselves. `source` may be
// NULL if no blob is needed.
bool uf_write_step(uf_writer *writer, const uf_step *step, uf_trace *source, uf_error *error);
// Writes all steps of `source` to a new trace, under such a catalog.
bool uf_trace_copy(uf_trace *source, const uf_catalog *catalog, const char *path, uf_error *error);

#endif
