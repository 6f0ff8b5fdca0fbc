#include "core/os/process.h"

#include "core/base/containers.h"
#include "core/os/posix/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHANNEL = 3 }; // the descriptor on which a child writes to its parent

static bool redirect(const char *path, int flags, int target)
{
    int fd = open(path, flags | O_CLOEXEC, 0600);
    return fd >= 0 && dup2(fd, target) >= 0;
}

// Returns only on failure.
static void become(const uf_command_line *command, int channel)
{
    for (const char *const *change = command->environment; change && *change; change++)
        if (strchr(*change, '=') ? putenv((char *)*change) : unsetenv(*change))
            return;
    if (command->log &&
        !(redirect("/dev/null", O_RDONLY, 0) &&
          redirect(command->log, O_WRONLY | O_CREAT | O_TRUNC, 1) && dup2(1, 2) >= 0))
        return;
    if (!command->log && command->output_to_stderr && dup2(2, 1) < 0)
        return;
    if (command->on_line) {
        // Its crashes are expected and reported; a core file would only clutter the user's folder.
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (dup2(channel, CHANNEL) < 0 || fcntl(CHANNEL, F_SETFD, 0) < 0)
            return;
    }
    execvp(command->argv[0], (char *const *)command->argv);
}

// What was refused cannot be seen, so the margin is ggml's usual largest allocation.
static bool is_near_limit(pid_t child, int resource, int statm_field)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return false;
    char path[32], text[128] = "", *at = text;
    snprintf(path, sizeof path, "/proc/%d/statm", child);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool known = fd >= 0 && read(fd, text, sizeof text - 1) > 0;
    close(fd);
    uint64_t used = 0;
    for (int field = 0; known && field <= statm_field; field++)
        used = strtoull(at, &at, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
    return used + used / 4 + (1 << 30) > limit.rlim_cur;
}

static bool is_stopped(pid_t child)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)child, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 && info.si_pid;
}

// Passes lines on until the child closes the channel. False if it fell silent for too long.
// Silence is counted in ticks, so a stop of any length costs one at most.
static bool relay_lines(const uf_command_line *command, pid_t child, int channel,
                        bool *short_of_memory)
{
    enum { TICK_MS = 100 };
    char *line = NULL, chunk[65536];
    double silence = 0;
    bool in_time;
    while ((in_time = command->timeout <= 0 || silence < command->timeout)) {
        *short_of_memory = *short_of_memory || is_near_limit(child, RLIMIT_AS, 0) ||
                           is_near_limit(child, RLIMIT_DATA, 5);
        int ready = poll(&(struct pollfd){.fd = channel, .events = POLLIN}, 1, TICK_MS);
        if (ready == 0) {
            silence += is_stopped(child) ? 0 : TICK_MS / 1000.0;
            continue;
        }
        silence = 0;
        ssize_t got = ready > 0 ? read(channel, chunk, sizeof chunk) : -1;
        if (got == 0 || (got < 0 && errno != EINTR))
            break;
        for (ssize_t i = 0; i < got; i++) {
            arrput(line, chunk[i] == '\n' ? '\0' : chunk[i]);
            if (chunk[i] == '\n') {
                command->on_line(command->context, line);
                arrclear(line);
            }
        }
    }
    arrfree(line);
    return in_time;
}

static uf_ending ending_of(int status, bool timed_out)
{
    if (!WIFSIGNALED(status))
        return (uf_ending){timed_out ? UF_TIMED_OUT : UF_EXITED, .code = WEXITSTATUS(status)};
    int number = WTERMSIG(status);
    uf_ending ending = {timed_out                               ? UF_TIMED_OUT
                        : number == SIGKILL                     ? UF_KILLED
                        : number == SIGINT || number == SIGTERM ? UF_INTERRUPTED
                                                                : UF_CRASHED,
                        .cause = number};
    if (sigabbrev_np(number))
        snprintf(ending.name, sizeof ending.name, "SIG%s", sigabbrev_np(number));
    else
        snprintf(ending.name, sizeof ending.name, "signal %d", number);
    return ending;
}

bool uf_run_command(const uf_command_line *command, uf_ending *ending, uf_error *error)
{
    // `failure` closes on exec; before that it carries the reason why exec did not happen.
    int channel[2] = {-1, -1}, failure[2] = {-1, -1}, reason = 0, status = 0;
    pid_t child = -1;
    if (pipe2(channel, O_CLOEXEC) == 0 && pipe2(failure, O_CLOEXEC) == 0)
        child = command->forwards_signals ? uf_relay_fork() : fork();
    if (child == 0) {
        become(command, channel[1]);
        reason = errno;
        _exit(write(failure[1], &reason, sizeof reason) < 0 ? 126 : 127);
    }
    reason = child < 0 ? errno : 0;
    close(channel[1]);
    close(failure[1]);
    *ending = (uf_ending){0};
    if (child > 0) {
        bool started = TEMP_FAILURE_RETRY(read(failure[0], &reason, sizeof reason)) == 0;
        bool short_of_memory = false;
        bool timed_out = started && command->on_line &&
                         !relay_lines(command, child, channel[0], &short_of_memory);
        if (timed_out)
            kill(child, SIGKILL);
        if (command->forwards_signals)
            uf_relay_until_end(child);
        TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
        *ending = ending_of(status, timed_out);
        ending->short_of_memory = short_of_memory;
    }
    close(channel[0]);
    close(failure[0]);
    if (reason == 0)
        return true;
    *ending = (uf_ending){UF_NOT_STARTED, .code = reason == ENOENT ? 127 : 126};
    return uf_fail(error, UF_CANNOT_RUN, "cannot run %s: %s", command->argv[0], strerror(reason));
}

void uf_end_like(uf_ending ending)
{
    uf_die_by(ending.cause);
}

void uf_tell_parent(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vdprintf(CHANNEL, format, arguments);
    va_end(arguments);
    dprintf(CHANNEL, "\n");
}
