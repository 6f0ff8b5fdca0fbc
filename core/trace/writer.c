#include "core/trace/writer.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/trace/catalog.h"
#include "core/trace/frame.h"
#include "core/trace/index.h"
#include "core/trace/records.h"
#include "core/trace/remarks.h"

#include <stdio.h>
#include <string.h>

enum {
    INLINE_BYTES = 128,    // a write up to this size stays in its event
    PIECE_BYTES = 4 << 20, // a longer write is split
    LOG_BYTES = 32 << 10,  // a log frame is closed at this size, so that a step is quick to reach
    PENDING_BYTES = 1 << 20,
    RECENT_SETS = 4096,
    RECENT_WAYS = 4,
    KNOWN_LOADS = 4093,
    LIST_OVERHEAD = 512, // of a reader's entry for a graph or a list of commands
};

typedef struct recent_blob {
    uint64_t hash, at;
} recent_blob;

// What a graph or a list of commands adds to each step that refers to it.
typedef struct list_load {
    uint64_t at;
    size_t memory, commands;
} list_load;

struct uf_writer {
    uf_output *output;
    ZSTD_CCtx *packer;
    uf_error failure;
    bool finished;
    bool torn;           // the file may end inside a frame
    uint64_t written;    // bytes handed to the system
    uf_codec pending;    // frames that follow them
    uf_codec log;        // records that are in no frame yet
    uf_codec content;    // of the graph, commands or index being written
    uint64_t log_after;  // where the last log frame ended
    uint32_t log_events; // in `log`
    bool log_declares;
    uf_quota quota;
    uf_index index;
    recent_blob recent[RECENT_SETS][RECENT_WAYS]; // each set has its latest first
    list_load loads[KNOWN_LOADS];                 // by place in the file
    list_load largest;                            // stands in for one that was pushed out
};

static bool usable(const uf_writer *writer)
{
    return writer->failure.status == UF_OK && !writer->finished;
}

// Makes a codec's problem the writer's failure. Whether the writer is still usable.
static bool check_codec(uf_writer *writer, const uf_codec *codec)
{
    if (usable(writer) && !uf_codec_ok(codec))
        uf_error_set(&writer->failure, UF_BAD_INPUT, "cannot write the trace: %s", codec->problem);
    return usable(writer);
}

bool uf_writer_ok(const uf_writer *writer, uf_error *error)
{
    if (writer->failure.status != UF_OK)
        *error = writer->failure;
    return writer->failure.status == UF_OK;
}

static uint64_t position(const uf_writer *writer)
{
    return writer->written + writer->pending.size;
}

static void drain(uf_writer *writer)
{
    if (usable(writer))
        writer->torn = !uf_output_append(writer->output, writer->pending.out, writer->pending.size,
                                         &writer->failure);
    if (usable(writer))
        writer->written += writer->pending.size;
    writer->pending.size = 0;
}

static uint64_t add_frame(uf_writer *writer, uf_frame_kind kind, const void *content, size_t size)
{
    uint64_t at = position(writer);
    uf_frame_pack(&writer->pending, writer->packer, at, kind, content, size);
    if (check_codec(writer, &writer->pending) && writer->pending.size >= PENDING_BYTES)
        drain(writer);
    return at;
}

static void close_log(uf_writer *writer)
{
    if (!usable(writer) || writer->log.size == 0)
        return;
    uint64_t at = add_frame(writer, UF_FRAME_LOG, writer->log.out, writer->log.size);
    if (writer->log_declares)
        arrput(writer->index.declaring, at);
    writer->log_after = position(writer);
    writer->log.size = writer->log_events = 0;
    writer->log_declares = false;
}

static void end_record(uf_writer *writer, size_t mark)
{
    uf_record_end(&writer->log, mark);
    if (check_codec(writer, &writer->log) && writer->log.size >= LOG_BYTES)
        close_log(writer);
}

static void end_declaration(uf_writer *writer, size_t mark, uf_record_type type)
{
    uf_quota_add(&writer->quota, &writer->log, type, writer->log.size - mark);
    uf_codec_limit_memory(&writer->log, 0);
    writer->log.memory = 0;
    writer->log_declares = true;
    end_record(writer, mark);
}

uf_writer *uf_writer_open(const char *path, const uf_header *header, uf_error *error)
{
    uf_writer *writer = uf_alloc(1, sizeof *writer);
    writer->pending.writing = writer->log.writing = writer->content.writing = true;
    writer->packer = ZSTD_createCCtx();
    if (writer->packer)
        writer->output = uf_output_open(path, &writer->failure);
    else
        uf_error_set(&writer->failure, UF_CANNOT_RUN, "out of memory");
    uf_code_bytes(&writer->pending, UF_SIGNATURE, UF_SIGNATURE_SIZE);

    uf_header copy = *header;
    copy.writer = copy.writer ? copy.writer : "unfuse " UF_VERSION;
    size_t mark = uf_record_begin(&writer->log, UF_RECORD_HEADER);
    uf_code_header(&writer->log, &copy, &(uint32_t){0});
    end_declaration(writer, mark, UF_RECORD_HEADER);
    if (uf_writer_flush(writer, error))
        return writer;
    uf_writer_close(writer);
    return NULL;
}

