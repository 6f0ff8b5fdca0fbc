// Child processes.
#ifndef UF_OS_PROCESS_H
#define UF_OS_PROCESS_H

#include "core/base/alloc.h"

// The descriptor on which a child writes lines to its parent.
enum { UF_CHANNEL_FD = 3 };

typedef struct uf_command_line {
    const char *const *argv; // NULL-terminated; argv[0] is searched in PATH
    // Changes to our own environment, NULL-terminated: "NAME=value" sets, "NAME" removes.
    // Later entries win.
    const char *const *environment;
    const char *log; // a file for its output, with no input; NULL shares ours
    // With `on_line`, the child gets UF_CHANNEL_FD and dies with us.
    void (*on_line)(void *context, const char *line);
    void *context;
    double patience; // seconds without a line after which it is killed; 0 for no limit
    bool stands_in;  // signals to us are meant for it; not together with `on_line`
} uf_command_line;

typedef struct uf_ending {
    int code;   // the exit status, if `signal` is 0
    int signal; // what killed it
    bool timed_out;
} uf_ending;

// "died of SIGSEGV", or NULL if the process exited or was only asked to stop.
const char *uf_death(uf_arena *arena, uf_ending ending);

// Runs a command to its end. False only if it could not be started; errno then has the reason.
bool uf_run(const uf_command_line *command, uf_ending *ending, uf_error *error);

#endif
