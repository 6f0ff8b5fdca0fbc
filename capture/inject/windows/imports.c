// Does on Windows what preloading does on Linux: each import whose name the capture library exports
// is pointed at the capture library. That is repeated for DLLs that are loaded later, and the
// library is put into child processes too.
//
// No hooking library is used: all calls of interest cross from one DLL to another, so no code has
// to be patched.
#include "capture/inject/windows/imports.h"

#include "capture/inject/imports.h"
#include "capture/inject/lookups.h"
#include "capture/inject/session.h"
#include "core/base/text.h"
#include "core/os/file.h"
#include "core/os/self.h"

#include <string.h>

static HMODULE ourselves;
static void patch_modules(void);

static void library_loaded(uf_call *call)
{
    if (!uf_call_forward(call).pointer)
        return;
    DWORD last = GetLastError();
    patch_modules();
    SetLastError(last);
}

// The child is made suspended, so that the library is there before it starts.
static void start_child(uf_call *call, int flags_place)
{
    uf_word *flags = (uf_word *)&call->stack[flags_place - 4];
    const PROCESS_INFORMATION *child = uf_call_argument(call, flags_place + 4).pointer;
    bool suspended = flags->number & CREATE_SUSPENDED;
    flags->number |= CREATE_SUSPENDED;
    if (!(BOOL)uf_call_forward(call).number)
        return;
    uf_arena arena = {0};
    win_inject(child, win_module_path(&arena, ourselves));
    uf_arena_free(&arena);
    if (!suspended)
        ResumeThread(child->hThread);
}

static void create_process(uf_call *call)
{
    start_child(call, 5);
}

static void create_process_as_user(uf_call *call)
{
    start_child(call, 6);
}

static void look_up(uf_call *call);

static const struct {
    const char *name;
    uf_handler *handler;
} system_hooks[] = {
    {"LoadLibraryA", library_loaded},   {"LoadLibraryW", library_loaded},
    {"LoadLibraryExA", library_loaded}, {"LoadLibraryExW", library_loaded},
    {"GetProcAddress", look_up},        {"CreateProcessA", create_process},
    {"CreateProcessW", create_process}, {"CreateProcessAsUserW", create_process_as_user},
};

// What the code at `user` is to get instead of `real`, which `from` exports under `name`.
static uf_function replacement(const void *user, HMODULE from, const char *name, uf_function real)
{
    uf_function hook = NULL;
    if (uf_is_thunk(real) || uf_self_holds((uf_word){.function = real}.pointer))
        return real;
    for (size_t i = 0; i < UF_COUNT(system_hooks); i++)
        if (strcmp(name, system_hooks[i].name) == 0)
            hook = uf_thunk_for(system_hooks[i].handler, real);
    if (from && from == GetModuleHandleW(WIN_VULKAN))
        hook = win_vulkan_hook(name);
    // Such a hook finds the real function by its caller, and must not come up with another.
    uf_function exported = hook ? NULL : (uf_function)GetProcAddress(ourselves, name);
    void *library = exported ? uf_self_find_library(name, user) : NULL;
    if (library && (uf_function)GetProcAddress(library, name) == real)
        hook = exported;
    return hook ? hook : real;
}

uf_function uf_import_find(const char *name, const void *caller)
{
    // The library is pinned, so that the answer stays good.
    HMODULE library = uf_self_find_library(name, caller);
    DWORD flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    return library && GetModuleHandleExW(flags, (void *)library, &library)
               ? (uf_function)GetProcAddress(library, name)
               : NULL;
}

static void look_up(uf_call *call)
{
    uf_word name = uf_call_argument(call, 1);
    if (IS_INTRESOURCE(name.number))
        return;
    if (strcmp(name.pointer, "ggml_backend_init") == 0) {
        uf_module_entry_wanted(call);
    } else if (uf_call_forward(call).function) {
        DWORD last = GetLastError();
        call->result.function = replacement(uf_call_origin(call), uf_call_argument(call, 0).pointer,
                                            name.pointer, call->result.function);
        SetLastError(last);
    }
}

static void patch_import(HMODULE module, const IMAGE_IMPORT_DESCRIPTOR *import)
{
    static SRWLOCK protection;
    char *base = (char *)module;
    HMODULE from = GetModuleHandleA(base + import->Name);
    uf_function *slot = (uf_function *)(base + import->FirstThunk);
    for (const ULONGLONG *entry = (void *)(base + import->OriginalFirstThunk); *entry;
         entry++, slot++) {
        // A slot is not filled in yet while another thread is loading the module.
        if (IMAGE_SNAP_BY_ORDINAL64(*entry) || (ULONGLONG)*slot == *entry)
            continue;
        uf_function hook =
            replacement(base, from, ((IMAGE_IMPORT_BY_NAME *)(base + *entry))->Name, *slot);
        if (hook == *slot)
            continue;
        // The table may share its page with code.
        MEMORY_BASIC_INFORMATION page;
        AcquireSRWLockExclusive(&protection);
        VirtualQuery(slot, &page, sizeof page);
        DWORD before,
            writable = page.Protect >= PAGE_EXECUTE ? PAGE_EXECUTE_READWRITE : PAGE_READWRITE;
        if (VirtualProtect(slot, sizeof *slot, writable, &before)) {
            *slot = hook;
            VirtualProtect(slot, sizeof *slot, before, &before);
        }
        ReleaseSRWLockExclusive(&protection);
    }
}

// Drivers and the rest of Windows stay as they are. The C runtimes start processes for system().
static bool is_to_be_patched(HMODULE module)
{
    uf_arena arena = {0};
    wchar_t windows[MAX_PATH] = L"";
    GetWindowsDirectoryW(windows, MAX_PATH);
    const char *path = win_module_path(&arena, module), *name = uf_base_name(path);
    bool wanted =
        module == GetModuleHandleW(NULL) || uf_same_name(name, "ucrtbase.dll") ||
        uf_same_name(name, "msvcrt.dll") ||
        !uf_name_starts_with(path, uf_arena_printf(&arena, "%s/", win_plain_path(&arena, windows)));
    uf_arena_free(&arena);
    return wanted && module != ourselves && module != GetModuleHandleW(WIN_VULKAN);
}

// A module that was unloaded and loaded again looks the same, so all are gone through each time.
static void patch_modules(void)
{
    HMODULE modules[WIN_MOST_MODULES], held;
    for (size_t i = 0, count = win_modules(modules); i < count; i++) {
        // Another thread may be unloading it.
        if (!GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, (void *)modules[i], &held))
            continue;
        if (is_to_be_patched(held))
            for (const IMAGE_IMPORT_DESCRIPTOR *import = win_imports(held); import->Name; import++)
                if (import->OriginalFirstThunk)
                    patch_import(held, import);
        FreeLibrary(held);
    }
}

// ggml's objects point into the library, so it is never unloaded.
__attribute__((constructor)) static void attach(void)
{
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       (void *)&ourselves, &ourselves);
    if (getenv(UF_ENV_OUTPUT))
        patch_modules();
}