bool uf_writer_flush(uf_writer *writer, uf_error *error)
{
    close_log(writer);
    drain(writer);
    return uf_writer_ok(writer, error);
}

bool uf_writer_publish(uf_writer *writer, const char *path, uf_error *error)
{
    if (uf_writer_flush(writer, error))
        uf_output_publish(writer->output, path, &writer->failure);
    return uf_writer_ok(writer, error);
}

static uf_codec *begin_content(uf_writer *writer)
{
    writer->content.size = writer->content.memory = 0;
    return &writer->content;
}

static void save_page(uf_writer *writer)
{
    uf_index *index = &writer->index;
    size_t count = UF_MIN(arrlenu(index->extents), (size_t)UF_PAGE_STEPS);
    uf_codec *codec = begin_content(writer);
    size_t mark = uf_record_begin(codec, UF_RECORD_PAGE);
    uf_code_page(codec, index->extents, count);
    uf_record_end(codec, mark);
    uint64_t at = add_frame(writer, UF_FRAME_PAGE, codec->out, codec->size);
    arrput(index->pages, at);
    arrdeln(index->extents, 0, count);
}

static void save_index(uf_writer *writer)
{
    uf_index_close(&writer->index, &writer->content);
    while (arrlen(writer->index.extents))
        save_page(writer);
    uf_codec *codec = begin_content(writer);
    size_t mark = uf_record_begin(codec, UF_RECORD_INDEX);
    uf_code_index(codec, &writer->index);
    uf_record_end(codec, mark);
    if (!check_codec(writer, codec))
        return;
    uf_frame end = {.kind = UF_FRAME_END};
    end.hash = add_frame(writer, UF_FRAME_INDEX, codec->out, codec->size);
    end.at = position(writer);
    uint8_t label[UF_LABEL_SIZE];
    uf_label_encode(&end, label);
    uf_code_bytes(&writer->pending, label, sizeof label);
}

bool uf_writer_finish(uf_writer *writer, uf_error *error)
{
    close_log(writer);
    if (usable(writer))
        save_index(writer);
    bool ok = uf_writer_publish(writer, NULL, error);
    writer->finished = true;
    return ok;
}

static void reset(uf_codec *codec)
{
    codec->size = 0;
    codec->problem[0] = '\0';
}

void uf_writer_give_up(uf_writer *writer, const char *reason)
{
    if (writer->finished || writer->torn ||
        writer->quota.bytes > UF_MAX_DECLARED_BYTES - 2 * UF_MAX_NAME)
        return;
    char remark[UF_MAX_NAME];
    snprintf(remark, sizeof remark, UF_REMARK_STOPPED "%s", reason);
    reset(&writer->pending);
    reset(&writer->log);
    writer->failure = (uf_error){0};
    uf_write_remark(writer, remark);
    uf_writer_flush(writer, &(uf_error){0});
    writer->finished = true;
}

static void release(uf_writer *writer, bool keep_file)
{
    if (!writer)
        return;
    uf_output_close(writer->output, keep_file);
    ZSTD_freeCCtx(writer->packer);
    free(writer->pending.out);
    free(writer->log.out);
    free(writer->content.out);
    uf_index_free(&writer->index);
    free(writer);
}

void uf_writer_close(uf_writer *writer)
{
    release(writer, false);
}

void uf_writer_abandon(uf_writer *writer)
{
    release(writer, true);
}

#define DEFINE_WRITE(name, record)                                                                 \
    void uf_write_##name(uf_writer *writer, const uf_##name *name)                                 \
    {                                                                                              \
        if (!usable(writer))                                                                       \
            return;                                                                                \
        uf_##name copy = *name;                                                                    \
        size_t mark = uf_record_begin(&writer->log, record);                                       \
        uf_code_##name(&writer->log, &copy);                                                       \
        end_declaration(writer, mark, record);                                                     \
    }
DEFINE_WRITE(build, UF_RECORD_BUILD)
DEFINE_WRITE(device, UF_RECORD_DEVICE)
DEFINE_WRITE(backend, UF_RECORD_BACKEND)
DEFINE_WRITE(buffer, UF_RECORD_BUFFER)
DEFINE_WRITE(model, UF_RECORD_MODEL)
DEFINE_WRITE(pipeline, UF_RECORD_PIPELINE)

void uf_write_remark(uf_writer *writer, const char *remark)
{
    // One remark too many is no reason to stop recording.
    if (!usable(writer) || writer->quota.counts[UF_RECORD_REMARK] == UF_MAX_REMARKS)
        return;
    size_t mark = uf_record_begin(&writer->log, UF_RECORD_REMARK);
    uf_code_text(&writer->log, remark, UF_MAX_TEXT);
    end_declaration(writer, mark, UF_RECORD_REMARK);
}

