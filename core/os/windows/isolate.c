// Windows cannot copy a process. So the work runs in this one, and only its crashes are contained.
#include "core/os/isolate.h"

#include "core/os/windows/win32.h"

#include <stdlib.h>

const bool uf_isolation_copies = false;

// For __builtin_longjmp, which unlike longjmp does not unwind: the frames between may be broken.
static void **innermost;
static DWORD working_thread;

void uf_abandon_step(void)
{
    if (GetCurrentThreadId() != working_thread)
        abort();
    __builtin_longjmp(innermost, 1);
}

void uf_try_step(void (*step)(void *context), void *context)
{
    void *here[5], **outer = innermost;
    innermost = here;
    if (__builtin_setjmp(here) == 0)
        step(context);
    innermost = outer;
}

static LONG CALLBACK crashed(EXCEPTION_POINTERS *exception)
{
    DWORD code = exception->ExceptionRecord->ExceptionCode;
    if (GetCurrentThreadId() != working_thread ||
        (code != EXCEPTION_ACCESS_VIOLATION && code != EXCEPTION_ILLEGAL_INSTRUCTION &&
         code != EXCEPTION_PRIV_INSTRUCTION && code != EXCEPTION_INT_DIVIDE_BY_ZERO))
        return EXCEPTION_CONTINUE_SEARCH;
    // Resumes as if the function had been called.
    CONTEXT *registers = exception->ContextRecord;
    registers->Rsp = ((registers->Rsp - 256) & ~(DWORD64)15) - 8;
    registers->Rip = (DWORD64)uf_abandon_step;
    return EXCEPTION_CONTINUE_EXECUTION;
}

bool uf_run_isolated(void (*work)(void *state), void *state, size_t size, uf_error *error)
{
    static SRWLOCK one_at_a_time;
    (void)size;
    AcquireSRWLockExclusive(&one_at_a_time);
    void *handler = AddVectoredExceptionHandler(TRUE, crashed);
    working_thread = GetCurrentThreadId();
    if (handler) {
        uf_try_step(work, state);
        RemoveVectoredExceptionHandler(handler);
    }
    working_thread = 0;
    ReleaseSRWLockExclusive(&one_at_a_time);
    return handler || uf_fail(error, UF_CANNOT_RUN, "it could not be tested: %s", win_reason());
}
