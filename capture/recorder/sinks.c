// The traces being written: when each starts and ends, and what it has been told.
#include "capture/recorder/internal.h"
#include "core/base/text.h"
#include "core/os/file.h"
#include "core/os/self.h"
#include "core/os/stream.h"

rec_sink *rec_sinks[REC_SINKS];

static uint64_t sinks_opened;
static bool has_begun;  // so a sink that opens now has missed something
static int name_number; // 0 until this process has claimed a name
static _Thread_local bool past_window;
static const char **remarks; // for sinks that open later too
static uf_arena remark_texts;

static uf_header make_header(uf_arena *arena)
{
    uf_header header = {.writer = "unfuse " UF_VERSION,
                        .data = rec_options.data,
                        .shaders = !rec_options.no_shaders,
                        .argv = uf_self_arguments(arena),
                        .parent = ""};
    while (header.argv[header.argc])
        header.argc++;
    if (header.data == UF_DATA_NONE && header.argc > 0) {
        const char *program = uf_base_name(header.argv[0]);
        header.argv = uf_arena_copy(arena, &program, sizeof program);
        header.argc = 1;
    }
    const char *const *environment = uf_self_environment();
    size_t count = 0;
    while (environment[count])
        count++;
    const char **switches = UF_NEW(arena, const char *, count);
    for (size_t i = 0; i < count; i++)
        if (uf_starts_with(environment[i], "GGML_") && strcmp(environment[i], UF_MARKERS) != 0)
            switches[header.switch_count++] = environment[i];
    header.switches = switches;
    return header;
}

static void open_sink(int place)
{
    uf_arena arena = {0};
    uf_error error;
    uf_header header = make_header(&arena);
    rec_sink *sink = rec_sinks[place] = uf_alloc(1, sizeof *sink);
    sink->serial = ++sinks_opened;
    sink->late = has_begun;
    rec_set_status(uf_arena_printf(&arena, UF_STATUS_WRITER "%d", uf_self_id()));
    sink->writer = uf_writer_open(rec_options.output, &header, &error);
    uf_arena_free(&arena);
    if (!sink->writer)
        rec_stop(error.message);
    uf_write_build(sink->writer, rec_build());
    for (size_t i = 0; i < arrlenu(remarks); i++)
        uf_write_remark(sink->writer, remarks[i]);
    has_begun = true;
}

static void close_sink(int place, rec_closing closing)
{
    rec_sink *sink = rec_sinks[place];
    if (!sink)
        return;
    uf_error error;
    if (closing == REC_COMPLETE && sink->published && !uf_writer_finish(sink->writer, &error))
        rec_stop(error.message);
    rec_sinks[place] = NULL;
    if (closing == REC_FORKED)
        uf_writer_abandon(sink->writer);
    else
        uf_writer_close(sink->writer);
    free(sink);
}

void rec_close_sinks(rec_closing closing)
{
    for (int place = REC_SINKS; place-- > 0;)
        close_sink(place, closing);
    if (closing == REC_FORKED) {
        name_number = 0;
        rec_self.in_graph = false;
    }
}

// The user has named only the output itself, so no other file is ever replaced.
static bool is_free(uf_arena *arena, int number)
{
    const char *path = uf_trace_name(arena, rec_options.output, number);
    return number == 1 || (!uf_is_file(path) && !uf_is_special(path) && uf_reserve_path(path));
}

// Once the launcher has gone, and its folder with it, the process id keeps names apart.
static int claim_name(uf_arena *arena)
{
    for (int number = 1;; number++) {
        uf_claim claim = rec_set_status(uf_arena_printf(arena, UF_STATUS_CLAIM, number));
        if (claim == UF_UNCLAIMABLE)
            number = UF_MAX(number, UF_MAX(uf_self_id(), 2));
        if (claim != UF_TAKEN && is_free(arena, number))
            return number;
    }
}

