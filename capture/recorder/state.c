// Whether the process records, and how that ends: at exit, at a fork, or by a failure.
#include "capture/recorder/internal.h"
#include "core/os/self.h"

#include <stdatomic.h>
#include <stdio.h>

enum { UNSET, ON, OFF };

jmp_buf rec_abort_point;
_Thread_local rec_thread rec_self;
rec_settings rec_options;

static atomic_int state;
static _Thread_local bool holding, holding_for_fork;

static void out_of_memory(void)
{
    rec_stop("out of memory");
}

// A signal handler may fork while its thread holds the lock.
static void before_fork(void)
{
    holding_for_fork = !holding;
    if (holding_for_fork)
        uf_self_lock();
}

static void after_fork(void)
{
    if (holding_for_fork)
        uf_self_unlock();
}

static void after_fork_in_child(void)
{
    if (holding_for_fork)
        rec_close_sinks(REC_FORKED);
    else
        atomic_store(&state, OFF);
    after_fork();
}

static bool read_settings(void)
{
    static char output[UF_PATH_SIZE + 1], folder[UF_PATH_SIZE + 1];
    const char *path = getenv(UF_ENV_OUTPUT), *status_folder = getenv(UF_ENV_FOLDER);
    char *numbers = getenv(UF_ENV_SETTINGS);
    if (!path || !status_folder || !numbers)
        return false;
    snprintf(output, sizeof output, "%s", path);
    snprintf(folder, sizeof folder, "%s", status_folder);
    uint64_t value[5];
    for (size_t i = 0; i < UF_COUNT(value); i++)
        value[i] = strtoull(numbers, &numbers, 10);
    rec_options = (rec_settings){output,   folder,   value[0],
                                 value[1], value[2], (uf_data_mode)UF_MIN(value[3], UF_DATA_NONE),
                                 value[4]};
    return true;
}

// ggml's constructors may run before ours, so the first call sets the recorder up.
bool rec_active(void)
{
    if (atomic_load(&state) == UNSET) {
        uf_self_lock();
        if (atomic_load(&state) == UNSET) {
            bool wanted = read_settings();
            if (wanted) {
                uf_on_out_of_memory(out_of_memory);
                uf_self_on_fork(before_fork, after_fork, after_fork_in_child);
            }
            atomic_store(&state, wanted ? ON : OFF);
        }
        uf_self_unlock();
    }
    return atomic_load(&state) == ON;
}

bool rec_enter(void)
{
    if (holding || !rec_active())
        return false;
    holding = true;
    uf_self_lock();
    return atomic_load(&state) == ON || rec_leave();
}

bool rec_leave(void)
{
    uf_self_unlock();
    holding = false;
    return false;
}

static uf_claim write_status(const char *status, const char *text)
{
    char path[UF_PATH_SIZE + 32];
    snprintf(path, sizeof path, "%s/%s", rec_options.folder, status);
    return uf_file_claim(path, text);
}

uf_claim rec_set_status(const char *status)
{
    return write_status(status, "");
}

void rec_stop(const char *reason)
{
    static bool said;
    atomic_store(&state, OFF);
    if (!said) {
        said = true;
        // The program may be in the middle of a line.
        fprintf(stderr, "\nunfuse: recording stopped, and the program runs on: %s\n", reason);
        write_status(UF_STATUS_FAILED, reason);
        if (rec_sinks[0] && rec_sinks[0]->published)
            uf_writer_give_up(rec_sinks[0]->writer, reason);
    }
    rec_close_sinks(REC_BROKEN);
    longjmp(rec_abort_point, 1);
}

void rec_decline(const char *library, const char *reason)
{
    char text[UF_PATH_SIZE];
    snprintf(text, sizeof text, "%s is not understood, and was left alone: %s", library, reason);
    // The program's output may be long, or go nowhere, so the launcher says it again at the end.
    if (write_status(UF_STATUS_DECLINED, text) == UF_CLAIMED)
        fprintf(stderr, "\nunfuse: the program runs unrecorded: %s\n", text);
    atomic_store(&state, OFF);
    longjmp(rec_abort_point, 1);
}

void rec_finish(void)
{
    atomic_store(&state, OFF);
    rec_close_sinks(REC_COMPLETE);
}

static void at_end(void)
{
    REC_LOCKED
        rec_finish();
}

// Before the program can clear its environment.
__attribute__((constructor)) static void at_start(void)
{
    uf_self_on_end(at_end);
    rec_active();
}
