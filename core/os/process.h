// Child processes.
#ifndef UF_OS_PROCESS_H
#define UF_OS_PROCESS_H

#include "core/base/alloc.h"

typedef struct uf_command_line {
    const char *const *argv; // NULL-terminated; argv[0] is searched in PATH
    // Changes to our own environment, NULL-terminated: "NAME=value" sets, "NAME" removes.
    // Later entries win.
    const char *const *environment;
    const char *log;     // a file for its output, with no input; NULL shares ours
    const char *preload; // on Windows: a DLL that is loaded into it before it runs
    // With `on_line`, the child can call uf_tell_parent, and dies with us.
    void (*on_line)(void *context, const char *line);
    void *context;
    // Seconds without a line after which it is killed; 0 for no limit. Time during which it or we
    // are stopped does not count.
    double timeout;
    bool output_to_stderr; // without a `log`: leaves our standard output to us
    bool forwards_signals; // signals to us are meant for it; not together with `on_line`
} uf_command_line;

typedef enum uf_ending_kind {
    UF_EXITED,
    UF_CRASHED,
    UF_INTERRUPTED, // it was asked to stop, as by Ctrl-C
    UF_KILLED,      // outright, as the system does when memory runs out
    UF_TIMED_OUT,
    UF_NOT_STARTED,
} uf_ending_kind;

typedef struct uf_ending {
    uf_ending_kind kind;
    int code;             // the exit status; a shell's 126 or 127 if it was not started; else 0
    int cause;            // the system's number for what ended it, if it did not exit
    char name[32];        // of that cause: "SIGSEGV"
    bool short_of_memory; // with `on_line`: it came near a limit that was set on its memory
} uf_ending;

// Runs a command to its end. False only if it could not be started.
bool uf_run_command(const uf_command_line *command, uf_ending *ending, uf_error *error);
// "died of SIGSEGV", or NULL if the process exited or was only asked to stop.
const char *uf_death(uf_arena *arena, uf_ending ending);
// Ends this process as a child that did not exit was ended, without a core file.
_Noreturn void uf_end_like(uf_ending ending);

// In a child: one line for its parent's `on_line`, without the line end.
void uf_tell_parent(const char *format, ...) UF_PRINTF(1, 2);

#endif
