// Bytes that go into buffers, between them and back to the program.
#include "capture/recorder/internal.h"
#include "core/base/hash.h"
#include "core/trace/top.h"

typedef struct pending_read {
    uint64_t serial;
    uint32_t backend;
    const rec_thread *thread;
    const uint8_t *bytes;
    uint64_t size;
    uint64_t row_length;       // of F32 rows, or 0
    uint64_t sinks[REC_SINKS]; // the serials of those that have the read, each at its remainder
} pending_read;

static pending_read *pending;
static uint64_t reads_made;

static void forget_seen(rec_contents *contents, uf_range range)
{
    for (size_t i = hmlenu(contents->seen); i-- > 0;) {
        rec_seen seen = contents->seen[i];
        if (uf_ranges_meet(range, (uf_range){range.buffer, seen.key, seen.size}))
            (void)hmdel(contents->seen, seen.key);
    }
}

bool rec_has_changed(rec_contents *contents, uf_range range, const void *bytes)
{
    rec_seen now = {range.offset, range.size, uf_hash(bytes, range.size)};
    rec_seen *before = hmgetp_null(contents->seen, range.offset);
    if (before && before->size == now.size && before->hash == now.hash)
        return false;
    if (!before || before->size != now.size)
        forget_seen(contents, range);
    hmputs(contents->seen, now);
    return true;
}

static void put(rec_sink *sink, uf_event *event)
{
    rec_emit_to(sink, event, (uf_blob){0});
    rec_contents *contents = rec_contents_of(sink, event->range.buffer);
    if (contents)
        rec_spans_add(&contents->covered, event->range.offset, event->range.size);
}

