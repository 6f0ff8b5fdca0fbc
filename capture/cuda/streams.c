// Streams, events, waits and stream capture. A stream is a queue of the trace. Events do not appear
// there: each is resolved into the submission that it follows.
#include "capture/cuda/observer.h"
#include "core/base/hash.h"

enum { LEGACY = 1, PER_THREAD = 2 }; // handles
enum { NON_BLOCKING = 1 };

typedef struct timeline {
    uf_submit_id latest;
    uf_submit_id *after; // what the next submission waits for
} timeline;

typedef struct stream {
    cuda_stream_key key;
    int device;
    bool non_blocking; // it does not take turns with the legacy stream
    uint32_t backend;  // the last that used it
    timeline live;
    uf_submit_id *branches; // the latest of the queues on which its graphs run their branches
    cuda_capture *capture;  // that it takes part in
    uint32_t branch;
    timeline captured;
} stream;

typedef struct mark {
    const void *key;
    uint64_t capture; // its serial, or 0 for work that really ran
    uint32_t backend;
    uf_submit_id id;
} mark;

static struct {
    cuda_stream_key key;
    stream *value;
} * streams;
static mark *marks;
static struct {
    uint32_t key;
    uint64_t value;
} * waited; // for each queue

// What the thread has issued and not yet submitted, all to one stream.
static _Thread_local struct {
    cuda_stream_key stream;
    cuda_list list;
} pending;

cuda_stream_key cuda_stream_of(const cuda_call *call, uint64_t handle)
{
    handle = handle ? handle : call->per_thread ? PER_THREAD : LEGACY;
    return (cuda_stream_key){handle, handle == PER_THREAD ? (uintptr_t)&pending : 0,
                             handle <= PER_THREAD ? (uint64_t)cuda_ordinal : 0};
}

bool cuda_in_backend(const cuda_call *call)
{
    const uf_backend *backend = rec_backend_find(rec_self.backend);
    return backend && backend->observed && strcmp(backend->registry, call->api->registry) == 0;
}

static stream *stream_for(cuda_stream_key key)
{
    stream *found = hmget(streams, key);
    if (!found) {
        found = uf_alloc(1, sizeof *found);
        *found = (stream){.key = key, .device = cuda_ordinal};
        hmput(streams, key, found);
    }
    return found;
}

static timeline *timeline_of(stream *on)
{
    return on->capture ? &on->captured : &on->live;
}

static void wait_before(timeline *line, uf_submit_id id)
{
    if (!id.serial || id.queue == line->latest.queue)
        return;
    for (uf_submit_id *known = line->after; known && known < line->after + arrlen(line->after);
         known++) {
        if (known->queue == id.queue) {
            known->serial = UF_MAX(known->serial, id.serial);
            return;
        }
    }
    arrput(line->after, id);
}

// The legacy stream and the blocking streams of a device wait for each other.
static void take_turns(stream *on)
{
    for (size_t i = 0; !on->non_blocking && i < hmlenu(streams); i++) {
        const stream *other = streams[i].value;
        if (!other->non_blocking && other->device == on->device &&
            (on->key.handle == LEGACY || other->key.handle == LEGACY))
            wait_before(&on->live, other->live.latest);
    }
}

static void emit(timeline *line, uint32_t backend, const cuda_list *list)
{
    if (rec_self.quiet)
        return;
    line->latest.queue = line->latest.queue ? line->latest.queue : rec_queue_new();
    uf_event event = {.kind = UF_EVENT_SUBMIT,
                      .backend = backend,
                      .queue = line->latest.queue,
                      .serial = ++line->latest.serial,
                      .after = line->after,
                      .after_count = (uint32_t)arrlenu(line->after)};
    cuda_list_submit(&event, list);
    arrfree(line->after);
}

