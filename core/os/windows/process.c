#include "core/os/process.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/file.h"
#include "core/os/self.h"
#include "core/os/windows/win32.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define CHANNEL_VARIABLE "UNFUSE_CHANNEL" // the name of the pipe to the parent

// As the C runtime undoes it: backslashes are doubled where a quotation mark follows.
static void add_word(char **line, const char *word)
{
    bool quoted = !*word || strpbrk(word, " \t\n\"");
    if (*line)
        arrput(*line, ' ');
    if (quoted)
        arrput(*line, '"');
    for (const char *c = word; *c; c++) {
        char after = c[strspn(c, "\\")];
        if (quoted && (after == '"' || !after))
            arrput(*line, '\\');
        arrput(*line, *c);
    }
    if (quoted)
        arrput(*line, '"');
}

// Also finds batch files and programs in PATH, as a shell does. NULL if there is none.
static wchar_t *find_program(uf_arena *arena, const char *name)
{
    static const wchar_t *const endings[] = {L".exe", L".com", L".bat", L".cmd"};
    enum { ROOM = 32768 };
    wchar_t *path = UF_NEW(arena, wchar_t, ROOM);
    for (size_t i = 0; i < UF_COUNT(endings); i++)
        if (SearchPathW(NULL, win_wide(arena, name), endings[i], ROOM, path, NULL))
            return path;
    return uf_is_file(name) ? win_path(arena, name) : NULL;
}

static wchar_t *command_line(uf_arena *arena, const wchar_t *program, const char *const *argv)
{
    char *line = NULL;
    add_word(&line, win_narrow(arena, program));
    while (*++argv)
        add_word(&line, *argv);
    arrput(line, '\0');
    wchar_t *wide = win_wide(arena, line);
    arrfree(line);
    return wide;
}

// A name may start with "=", as those of the drives' current folders do.
static bool same_variable(const char *a, const char *b)
{
    size_t length = 1 + strcspn(a + 1, "=");
    return _strnicmp(a, b, length) == 0 && (!b[length] || b[length] == '=');
}

static wchar_t *environment_block(uf_arena *arena, const char *const *changes, const char *channel)
{
    const char **settings = NULL;
    wchar_t *block = NULL;
    for (const char *const *own = uf_self_environment(); *own; own++)
        arrput(settings, *own);
    for (; changes && *changes; changes++)
        arrput(settings, *changes);
    arrput(settings,
           channel ? uf_arena_printf(arena, CHANNEL_VARIABLE "=%s", channel) : CHANNEL_VARIABLE);
    for (size_t i = 0; i < arrlenu(settings); i++) {
        bool counts = strchr(settings[i] + 1, '=');
        for (size_t later = i + 1; counts && later < arrlenu(settings); later++)
            counts = !same_variable(settings[i], settings[later]);
        const wchar_t *wide = win_wide(arena, settings[i]);
        for (size_t k = 0, length = wcslen(wide); counts && k <= length; k++)
            arrput(block, wide[k]);
    }
    arrput(block, L'\0');
    wchar_t *kept = uf_arena_copy(arena, block, arrlenu(block) * sizeof *block);
    arrfree(block);
    arrfree(settings);
    return kept;
}

static HANDLE inheritable(HANDLE handle)
{
    HANDLE self = GetCurrentProcess(), copy = NULL;
    DuplicateHandle(self, handle, self, &copy, 0, TRUE, DUPLICATE_SAME_ACCESS);
    return copy;
}

