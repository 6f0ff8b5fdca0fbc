#include "core/os/posix/signals.h"

#include "core/base/alloc.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static const int relayed[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGCHLD};

static sigset_t held, mask_before;

// Nothing in a signal tells whether it was sent to a process or to its group. So a second child,
// which nobody knows to address, holds them back too and is asked whether it has had the same.
static pid_t monitor;
static int monitor_line = -1;

// Its first word says that it is there.
static _Noreturn void report_signals(int line)
{
    prctl(PR_SET_NAME, "signal-monitor");
    line = dup2(line, 0);
    closefrom(1);
    bool seen = false;
    for (unsigned char number;
         send(line, &seen, sizeof seen, MSG_NOSIGNAL) > 0 && read(line, &number, 1) == 1;) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, number);
        seen = sigtimedwait(&one, NULL, &(struct timespec){.tv_nsec = 20000000}) == number;
    }
    _exit(0);
}

// False also if there is no monitor.
static bool read_answer(void)
{
    bool seen = false;
    return TEMP_FAILURE_RETRY(read(monitor_line, &seen, sizeof seen)) == sizeof seen && seen;
}

// The monitor is asked first, so that it does not keep the signal for a later question.
static bool has_reached(pid_t child, unsigned char number)
{
    return send(monitor_line, &number, 1, MSG_NOSIGNAL) == 1 && read_answer() &&
           getpgid(child) == getpgrp();
}

int uf_relay_fork(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    monitor_line = ends[0];
    sigemptyset(&held);
    for (size_t i = 0; i < UF_COUNT(relayed); i++)
        sigaddset(&held, relayed[i]);
    sigprocmask(SIG_BLOCK, &held, &mask_before);
    // If it were ignored, the child's status would be thrown away.
    struct sigaction child_action;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &child_action);

    // A signal that only the monitor had would be lost, and one that only the command had would be
    // sent twice. So the child is made first, and starts the command once the monitor is there.
    pid_t child = fork();
    monitor = child > 0 ? fork() : -1;
    if (monitor == 0)
        report_signals(ends[1]);
    close(ends[1]);
    if (child > 0)
        return child;
    if (child == 0)
        read_answer();
    close(monitor_line);
    sigaction(SIGCHLD, &child_action, NULL);
    sigprocmask(SIG_SETMASK, &mask_before, NULL);
    return child;
}

static bool has_ended(pid_t child)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

void uf_relay_until_end(int child)
{
    while (!has_ended(child)) {
        int number = sigwaitinfo(&held, NULL);
        if (number > 0 && number != SIGCHLD && !has_reached(child, (unsigned char)number))
            kill(child, number);
    }
    close(monitor_line);
    if (monitor > 0)
        TEMP_FAILURE_RETRY(waitpid(monitor, NULL, 0));
    // What is still pending was meant for the child.
    while (sigtimedwait(&held, NULL, &(struct timespec){0}) > 0)
        ;
    sigprocmask(SIG_SETMASK, &mask_before, NULL);
}

void uf_die_by(int number)
{
    sigset_t all;
    sigfillset(&all);
    fflush(NULL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    prctl(PR_SET_DUMPABLE, 0);
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &all, NULL);
    raise(number);
    _exit(128 + number);
}
