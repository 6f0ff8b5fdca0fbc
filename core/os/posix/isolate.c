#include "core/os/isolate.h"

#include "core/base/alloc.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

const bool uf_isolation_copies = true;

static sigjmp_buf *innermost;

void uf_abandon_step(void)
{
    siglongjmp(*innermost, 1);
}

void uf_try_step(void (*step)(void *context), void *context)
{
    sigjmp_buf here, *outer = innermost;
    innermost = &here;
    if (sigsetjmp(here, 1) == 0)
        step(context);
    innermost = outer;
}

static void crashed(int number)
{
    (void)number;
    uf_abandon_step();
}

static _Noreturn void be_the_copy(void (*work)(void *), void *state, unsigned seconds)
{
    static const int signals[] = {SIGALRM, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
    sigset_t wanted;
    sigemptyset(&wanted);
    for (size_t i = 0; i < UF_COUNT(signals); i++) {
        sigaddset(&wanted, signals[i]);
        sigaction(signals[i], &(struct sigaction){.sa_handler = i ? crashed : SIG_DFL}, NULL);
    }
    closefrom(0);
    sigprocmask(SIG_UNBLOCK, &wanted, NULL);
    alarm(seconds);
    uf_try_step(work, state);
    _exit(0);
}

// The wait status, or -1. Unlike fork, this sends no SIGCHLD, and no plain wait sees the child.
static int run_copy(void (*work)(void *), void *state, unsigned seconds)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t child = (pid_t)syscall(SYS_clone, 0, NULL, NULL, NULL, 0);
    if (child == 0)
        be_the_copy(work, state, seconds);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    int status;
    return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL)) == child ? status : -1;
}

bool uf_run_isolated(void (*work)(void *state), void *state, size_t size, uf_error *error)
{
    enum { LONGEST_WAIT = 16 };
    void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int status = shared == MAP_FAILED ? -1 : SIGALRM;
    // A lock that another thread held at that moment is held for ever in the copy. So try again.
    for (unsigned seconds = 1; status == SIGALRM && seconds <= LONGEST_WAIT; seconds *= 4)
        status = run_copy(work, memcpy(shared, state, size), seconds);
    if (status == 0)
        memcpy(state, shared, size);
    else
        uf_error_set(error, UF_CANNOT_RUN, "it could not be tested in a copy of the process: %s",
                     status < 0 ? strerror(errno) : "the test did not finish");
    if (shared != MAP_FAILED)
        munmap(shared, size);
    return status == 0;
}