// The child starts suspended. One at a time, so that none inherits the files meant for another.
static bool start(uf_arena *arena, const uf_command_line *command, const char *channel,
                  PROCESS_INFORMATION *child)
{
    static SRWLOCK lock;
    wchar_t *program = find_program(arena, command->argv[0]);
    HANDLE log =
        program && command->log ? win_open(command->log, GENERIC_WRITE, CREATE_ALWAYS) : NULL;
    if (!program || (command->log && !log))
        return false;
    HANDLE errors = log ? log : GetStdHandle(STD_ERROR_HANDLE);
    AcquireSRWLockExclusive(&lock);
    STARTUPINFOW streams = {.cb = sizeof streams,
                            .dwFlags = STARTF_USESTDHANDLES,
                            .hStdInput = log ? NULL : inheritable(GetStdHandle(STD_INPUT_HANDLE)),
                            .hStdOutput = inheritable(log || command->output_to_stderr
                                                          ? errors
                                                          : GetStdHandle(STD_OUTPUT_HANDLE)),
                            .hStdError = inheritable(errors)};
    bool ok = CreateProcessW(NULL, command_line(arena, program, command->argv), NULL, NULL, TRUE,
                             CREATE_SUSPENDED | CREATE_UNICODE_ENVIRONMENT,
                             environment_block(arena, command->environment, channel), NULL,
                             &streams, child);
    DWORD last = GetLastError();
    const HANDLE opened[] = {streams.hStdInput, streams.hStdOutput, streams.hStdError, log};
    for (size_t i = 0; i < UF_COUNT(opened); i++)
        if (opened[i])
            CloseHandle(opened[i]);
    ReleaseSRWLockExclusive(&lock);
    SetLastError(last);
    return ok;
}

// The job's handle is closed when this process ends, however that happens.
static void tie_to_us(HANDLE child)
{
    static _Atomic(HANDLE) job;
    if (!job) {
        HANDLE made = CreateJobObjectW(NULL, NULL);
        JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {
            .BasicLimitInformation.LimitFlags =
                JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION};
        SetInformationJobObject(made, JobObjectExtendedLimitInformation, &limits, sizeof limits);
        job = made;
    }
    AssignProcessToJobObject(job, child);
}

// Waits for an operation on the pipe. False if it failed, the child ended or time ran out.
// Silence is counted in ticks, so a sleep of the machine costs one at most.
static bool await(const uf_command_line *command, HANDLE child, HANDLE pipe, OVERLAPPED *pending,
                  DWORD *got, bool *timed_out)
{
    enum { TICK_MS = 100 };
    const HANDLE either[] = {pending->hEvent, child};
    DWORD woke;
    for (int ticks = 1; (woke = WaitForMultipleObjects(2, either, FALSE, TICK_MS)) == WAIT_TIMEOUT;
         ticks++)
        if ((*timed_out = command->timeout > 0 && ticks * (TICK_MS / 1000.0) >= command->timeout))
            break;
    if (woke != WAIT_OBJECT_0)
        CancelIo(pipe);
    return GetOverlappedResult(pipe, pending, got, TRUE);
}

// Passes lines on until the child ends. False if it fell silent for too long.
static bool relay_lines(const uf_command_line *command, HANDLE child, HANDLE pipe)
{
    char *line = NULL, chunk[65536];
    OVERLAPPED pending = {.hEvent = CreateEventW(NULL, TRUE, FALSE, NULL)};
    bool timed_out = false;
    DWORD got;
    if (!ConnectNamedPipe(pipe, &pending) && GetLastError() == ERROR_IO_PENDING)
        await(command, child, pipe, &pending, &got, &timed_out);
    while (!timed_out &&
           (ReadFile(pipe, chunk, sizeof chunk, NULL, &pending) ||
            GetLastError() == ERROR_IO_PENDING) &&
           await(command, child, pipe, &pending, &got, &timed_out)) {
        for (DWORD i = 0; i < got; i++) {
            arrput(line, chunk[i] == '\n' ? '\0' : chunk[i]);
            if (chunk[i] == '\n') {
                command->on_line(command->context, line);
                arrclear(line);
            }
        }
    }
    CloseHandle(pending.hEvent);
    arrfree(line);
    return !timed_out;
}