static void publish(rec_sink *sink)
{
    uf_arena arena = {0};
    uf_error error;
    name_number = name_number ? name_number : claim_name(&arena);
    const char *path =
        name_number > 1 ? uf_trace_name(&arena, rec_options.output, name_number) : NULL;
    sink->published = uf_writer_publish(sink->writer, path, &error);
    if (sink->published)
        rec_set_status(uf_arena_printf(&arena, UF_STATUS_TRACE, name_number));
    uf_arena_free(&arena);
    if (!sink->published)
        rec_stop(error.message);
}

void rec_start_early(void)
{
    if (!has_begun && rec_options.first == 0)
        open_sink(0);
}

static void rotate(void)
{
    if (rec_sinks[1] && rec_sinks[1]->graph_count >= rec_options.last) {
        publish(rec_sinks[1]);
        close_sink(0, REC_BROKEN);
        rec_sinks[0] = rec_sinks[1];
        rec_sinks[1] = NULL;
    }
    if (!rec_sinks[1] && rec_sinks[0]->graph_count >= rec_options.last)
        open_sink(1);
}

void rec_rotate_sinks(uint64_t number)
{
    rec_start_early();
    has_begun = true;
    past_window = number > rec_options.final;
    if (past_window) {
        if (!rec_sinks[0] || rec_sinks[0]->open_graphs == 0)
            rec_finish();
    } else if (number >= rec_options.first) {
        if (!rec_sinks[0])
            open_sink(0);
        if (rec_options.last)
            rotate();
    }
}

void rec_count_graph(void)
{
    static bool reported;
    if (!reported)
        rec_set_status(UF_STATUS_GRAPH);
    reported = true;
    rec_self.sinks_opened = sinks_opened;
    REC_EACH_SINK(sink) {
        sink->graph_count++;
        sink->open_graphs++;
    }
}

// A sink that opened while the thread was in a graph has not seen that graph begin.
bool rec_takes_events(const rec_sink *sink)
{
    return !past_window && (!rec_self.in_graph || sink->serial <= rec_self.sinks_opened);
}

void rec_flush(void)
{
    uf_error error;
    REC_EACH_SINK(sink) {
        if (sink->published && !uf_writer_flush(sink->writer, &error))
            rec_stop(error.message);
        if (!sink->published && sink == rec_sinks[0] && sink->graph_count > 0)
            publish(sink);
    }
}

void rec_note(const char *remark)
{
    for (size_t i = 0; i < arrlenu(remarks); i++)
        if (strcmp(remarks[i], remark) == 0)
            return;
    const char *kept = uf_arena_text(&remark_texts, remark);
    arrput(remarks, kept);
    for (int i = 0; i < REC_SINKS && rec_sinks[i]; i++)
        uf_write_remark(rec_sinks[i]->writer, remark);
}

static void declare_buffer(rec_sink *sink, const uf_buffer *buffer)
{
    rec_declare(sink, REC_DEVICE, buffer->device);
    uf_write_buffer(sink->writer, buffer);
    uf_event event = {.kind = UF_EVENT_ALLOC, .range.buffer = buffer->id, .usage = buffer->usage};
    rec_emit_to(sink, &event, (uf_blob){0});
    event.kind = UF_EVENT_USAGE;
    if (buffer->usage != UF_USAGE_ANY)
        rec_emit_to(sink, &event, (uf_blob){0});
}

static void declare_pipeline(rec_sink *sink, const rec_object *object)
{
    uf_pipeline pipeline = object->pipeline;
    rec_declare(sink, REC_DEVICE, pipeline.device);
    if (object->code_size)
        pipeline.code = uf_write_blob(sink->writer, object->code, object->code_size);
    uf_write_pipeline(sink->writer, &pipeline);
}

bool rec_is_declared(rec_sink *sink, rec_kind kind, uint32_t id)
{
    const rec_object *object = rec_object_find(kind, id);
    return object && object->declarations[sink->serial % REC_SINKS].sink == sink->serial;
}

