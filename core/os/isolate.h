// Experiments on foreign code, which may crash, in a process that must not notice them.
#ifndef UF_OS_ISOLATE_H
#define UF_OS_ISOLATE_H

#include "core/base/error.h"

#include <stddef.h>

// Runs `work` in a copy of this process, and brings back only `state`, as far as the work got.
// The copy has no files, and the program's fork and signal handlers do not run. False, with
// `error`, if no copy could be made or the work never came to an end; a crash ends it.
bool uf_run_isolated(void (*work)(void *state), void *state, size_t size, uf_error *error);

// False where the system cannot copy a process. The work then runs in this one, with only its
// crashes contained, and must undo what it changes.
extern const bool uf_isolation_copies;

// Inside such work: runs `step` until it returns, crashes or calls uf_abandon_step.
void uf_try_step(void (*step)(void *context), void *context);
_Noreturn void uf_abandon_step(void);

#endif