// Takes the list over.
static void submit(stream *on, cuda_list list)
{
    list.hash = uf_hash(list.words, arrlenu(list.words) * sizeof *list.words);
    if (on->capture) {
        arrput(on->capture->parts, ((cuda_part){on->branch, on->captured.after, list}));
        on->captured = (timeline){.latest = {on->branch + 1, arrlenu(on->capture->parts)}};
        return;
    }
    take_turns(on);
    emit(&on->live, on->backend, &list);
    arrfree(list.words);
}

void cuda_flush(void)
{
    cuda_list list = pending.list;
    pending.list = (cuda_list){0};
    if (list.count)
        submit(stream_for(pending.stream), list);
}

void *cuda_issue(cuda_stream_key key, const cuda_command *command)
{
    if (memcmp(&key, &pending.stream, sizeof key) != 0)
        cuda_flush();
    if (!pending.list.count)
        stream_for(key)->backend = rec_self.backend;
    pending.stream = key;
    return cuda_list_add(&pending.list, command);
}

void cuda_issued(void)
{
    if (rec_self.in_split)
        rec_self.submit_held = cuda_flush;
    else
        cuda_flush();
}

// A submission that stands for all that the stream has been given, its waits included.
static uf_submit_id settle(stream *on)
{
    cuda_flush();
    if (timeline_of(on)->after || (on->capture && !on->captured.latest.serial))
        submit(on, (cuda_list){0});
    return timeline_of(on)->latest;
}

static void host_waited(uf_submit_id id, uint32_t backend)
{
    if (rec_self.quiet || id.serial <= hmget(waited, id.queue))
        return;
    hmput(waited, id.queue, id.serial);
    rec_emit(&(uf_event){
        .kind = UF_EVENT_WAIT, .backend = backend, .queue = id.queue, .serial = id.serial});
}

void cuda_waited_for_stream(cuda_stream_key key)
{
    stream *on = stream_for(key);
    if (on->capture)
        return;
    cuda_flush();
    take_turns(on);
    host_waited(on->live.latest, on->backend);
    for (size_t i = 0; i < arrlenu(on->live.after); i++)
        host_waited(on->live.after[i], on->backend);
}

static void waited_for_streams(bool on_every_device)
{
    cuda_flush();
    for (size_t i = 0; i < hmlenu(streams); i++)
        if (on_every_device || streams[i].value->device == cuda_ordinal)
            cuda_waited_for_stream(streams[i].key);
}

void cuda_waited_for_all(void)
{
    waited_for_streams(true);
}

void cuda_stream_done(const cuda_call *call)
{
    if (cuda_forward(call))
        REC_LOCKED
            cuda_waited_for_stream(cuda_stream_of(call, cuda_number(call, 0)));
}

void cuda_device_done(const cuda_call *call)
{
    if (cuda_forward(call))
        REC_LOCKED
            waited_for_streams(false);
}

void cuda_stream_create(const cuda_call *call)
{
    if (cuda_forward(call))
        REC_LOCKED {
            uint64_t handle = *(const uintptr_t *)cuda_pointer(call, 0);
            stream_for(cuda_stream_of(call, handle))->non_blocking =
                cuda_int(call, 1) & NON_BLOCKING;
        }
}

static void leave_capture(stream *on)
{
    cuda_capture_release(on->capture);
    on->capture = NULL;
    arrfree(on->captured.after);
}

static void join_capture(stream *on, cuda_capture *capture)
{
    capture->users++;
    on->capture = capture;
    on->branch = capture->branches++;
    on->captured = (timeline){.latest.queue = on->branch + 1};
}

void cuda_stream_destroy(const cuda_call *call)
{
    cuda_stream_key key = cuda_stream_of(call, cuda_number(call, 0));
    REC_LOCKED {
        cuda_flush();
        stream *gone = stream_for(key);
        (void)hmdel(streams, key);
        // Its work goes on, and a wait for the device covers it.
        stream *heir = stream_for((cuda_stream_key){LEGACY, 0, (uint64_t)gone->device});
        heir->device = gone->device;
        wait_before(&heir->live, gone->live.latest);
        leave_capture(gone);
        arrfree(gone->live.after);
        arrfree(gone->branches);
        free(gone);
    }
}

