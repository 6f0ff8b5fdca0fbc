#include "core/os/threads.h"

#include "core/base/alloc.h"
#include "core/os/system.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { MAX_THREADS = 64, PARTS_PER_THREAD = 2, CORES_TO_SPARE = 8 };
// Waking a thread takes longer than many a loop. Where there are cores to spare, a thread stays
// awake this long for the next one.
#define AWAKE_SECONDS 5e-4

typedef struct loop {
    void (*work)(void *context, size_t first, size_t end);
    void *context;
    size_t count, parts;
    atomic_size_t unclaimed, unfinished;
} loop;

static struct {
    atomic_bool wanted, busy;
    size_t threads; // with the caller; 0 before the first loop
    loop current;
    pthread_mutex_t lock;
    pthread_cond_t started, finished;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .started = PTHREAD_COND_INITIALIZER,
          .finished = PTHREAD_COND_INITIALIZER};

// A loop's other fields are read only while one of its parts is claimed, so they cannot change.
static void take_parts(loop *l)
{
    for (size_t left = l->unclaimed; left > 0;) {
        if (!atomic_compare_exchange_weak(&l->unclaimed, &left, left - 1))
            continue;
        size_t part = l->parts - left;
        l->work(l->context, l->count * part / l->parts, l->count * (part + 1) / l->parts);
        l->unfinished--;
        left = l->unclaimed;
    }
}

static void await(const atomic_size_t *counter, bool zero, pthread_cond_t *change)
{
    double sleep_at = uf_now() + AWAKE_SECONDS;
    while ((*counter == 0) != zero) {
        if (pool.threads >= CORES_TO_SPARE && uf_now() < sleep_at) {
            sched_yield();
            continue;
        }
        pthread_mutex_lock(&pool.lock);
        if ((*counter == 0) != zero)
            pthread_cond_wait(change, &pool.lock);
        pthread_mutex_unlock(&pool.lock);
        sleep_at = uf_now() + AWAKE_SECONDS;
    }
}

static void announce(pthread_cond_t *change)
{
    pthread_mutex_lock(&pool.lock);
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_broadcast(change);
}

static void *serve(void *unused)
{
    for (;;) {
        await(&pool.current.unclaimed, false, &pool.started);
        take_parts(&pool.current);
        if (pool.current.unfinished == 0)
            announce(&pool.finished);
    }
    return unused;
}

static void *help(void *l)
{
    take_parts(l);
    return NULL;
}

static size_t thread_count(void)
{
    size_t processors = (size_t)uf_cpu_count();
    return UF_MIN(processors, (size_t)MAX_THREADS);
}

// Whatever a thread that failed to start would have done, the others do.
static void run_on_new_threads(loop *l)
{
    pthread_t threads[MAX_THREADS];
    size_t most = thread_count(), started = 0;
    l->unclaimed = l->unfinished = l->parts = UF_MIN(l->count, most);
    while (started + 1 < l->parts && pthread_create(&threads[started], NULL, help, l) == 0)
        started++;
    take_parts(l);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

static void run_on_pool(const loop *asked)
{
    if (!pool.threads) {
        pool.threads = thread_count();
        pthread_t thread;
        for (size_t i = 1; i < pool.threads && pthread_create(&thread, NULL, serve, NULL) == 0; i++)
            pthread_detach(thread);
    }
    loop *l = &pool.current;
    l->work = asked->work;
    l->context = asked->context;
    l->count = asked->count;
    l->unfinished = l->parts = UF_MIN(l->count, pool.threads * PARTS_PER_THREAD);
    l->unclaimed = l->parts;
    announce(&pool.started);
    take_parts(l);
    await(&l->unfinished, true, &pool.finished);
}

void uf_keep_threads(void)
{
    pool.wanted = true;
}

void uf_parallel_for(size_t count, void (*work)(void *context, size_t first, size_t end),
                     void *context)
{
    loop l = {work, context, .count = count};
    if (count > 1 && !pool.wanted) {
        run_on_new_threads(&l);
    } else if (count > 1 && !atomic_exchange(&pool.busy, true)) {
        run_on_pool(&l);
        pool.busy = false;
    } else if (count > 0) {
        work(context, 0, count);
    }
}
