// DLLs. As with dlsym, a search in a library goes on in those that it imports.
#include "core/os/self.h"
#include "core/os/thunk.h"
#include "core/os/windows/win32.h"

#include <psapi.h>
#include <string.h>

HMODULE win_module_at(const void *address)
{
    HMODULE module = NULL;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS |
                           GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                       address, &module);
    return address ? module : NULL;
}

const IMAGE_IMPORT_DESCRIPTOR *win_imports(HMODULE module)
{
    static const IMAGE_IMPORT_DESCRIPTOR none;
    const char *base = (const char *)module;
    const IMAGE_NT_HEADERS *headers =
        (const void *)(base + ((const IMAGE_DOS_HEADER *)base)->e_lfanew);
    DWORD at =
        headers->OptionalHeader.Magic == IMAGE_NT_OPTIONAL_HDR64_MAGIC
            ? headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress
            : 0;
    return at ? (const void *)(base + at) : &none;
}

size_t win_modules(HMODULE modules[WIN_MOST_MODULES])
{
    DWORD size = 0;
    K32EnumProcessModules(GetCurrentProcess(), modules, WIN_MOST_MODULES * sizeof *modules, &size);
    return UF_MIN(size / sizeof *modules, (size_t)WIN_MOST_MODULES);
}

char *win_module_path(uf_arena *arena, HMODULE module)
{
    for (DWORD room = MAX_PATH;; room *= 8) {
        wchar_t *path = UF_NEW(arena, wchar_t, room);
        if (GetModuleFileNameW(module, path, room) < room)
            return win_plain_path(arena, path);
    }
}

// The queued call runs when the system has loaded the program's DLLs. kernel32 lies at one address
// in all processes of one width.
bool win_inject(const PROCESS_INFORMATION *child, const char *library)
{
    uf_arena arena = {0};
    const wchar_t *path = win_path(&arena, library);
    size_t size = (wcslen(path) + 1) * sizeof *path;
    BOOL narrow = FALSE;
    IsWow64Process(child->hProcess, &narrow);
    void *there =
        narrow ? NULL : VirtualAllocEx(child->hProcess, NULL, size, MEM_COMMIT, PAGE_READWRITE);
    uf_function load =
        (uf_function)GetProcAddress(GetModuleHandleW(L"kernel32.dll"), "LoadLibraryW");
    bool ok = there && WriteProcessMemory(child->hProcess, there, path, size, NULL) &&
              QueueUserAPC((PAPCFUNC)load, child->hThread, (ULONG_PTR)there);
    uf_arena_free(&arena);
    return ok;
}

void *uf_library_open(const char *path, uf_error *error)
{
    uf_arena arena = {0};
    // With a folder, the library's own imports are looked for there first.
    HMODULE library = strpbrk(path, "/\\") ? LoadLibraryExW(win_path(&arena, path), NULL,
                                                            LOAD_WITH_ALTERED_SEARCH_PATH)
                                           : LoadLibraryW(win_wide(&arena, path));
    if (!library)
        uf_error_set(error, UF_CANNOT_RUN, "cannot load %s: %s", path, win_reason());
    uf_arena_free(&arena);
    return library;
}

// The first of a module and its imports, breadth first, that exports the name.
static HMODULE exporter(HMODULE first, const char *name)
{
    enum { MOST = 32 };
    HMODULE queue[MOST] = {first};
    size_t count = first != NULL;
    for (size_t i = 0; i < count; i++) {
        if (GetProcAddress(queue[i], name))
            return queue[i];
        for (const IMAGE_IMPORT_DESCRIPTOR *import = win_imports(queue[i]);
             import->Name && count < MOST; import++) {
            HMODULE next = GetModuleHandleA((const char *)queue[i] + import->Name);
            for (size_t seen = 0; seen < count; seen++)
                next = queue[seen] == next ? NULL : next;
            if (next)
                queue[count++] = next;
        }
    }
    return NULL;
}

// Windows has no global scope. What Linux finds there for us is the capture library.
uf_function uf_library_function(void *library, const char *name)
{
    HMODULE module = library ? exporter(library, name) : GetModuleHandleW(L"libunfuse.dll");
    return module ? (uf_function)GetProcAddress(module, name) : NULL;
}

const char *uf_library_path(uf_function function)
{
    static SRWLOCK lock;
    static uf_arena paths;
    HMODULE module = win_module_at((uf_word){.function = function}.pointer);
    uf_arena arena = {0};
    const char *path = module ? win_module_path(&arena, module) : NULL;
    AcquireSRWLockExclusive(&lock);
    path = path ? uf_arena_text(&paths, path) : NULL;
    ReleaseSRWLockExclusive(&lock);
    uf_arena_free(&arena);
    return path;
}

bool uf_self_holds(const void *address)
{
    static const char here;
    return win_module_at(address) == win_module_at(&here);
}

void *uf_self_find_library(const char *name, const void *caller)
{
    HMODULE modules[WIN_MOST_MODULES];
    HMODULE found = uf_self_holds(caller) ? NULL : exporter(win_module_at(caller), name);
    for (size_t i = 0, count = found ? 0 : win_modules(modules); !found && i < count; i++)
        if (!uf_self_holds(modules[i]) && GetProcAddress(modules[i], name))
            found = modules[i];
    return found;
}

uf_function uf_self_function(const char *name)
{
    return uf_library_function(NULL, name);
}