// Events.

void cuda_event_record(const cuda_call *call)
{
    if (cuda_forward(call))
        REC_LOCKED {
            stream *on = stream_for(cuda_stream_of(call, cuda_number(call, 1)));
            uf_submit_id id = settle(on);
            mark made = {cuda_pointer(call, 0), on->capture ? on->capture->serial : 0, on->backend,
                         id};
            hmputs(marks, made);
        }
}

static mark mark_of(const void *event)
{
    return hmgets(marks, event);
}

// A stream that waits for a captured event is captured from then on.
static void wait_for_mark(stream *on, mark wanted)
{
    cuda_flush();
    for (size_t i = 0; wanted.capture && !on->capture && i < hmlenu(streams); i++) {
        cuda_capture *capture = streams[i].value->capture;
        if (capture && capture->serial == wanted.capture)
            join_capture(on, capture);
    }
    on->backend = on->backend ? on->backend : wanted.backend;
    if (wanted.capture == (on->capture ? on->capture->serial : 0))
        wait_before(timeline_of(on), wanted.id);
}

void cuda_stream_wait_event(const cuda_call *call)
{
    if (cuda_forward(call))
        REC_LOCKED
            wait_for_mark(stream_for(cuda_stream_of(call, cuda_number(call, 0))),
                          mark_of(cuda_pointer(call, 1)));
}

void cuda_event_done(const cuda_call *call)
{
    if (cuda_forward(call))
        REC_LOCKED {
            mark done = mark_of(cuda_pointer(call, 0));
            cuda_flush();
            if (!done.capture)
                host_waited(done.id, done.backend);
        }
}

void cuda_event_destroy(const cuda_call *call)
{
    const void *event = cuda_pointer(call, 0);
    REC_LOCKED {
        (void)hmdel(marks, event);
    }
}

// Capture.

void cuda_capture_begin(const cuda_call *call)
{
    static uint64_t captures;
    if (cuda_forward(call))
        REC_LOCKED {
            cuda_flush();
            stream *on = stream_for(cuda_stream_of(call, cuda_number(call, 0)));
            cuda_capture *capture = uf_alloc(1, sizeof *capture);
            capture->serial = ++captures;
            leave_capture(on);
            join_capture(on, capture);
        }
}

static void end_capture(stream *origin, const void *graph)
{
    cuda_capture *capture = origin->capture;
    if (!capture)
        return;
    settle(origin);
    cuda_set_graph(graph, capture);
    for (size_t i = 0; i < hmlenu(streams); i++)
        if (streams[i].value != origin && streams[i].value->capture == capture)
            leave_capture(streams[i].value);
    leave_capture(origin);
}

// A capture that has failed ends too.
void cuda_capture_end(const cuda_call *call)
{
    const void *graph = cuda_forward(call) ? *(void **)cuda_pointer(call, 1) : NULL;
    REC_LOCKED
        end_capture(stream_for(cuda_stream_of(call, cuda_number(call, 0))), graph);
}

// Each branch was forked from the first and has joined it, so its waits order it in the stream.
void cuda_submit_capture(cuda_stream_key key, const cuda_capture *capture)
{
    cuda_flush();
    stream *on = stream_for(key);
    on->backend = rec_self.backend;
    take_turns(on);
    while (arrlenu(on->branches) < capture->branches)
        arrput(on->branches, (uf_submit_id){0});
    size_t count = arrlenu(capture->parts);
    uf_submit_id *ids = uf_alloc(count, sizeof *ids);
    for (size_t i = 0; i < count; i++) {
        const cuda_part *part = &capture->parts[i];
        timeline branch = {.latest = on->branches[part->branch]};
        timeline *line = part->branch ? &branch : &on->live;
        for (size_t k = 0; k < arrlenu(part->after); k++)
            wait_before(line, ids[part->after[k].serial - 1]);
        emit(line, on->backend, &part->list);
        ids[i] = on->branches[part->branch] = line->latest;
        arrfree(branch.after);
    }
    free(ids);
}
