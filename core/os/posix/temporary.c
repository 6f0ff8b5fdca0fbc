#include "core/os/posix/temporary.h"

#include "core/base/alloc.h"

#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// Commands nest a few deep: triage, reduce, replay, capture.
enum { MOST_FOLDERS = 16 };

static char folders[MOST_FOLDERS][PATH_MAX];
static volatile sig_atomic_t in_use[MOST_FOLDERS];
static pid_t owner;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// A handler may not walk a folder, but it may start a program that does.
static void sweep(int number)
{
    const char *words[MOST_FOLDERS + 4] = {"rm", "-rf", "--"};
    size_t count = 3;
    for (size_t i = 0; i < MOST_FOLDERS; i++)
        if (in_use[i])
            words[count++] = folders[i];
    pid_t child = count > 3 && getpid() == owner ? fork() : -1;
    if (child == 0) {
        execv("/bin/rm", (char *const *)words);
        _exit(1);
    }
    if (child > 0)
        waitpid(child, NULL, 0);
    raise(number);
}

void uf_temporary_add(const char *folder)
{
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    pthread_mutex_lock(&lock);
    for (size_t i = 0; owner != getpid() && i < UF_COUNT(endings); i++) {
        struct sigaction now, ours = {.sa_handler = sweep, .sa_flags = (int)SA_RESETHAND};
        if (sigaction(endings[i], NULL, &now) == 0 && now.sa_handler == SIG_DFL)
            sigaction(endings[i], &ours, NULL);
    }
    owner = getpid();
    for (size_t i = 0; folder && strlen(folder) < PATH_MAX && i < MOST_FOLDERS; i++) {
        if (!in_use[i]) {
            memcpy(folders[i], folder, strlen(folder) + 1);
            in_use[i] = 1;
            break;
        }
    }
    pthread_mutex_unlock(&lock);
}

void uf_temporary_forget(const char *folder)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < MOST_FOLDERS; i++)
        if (in_use[i] && strcmp(folders[i], folder) == 0)
            in_use[i] = 0;
    pthread_mutex_unlock(&lock);
}