static uf_ending ending_of(DWORD status, bool timed_out)
{
    static const struct {
        DWORD status;
        const char *name;
    } names[] = {{STATUS_ACCESS_VIOLATION, "an access violation"},
                 {STATUS_ILLEGAL_INSTRUCTION, "an illegal instruction"},
                 {STATUS_INTEGER_DIVIDE_BY_ZERO, "a division by zero"},
                 {STATUS_STACK_OVERFLOW, "a stack overflow"},
                 {STATUS_STACK_BUFFER_OVERRUN, "an abort"},
                 {0xC0000374, "heap corruption"},
                 {STATUS_DLL_NOT_FOUND, "a missing DLL"},
                 {0xE06D7363, "a C++ exception"},
                 {STATUS_CONTROL_C_EXIT, "Ctrl-C"}};
    // Above these come the small negative numbers that programs exit with.
    if (!timed_out && (status < 0xC0000000 || status >= 0xF0000000))
        return (uf_ending){UF_EXITED, .code = (int)status};
    uf_ending ending = {timed_out                         ? UF_TIMED_OUT
                        : status == STATUS_CONTROL_C_EXIT ? UF_INTERRUPTED
                                                          : UF_CRASHED,
                        .cause = (int)status};
    snprintf(ending.name, sizeof ending.name, "exception 0x%lX", status);
    for (size_t i = 0; i < UF_COUNT(names); i++)
        if (names[i].status == status)
            snprintf(ending.name, sizeof ending.name, "%s", names[i].name);
    return ending;
}

static uf_ending follow(const uf_command_line *command, const PROCESS_INFORMATION *child,
                        HANDLE pipe)
{
    if (command->preload)
        win_inject(child, command->preload);
    if (pipe)
        tie_to_us(child->hProcess);
    if (command->forwards_signals)
        win_lend_console();
    ResumeThread(child->hThread);
    bool timed_out = pipe && !relay_lines(command, child->hProcess, pipe);
    if (timed_out)
        TerminateProcess(child->hProcess, 1);
    DWORD status = 0;
    WaitForSingleObject(child->hProcess, INFINITE);
    GetExitCodeProcess(child->hProcess, &status);
    if (command->forwards_signals)
        win_reclaim_console();
    CloseHandle(child->hThread);
    CloseHandle(child->hProcess);
    return ending_of(status, timed_out);
}

bool uf_run_command(const uf_command_line *command, uf_ending *ending, uf_error *error)
{
    static atomic_uint pipes;
    uf_arena arena = {0};
    const char *channel = command->on_line ? uf_arena_printf(&arena, "\\\\.\\pipe\\unfuse-%lu-%u",
                                                             GetCurrentProcessId(), pipes++)
                                           : NULL;
    HANDLE pipe = channel ? CreateNamedPipeA(channel,
                                             PIPE_ACCESS_INBOUND | FILE_FLAG_OVERLAPPED |
                                                 FILE_FLAG_FIRST_PIPE_INSTANCE,
                                             PIPE_REJECT_REMOTE_CLIENTS, 1, 0, 1 << 16, 0, NULL)
                          : NULL;
    PROCESS_INFORMATION child;
    bool ok = pipe != INVALID_HANDLE_VALUE && start(&arena, command, channel, &child);
    if (ok) {
        *ending = follow(command, &child, pipe);
    } else {
        bool missing =
            GetLastError() == ERROR_FILE_NOT_FOUND || GetLastError() == ERROR_PATH_NOT_FOUND;
        *ending = (uf_ending){UF_NOT_STARTED, .code = missing ? 127 : 126};
        uf_error_set(error, UF_CANNOT_RUN, "cannot run %s: %s", command->argv[0], win_reason());
    }
    if (pipe && pipe != INVALID_HANDLE_VALUE)
        CloseHandle(pipe);
    uf_arena_free(&arena);
    return ok;
}

void uf_end_like(uf_ending ending)
{
    win_lend_console();
    ExitProcess((UINT)ending.cause);
}

void uf_tell_parent(const char *format, ...)
{
    static HANDLE pipe;
    const char *channel = pipe ? NULL : getenv(CHANNEL_VARIABLE);
    if (channel)
        pipe = CreateFileA(channel, GENERIC_WRITE, 0, NULL, OPEN_EXISTING, 0, NULL);
    uf_arena arena = {0};
    va_list arguments;
    va_start(arguments, format);
    const char *line = uf_arena_printf(&arena, "%s\n", uf_arena_vprintf(&arena, format, arguments));
    va_end(arguments);
    WriteFile(pipe, line, (DWORD)strlen(line), &(DWORD){0}, NULL);
    uf_arena_free(&arena);
}
