// What runs before the main() of our programs, through the linker's --wrap.
#include "core/base/text.h"
#include "core/os/self.h"
#include "core/os/windows/win32.h"

#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.
int __real_main(int argc, char **argv);
int __wrap_main(void);

int __wrap_main(void)
{
    static uf_arena arena;
    char **argv = (char **)uf_self_arguments(&arena);
    int argc = 0;
    while (argv[argc])
        argc++;
    _setmode(_fileno(stdout), _O_BINARY);
    _setmode(_fileno(stderr), _O_BINARY);
    // A crash is reported by our parent, and must not wait in a dialogue.
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
    // cmd sets PROMPT, and Git's Bash MSYSTEM.
    uf_user_shell = getenv("MSYSTEM")  ? UF_SHELL_POSIX
                    : getenv("PROMPT") ? UF_SHELL_CMD
                                       : UF_SHELL_POWERSHELL;
    win_reclaim_console();
    atexit(win_lend_console);
    return __real_main(argc, argv);
}
// NOLINTEND(bugprone-reserved-identifier)
