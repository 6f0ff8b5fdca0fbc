// What the parts of the recorder share. All of it is guarded by REC_LOCKED.
#ifndef UF_CAPTURE_RECORDER_INTERNAL_H
#define UF_CAPTURE_RECORDER_INTERNAL_H

#include "capture/inject/session.h"
#include "capture/recorder/recorder.h"
#include "capture/recorder/spans.h"
#include "capture/recorder/table.h"
#include "core/trace/writer.h"

// state.c

typedef struct rec_settings {
    const char *output, *folder;
    uint64_t first, final, last;
    uf_data_mode data;
    bool no_shaders;
} rec_settings;

extern rec_settings rec_options;
// Ends the recording in good order.
void rec_finish(void);

// objects.c

typedef enum rec_kind { REC_DEVICE, REC_BACKEND, REC_BUFFER, REC_PIPELINE, REC_MODEL } rec_kind;
enum { REC_KINDS = REC_MODEL + 1, REC_SINKS = UF_OPEN_TRACES };

// A write whose bytes are in a model, and which nothing has overwritten.
typedef struct rec_weights {
    uint64_t offset, size;
    uf_data data; // `bytes` points into our own mapping of the model
} rec_weights;

typedef struct rec_buffer {
    uf_buffer info;
    const uint8_t *memory;
    bool adopted;
    void (*on_free)(void);
    rec_spans computed; // of a host buffer: what any graph writes
    rec_weights *weights;
} rec_buffer;

// The bytes that a trace last gave to a host leaf.
typedef struct rec_seen {
    uint64_t key, size, hash; // the key is the offset
} rec_seen;

// What one trace knows of a buffer.
typedef struct rec_contents {
    rec_spans covered; // what a replay of the trace has written by now
    rec_seen *seen;
} rec_contents;

typedef struct rec_declaration {
    uint64_t sink;         // its serial
    rec_contents contents; // for buffers
} rec_declaration;

typedef struct rec_object {
    rec_entry entry;
    rec_kind kind;
    uint32_t id;
    rec_declaration declarations[REC_SINKS]; // each at the remainder of its sink's serial
    union {
        uf_device device;
        uf_backend backend;
        rec_buffer buffer;
        struct {
            uf_pipeline pipeline;
            const void *code;
            size_t code_size;
        };
        uf_model model;
    };
    void **owned;
} rec_object;

rec_object *rec_object_new(rec_kind kind);
// NULL if it is gone.
rec_object *rec_object_find(rec_kind kind, uint32_t id);
rec_buffer *rec_buffer_find(uint32_t id);
void rec_declaration_clear(rec_declaration *declaration);
// NULL until an engine has been reached.
const uf_build *rec_build(void);

// sinks.c

enum { REC_RECENT_COMMANDS = 4096 };

// One trace being written.
typedef struct rec_sink {
    uint64_t serial; // tells it from the sinks that had its place before
    uf_writer *writer;
    bool late, published;
    uint64_t graph_count;
    int open_graphs;
    struct {
        uint64_t hash;
        uf_blob blob;
    } commands[REC_RECENT_COMMANDS];
} rec_sink;

// The older first. With --last, the second gathers graphs until it can replace the first.
extern rec_sink *rec_sinks[REC_SINKS];

// Runs the statement after it for each sink that takes the events of this thread.
#define REC_EACH_SINK(sink)                                                                        \
    for (rec_sink *const *sink##_at = rec_sinks, *sink;                                            \
         sink##_at < rec_sinks + REC_SINKS && (sink = *sink##_at); sink##_at++)                    \
        if (rec_takes_events(sink))

bool rec_takes_events(const rec_sink *sink);
// Opens the trace of a recording that starts with the program.
void rec_start_early(void);
// Opens, replaces and ends sinks, as graph `number` is about to begin on this thread.
void rec_rotate_sinks(uint64_t number);
// Counts the thread's graph in the sinks that take it.
void rec_count_graph(void);
void rec_flush(void);
typedef enum rec_closing { REC_COMPLETE, REC_BROKEN, REC_FORKED } rec_closing;
void rec_close_sinks(rec_closing closing);

// Declares an object if it is new to the sink. False if it is gone.
bool rec_declare(rec_sink *sink, rec_kind kind, uint32_t id);
bool rec_is_declared(rec_sink *sink, rec_kind kind, uint32_t id);
// Declares the buffer. NULL if it is gone.
rec_contents *rec_contents_of(rec_sink *sink, uint32_t buffer);
// Declares what the event names, and drops the event if its buffer is gone.
void rec_emit_to(rec_sink *sink, uf_event *event, uf_blob content);

// transfers.c

// Records, in one sink, bytes that it has missed or that were stored without a call.
void rec_write_to(rec_sink *sink, uf_event *event, uint64_t offset, const void *bytes);
// Whether these bytes of a host leaf differ from the last that the sink gave it. Remembers them.
bool rec_has_changed(rec_contents *contents, uf_range range, const void *bytes);
// Forgets the reads that were to arrive in this memory, or of this backend.
void rec_drop_reads(const void *memory, uint64_t size, uint32_t backend);

// models.c

// Notes the GGUF files that the program has open.
void rec_look_for_models(void);
// Whether a write's bytes are those of a model's tensor. Remembers them if so.
bool rec_find_weights(const uf_event *event, uint64_t offset, const void *bytes);
void rec_forget_weights(rec_buffer *buffer, uf_range range);
// Writes the event's range to the sink from remembered weights, if they make up all of it.
bool rec_write_known_weights(rec_sink *sink, const uf_event *event);

#endif