static uf_blob add_once(uf_writer *writer, uf_frame_kind kind, const void *content, size_t size)
{
    if (!usable(writer) || size == 0)
        return (uf_blob){0};
    recent_blob blob = {.hash = uf_hash_more(kind, content, size)};
    recent_blob *set = writer->recent[blob.hash % RECENT_SETS];
    size_t way = 0;
    while (way + 1 < RECENT_WAYS && set[way].hash != blob.hash)
        way++;
    bool found = set[way].at && set[way].hash == blob.hash;
    blob.at = found ? set[way].at : add_frame(writer, kind, content, size);
    memmove(set + 1, set, way * sizeof *set);
    set[0] = blob;
    return (uf_blob){blob.at, size};
}

uf_blob uf_write_blob(uf_writer *writer, const void *bytes, size_t size)
{
    return add_once(writer, UF_FRAME_DATA, bytes, size);
}

// Adds the content, for which a reader also takes `memory` bytes of arrays.
static uf_blob add_list(uf_writer *writer, uf_frame_kind kind, size_t memory, size_t commands)
{
    check_codec(writer, &writer->content);
    uf_blob blob = add_once(writer, kind, writer->content.out, writer->content.size);
    list_load load = {blob.at, LIST_OVERHEAD + writer->content.memory + memory, commands};
    writer->loads[blob.at % KNOWN_LOADS] = load;
    writer->largest.memory = UF_MAX(writer->largest.memory, load.memory);
    writer->largest.commands = UF_MAX(writer->largest.commands, load.commands);
    return blob;
}

static list_load load_of(const uf_writer *writer, uf_blob list)
{
    list_load known = writer->loads[list.at % KNOWN_LOADS];
    return !list.at ? (list_load){0} : known.at == list.at ? known : writer->largest;
}

uf_blob uf_write_graph(uf_writer *writer, const uf_graph *graph)
{
    uf_encode_graph(begin_content(writer), graph);
    return add_list(writer, UF_FRAME_GRAPH, (size_t)graph->tensor_count * sizeof(uf_tensor), 0);
}

uf_blob uf_write_commands(uf_writer *writer, const uf_command *commands, size_t count)
{
    uf_encode_commands(begin_content(writer), commands, count);
    return add_list(writer, UF_FRAME_COMMANDS, count * sizeof *commands, count);
}

static void add_event(uf_writer *writer, uf_event event, uf_blob content)
{
    if (!usable(writer))
        return;
    bool structural = event.kind >= UF_EVENT_BEGIN && event.kind <= UF_EVENT_END;
    event.in_graph =
        structural || (event.in_graph && uf_index_is_open(&writer->index, event.graph));
    size_t mark = uf_record_begin(&writer->log, UF_RECORD_EVENT + event.kind);
    uf_code_event_place(&writer->log, &event);
    uf_code_event(&writer->log, &event, &content);
    list_load load = load_of(writer, content);
    load.memory += writer->log.memory;
    writer->log.memory = 0;
    uf_extent *extent =
        uf_index_add(&writer->index, &event, writer->log_after, writer->log_events++, &writer->log);
    if (extent)
        uf_index_charge(&writer->index, extent, load.memory, load.commands, &writer->log);
    writer->log_declares |= event.kind == UF_EVENT_USAGE;
    end_record(writer, mark);
    while (uf_index_page_ready(&writer->index))
        save_page(writer);
}

static void add_stored_write(uf_writer *writer, const uf_event *write)
{
    // Whole blocks of the tensor's type, so that each piece can be read on its own.
    uint64_t longest = PIECE_BYTES - PIECE_BYTES % UF_MAX(write->type.size & UINT16_MAX, 1);
    uint64_t done = 0;
    do {
        uf_event piece = *write;
        piece.range.offset += done;
        piece.range.size = UF_MIN(write->range.size - done, longest);
        piece.data.bytes = (const uint8_t *)write->data.bytes + done;
        piece.data.blob = piece.range.size > INLINE_BYTES
                              ? uf_write_blob(writer, piece.data.bytes, piece.range.size)
                              : (uf_blob){0};
        add_event(writer, piece, (uf_blob){0});
        done += piece.range.size;
    } while (done < write->range.size && usable(writer));
}

void uf_write_event(uf_writer *writer, const uf_event *event, uf_blob content)
{
    bool stored = event->kind == UF_EVENT_WRITE && event->data.kind == UF_BYTES_STORED;
    if (stored && event->data.bytes) {
        add_stored_write(writer, event);
        return;
    }
    uf_codec_require(&writer->log, !stored || event->data.blob.at || !event->range.size,
                     "a stored write has no bytes");
    if (check_codec(writer, &writer->log))
        add_event(writer, *event, content);
}
