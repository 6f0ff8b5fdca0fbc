// The console's code page, and Ctrl-C. Windows gives that to every process of the console, each on
// a new thread, so nothing has to be passed on.
#include "core/os/file.h"
#include "core/os/windows/win32.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

// Commands nest a few deep, and workers run side by side.
enum { MOST_FOLDERS = 64 };
// A child may have ended of a Ctrl-C before our own thread for it starts. One that comes this soon
// after the child's end was meant for the child.
enum { LATE_MS = 3000 };

static _Atomic(char *) folders[MOST_FOLDERS];
static _Atomic(ULONGLONG) lent_until; // in GetTickCount64's time
static UINT original_page;

static BOOL WINAPI on_control(DWORD event)
{
    if (GetTickCount64() < lent_until && (event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT))
        return TRUE;
    for (size_t i = 0; i < MOST_FOLDERS; i++) {
        const char *folder = atomic_exchange(&folders[i], NULL);
        if (folder)
            uf_remove_tree(folder);
    }
    SetConsoleOutputCP(original_page);
    return FALSE;
}

void win_lend_console(void)
{
    fflush(NULL);
    SetConsoleOutputCP(original_page);
    lent_until = UINT64_MAX;
}

void win_reclaim_console(void)
{
    static bool handled;
    if (!handled)
        handled = SetConsoleCtrlHandler(on_control, TRUE);
    original_page = GetConsoleOutputCP();
    SetConsoleOutputCP(CP_UTF8);
    lent_until = lent_until ? GetTickCount64() + LATE_MS : 0;
}

bool uf_has_terminal(void)
{
    HANDLE console = GetStdHandle(STD_ERROR_HANDLE);
    DWORD mode;
    return GetConsoleMode(console, &mode) &&
           SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

void win_temporary_add(const char *folder)
{
    char *copy = memcpy(uf_alloc(1, strlen(folder) + 1), folder, strlen(folder));
    for (size_t i = 0; i < MOST_FOLDERS; i++)
        if (atomic_compare_exchange_strong(&folders[i], &(char *){NULL}, copy))
            return;
    free(copy);
}

// The name is not freed: another thread may be comparing it.
void win_temporary_forget(const char *folder)
{
    for (size_t i = 0; i < MOST_FOLDERS; i++) {
        char *known = folders[i];
        if (known && strcmp(known, folder) == 0)
            atomic_compare_exchange_strong(&folders[i], &known, NULL);
    }
}
