#include "replay/verdict/side_by_side.h"

#include "core/base/text.h"
#include "core/os/system.h"
#include "core/os/threads.h"

#include <stdatomic.h>

// What a worker takes besides the trace's buffers: libraries, the driver and its pipelines.
#define WORKER_BYTES 4e8
// Only a worker could ask the device. Most have this much, and a job that finds less runs again.
#define DEVICE_BYTES 8e9
enum { CORES_PER_WORKER = 2 };

size_t uf_side_by_side_width(const uf_trace *trace, const uf_replay_options *options,
                             uf_engine_id engine)
{
    if (options->jobs)
        return options->jobs;
    const uf_catalog *catalog = uf_trace_catalog(trace);
    double all = WORKER_BYTES, on_device = 0, host_weights = 0;
    for (const uf_buffer *b = catalog->buffers; b < catalog->buffers + catalog->buffer_count; b++) {
        bool on_host = b->host || uf_starts_with(b->type, "CPU");
        all += (double)b->size;
        on_device += on_host || b->scratch ? 0 : (double)b->size;
        host_weights += on_host && b->usage == UF_USAGE_WEIGHTS ? (double)b->size : 0;
    }
    // The CPU backend's threads spin while they wait for each other, so each needs a core.
    if (host_weights >= on_device || !uf_engines[engine].fuses ||
        (options->backend && uf_same_name(options->backend, "CPU")))
        return 1;
    // The device's memory may be the host's too.
    double room = UF_MIN(DEVICE_BYTES, (double)uf_available_memory() / 2);
    size_t by_memory = (size_t)(room / all), by_cores = (size_t)uf_cpu_count() / CORES_PER_WORKER;
    return UF_MAX(UF_MIN(by_memory, by_cores), 1);
}

typedef struct queue {
    uf_attempt *attempts;
    size_t count;
    atomic_size_t next;
} queue;

static void run_attempts(void *context, size_t first_lane, size_t end_lane)
{
    queue *q = context;
    (void)first_lane, (void)end_lane;
    for (size_t i; (i = q->next++) < q->count;) {
        uf_attempt *attempt = &q->attempts[i];
        uf_job job = attempt->job;
        uf_replay_options options = *job.options;
        options.quiet |= i > 0;
        job.options = &options;
        uf_error ignored;
        attempt->ok = uf_job_run(&job, &attempt->report, &attempt->outcome, &ignored);
    }
}

void uf_run_side_by_side(uf_attempt *attempts, size_t count, size_t width)
{
    uf_parallel_for(UF_MIN(count, width), run_attempts, &(queue){attempts, .count = count});
}