static bool is_uniform(const uint8_t *bytes, uint64_t size)
{
    return size > 64 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

// That a cache in host memory is still empty gives nothing away, and the checks need to know.
static bool is_empty_state(const uf_event *event, const void *bytes)
{
    const rec_buffer *buffer = event->direct ? rec_buffer_find(event->range.buffer) : NULL;
    return buffer && buffer->info.usage == UF_USAGE_ANY && is_uniform(bytes, event->range.size) &&
           *(const uint8_t *)bytes == 0;
}

static void put_bytes(rec_sink *sink, uf_event *event, const void *bytes, bool are_weights)
{
    if (are_weights && rec_write_known_weights(sink, event))
        return;
    event->kind = UF_EVENT_WRITE;
    if (!bytes || (rec_options.data == UF_DATA_NONE && !is_empty_state(event, bytes)))
        event->data = (uf_data){.kind = UF_BYTES_ABSENT};
    else if (is_uniform(bytes, event->range.size))
        event->data = (uf_data){.kind = UF_BYTES_FILL, .fill = *(const uint8_t *)bytes};
    else
        event->data = (uf_data){.kind = UF_BYTES_STORED, .bytes = bytes};
    put(sink, event);
}

void rec_write_to(rec_sink *sink, uf_event *event, uint64_t offset, const void *bytes)
{
    put_bytes(sink, event, bytes, rec_find_weights(event, offset, bytes));
}

void rec_write(uf_event *event, uint64_t offset, const void *bytes)
{
    rec_buffer *buffer = rec_buffer_find(event->range.buffer);
    if (!buffer || event->range.size == 0)
        return;
    rec_forget_weights(buffer, event->range);
    bool are_weights = rec_find_weights(event, offset, bytes);
    bool watched = buffer->memory && buffer->info.usage == UF_USAGE_ANY && bytes;
    REC_EACH_SINK(sink) {
        put_bytes(sink, event, bytes, are_weights);
        rec_contents *contents = rec_contents_of(sink, event->range.buffer);
        if (watched && offset == 0)
            rec_has_changed(contents, event->range, bytes);
        else
            forget_seen(contents, event->range);
    }
}

void rec_change(uf_event *event)
{
    rec_buffer *buffer = rec_buffer_find(event->range.buffer);
    if (!buffer || event->range.size == 0 || (event->kind == UF_EVENT_COPY && !event->other.buffer))
        return;
    rec_forget_weights(buffer, event->range);
    // A program may clear host memory and then store to it, so a first use still looks there.
    bool provisional = buffer->memory && event->kind == UF_EVENT_WRITE;
    REC_EACH_SINK(sink) {
        if (provisional)
            rec_emit_to(sink, event, (uf_blob){0});
        else
            put(sink, event);
        forget_seen(rec_contents_of(sink, event->range.buffer), event->range);
    }
}

void rec_emit_pending_copies(void)
{
    uf_event *events = rec_self.pending_copies;
    rec_self.pending_copies = NULL;
    for (size_t i = 0; i < arrlenu(events); i++)
        rec_change(&events[i]);
}

void rec_drop_reads(const void *memory, uint64_t size, uint32_t backend)
{
    uf_range gone = {0, (uintptr_t)memory, size};
    for (size_t i = arrlenu(pending); i-- > 0;)
        if ((backend && pending[i].backend == backend) ||
            uf_ranges_meet(gone, (uf_range){0, (uintptr_t)pending[i].bytes, pending[i].size}))
            arrdel(pending, i);
}

uint64_t rec_next_read(void)
{
    return reads_made + 1;
}

void rec_read(uf_event *event, const void *bytes)
{
    if (!rec_buffer_find(event->range.buffer) || event->range.size == 0)
        return;
    event->kind = UF_EVENT_READ;
    event->serial = ++reads_made;
    pending_read read = {
        event->serial,     event->backend,
        &rec_self,         bytes,
        event->range.size, .row_length = event->type.id == UF_TYPE_F32 ? event->row_length : 0};
    REC_EACH_SINK(sink) {
        // Another thread may have started the trace after these bytes were computed.
        const rec_contents *contents = rec_contents_of(sink, event->range.buffer);
        if (sink->late &&
            !rec_spans_hold(&contents->covered, event->range.offset, event->range.size))
            continue;
        rec_emit_to(sink, event, (uf_blob){0});
        read.sinks[sink->serial % REC_SINKS] = sink->serial;
    }
    // What an earlier read put in the same place will never be seen.
    rec_drop_reads(bytes, event->range.size, 0);
    if (bytes && rec_options.data != UF_DATA_NONE && rec_sinks[0] && rec_takes_events(rec_sinks[0]))
        arrput(pending, read);
}

static void emit_result(const pending_read *read)
{
    uint32_t samples[UF_MAX_SAMPLES];
    uf_top_entry top[UF_MAX_TOP];
    uint64_t words = read->size / 4;
    uf_event event = {.kind = UF_EVENT_RESULT,
                      .backend = read->backend,
                      .serial = read->serial,
                      .hash = uf_hash(read->bytes, read->size),
                      .samples = samples,
                      .sample_count = (uint32_t)UF_MIN(words, UF_MAX_SAMPLES),
                      .top = top};
    event.top_count = uf_find_top(read->bytes, read->size, read->row_length, top);
    for (uint32_t i = 0; i < event.sample_count; i++)
        memcpy(&samples[i], read->bytes + 4 * uf_sample_index(words, event.sample_count, i), 4);
    for (int i = 0; i < REC_SINKS && rec_sinks[i]; i++)
        if (read->sinks[rec_sinks[i]->serial % REC_SINKS] == rec_sinks[i]->serial)
            rec_emit_to(rec_sinks[i], &event, (uf_blob){0});
}

void rec_complete_reads(uint32_t backend, uint64_t before)
{
    size_t kept = 0, count = arrlenu(pending);
    for (size_t i = 0; i < count; i++) {
        const pending_read *read = &pending[i];
        if (read->backend == backend && (backend || read->thread == &rec_self) &&
            read->serial < before)
            emit_result(read);
        else
            pending[kept++] = *read;
    }
    if (kept < count) {
        stbds_header(pending)->length = kept;
        rec_flush();
    }
}

void rec_sync_partly(uint32_t backend, uint64_t next_read)
{
    if (rec_backend_find(backend))
        rec_emit(&(uf_event){.kind = UF_EVENT_SYNC, .backend = backend, .async = true});
    rec_complete_reads(backend, next_read);
}

void rec_sync(uint32_t backend)
{
    if (rec_backend_find(backend))
        rec_emit(&(uf_event){.kind = UF_EVENT_SYNC, .backend = backend});
    rec_complete_reads(backend, UINT64_MAX);
}