static void write_object(rec_sink *sink, const rec_object *object)
{
    switch (object->kind) {
    case REC_DEVICE:
        uf_write_device(sink->writer, &object->device);
        break;
    case REC_BACKEND:
        uf_write_backend(sink->writer, &object->backend);
        break;
    case REC_BUFFER:
        declare_buffer(sink, &object->buffer.info);
        break;
    case REC_PIPELINE:
        declare_pipeline(sink, object);
        break;
    case REC_MODEL:
        uf_write_model(sink->writer, &object->model);
        break;
    }
}

// NULL if the object is gone. What a closed sink left in this one's place is dropped only now.
static rec_declaration *declare(rec_sink *sink, rec_kind kind, uint32_t id)
{
    rec_object *object = rec_object_find(kind, id);
    rec_declaration *found = object ? &object->declarations[sink->serial % REC_SINKS] : NULL;
    if (found && found->sink != sink->serial) {
        rec_declaration_clear(found);
        found->sink = sink->serial;
        write_object(sink, object);
    }
    return found;
}

bool rec_declare(rec_sink *sink, rec_kind kind, uint32_t id)
{
    return declare(sink, kind, id) != NULL;
}

void rec_backend_declare(uint32_t id)
{
    REC_EACH_SINK(sink)
        rec_declare(sink, REC_BACKEND, id);
    rec_flush();
}

rec_contents *rec_contents_of(rec_sink *sink, uint32_t buffer)
{
    rec_declaration *declaration = declare(sink, REC_BUFFER, buffer);
    return declaration ? &declaration->contents : NULL;
}

void rec_emit_to(rec_sink *sink, uf_event *event, uf_blob content)
{
    if (event->range.buffer && !rec_declare(sink, REC_BUFFER, event->range.buffer))
        return;
    if (event->other.buffer && !rec_declare(sink, REC_BUFFER, event->other.buffer))
        return;
    if (!rec_declare(sink, REC_BACKEND, event->backend))
        event->backend = 0;
    if (event->data.kind == UF_BYTES_MODEL)
        rec_declare(sink, REC_MODEL, event->data.model);
    event->in_graph = rec_self.in_graph && rec_takes_events(sink);
    event->graph = rec_self.graph;
    event->name = event->name ? event->name : "";
    event->type = event->type.name ? event->type : uf_type_of(UF_TYPE_I8);
    uf_write_event(sink->writer, event, content);
}

void rec_emit(uf_event *event)
{
    REC_EACH_SINK(sink)
        rec_emit_to(sink, event, (uf_blob){0});
}

// A command buffer may be submitted after something that it names has been destroyed.
static uf_blob write_commands(rec_sink *sink, const rec_commands *commands)
{
    uf_arena arena = {0};
    uf_command *list = commands->list(commands->context, &arena);
    for (uf_command *command = list; command < list + commands->count; command++) {
        if (command->kind == UF_COMMAND_DISPATCH &&
            !rec_declare(sink, REC_PIPELINE, command->pipeline))
            *command = (uf_command){.kind = UF_COMMAND_OTHER};
        bool may_lack = command->kind == UF_COMMAND_DISPATCH ||
                        (command->kind == UF_COMMAND_COPY && commands->copies_pageable);
        for (uint32_t i = 0; i < command->range_count; i++) {
            uint32_t buffer = command->ranges[i].buffer;
            if (!rec_declare(sink, REC_BUFFER, buffer) && (buffer || !may_lack))
                *command = (uf_command){.kind = UF_COMMAND_OTHER};
        }
    }
    uf_blob blob = uf_write_commands(sink->writer, list, commands->count);
    uf_arena_free(&arena);
    return blob;
}

void rec_submit(uf_event *event, const rec_commands *commands)
{
    rec_emit_pending_copies();
    size_t slot = commands->hash % REC_RECENT_COMMANDS;
    REC_EACH_SINK(sink) {
        if (!sink->commands[slot].blob.at || sink->commands[slot].hash != commands->hash) {
            sink->commands[slot].blob = write_commands(sink, commands);
            sink->commands[slot].hash = commands->hash;
        }
        rec_emit_to(sink, event, sink->commands[slot].blob);
    }
}
