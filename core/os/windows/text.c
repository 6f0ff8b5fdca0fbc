// Text and paths as Windows takes them.
#include "core/os/windows/win32.h"

#include <string.h>

wchar_t *win_wide(uf_arena *arena, const char *text)
{
    DWORD last = GetLastError();
    size_t room = strlen(text) + 1;
    wchar_t *wide = UF_NEW(arena, wchar_t, room);
    MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, (int)room);
    SetLastError(last);
    return wide;
}

char *win_narrow(uf_arena *arena, const wchar_t *text)
{
    DWORD last = GetLastError();
    size_t room = 3 * wcslen(text) + 1;
    char *narrow = UF_NEW(arena, char, room);
    WideCharToMultiByte(CP_UTF8, 0, text, -1, narrow, (int)room, NULL, NULL);
    SetLastError(last);
    return narrow;
}

wchar_t *win_path(uf_arena *arena, const char *path)
{
    static const wchar_t drive[] = L"\\\\?\\", share[] = L"\\\\?\\UNC";
    DWORD last = GetLastError();
    wchar_t *given = win_wide(arena, path);
    DWORD room = GetFullPathNameW(given, 0, NULL, NULL);
    wchar_t *full = UF_NEW(arena, wchar_t, UF_COUNT(share) + room) + UF_COUNT(share);
    bool resolved = room && GetFullPathNameW(given, room, full, NULL) < room;
    SetLastError(last);
    if (!resolved)
        return given;
    size_t length = wcslen(full);
    if (length > 3 && full[length - 1] == L'\\')
        full[length - 1] = L'\0';
    bool remote = full[0] == L'\\';
    // A device, such as NUL, or a path that has this form already.
    if (remote && (full[2] == L'.' || full[2] == L'?') && full[3] == L'\\')
        return full;
    size_t prefix = wcslen(remote ? share : drive);
    return memcpy(full + remote - prefix, remote ? share : drive, prefix * sizeof *full);
}

char *win_plain_path(uf_arena *arena, const wchar_t *path)
{
    char *plain = win_narrow(arena, path);
    for (char *slash = plain; (slash = strchr(slash, '\\'));)
        *slash = '/';
    if (strncmp(plain, "//?/UNC/", 8) == 0) {
        plain[6] = '/';
        return plain + 6;
    }
    return strncmp(plain, "//?/", 4) == 0 ? plain + 4 : plain;
}

const char *win_reason(void)
{
    static _Thread_local char reason[512];
    wchar_t words[160];
    DWORD number = GetLastError();
    DWORD length = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, NULL,
                                  number, 0, words, UF_COUNT(words), NULL);
    while (length && wcschr(L". \r\n", words[length - 1]))
        length--;
    int size =
        WideCharToMultiByte(CP_UTF8, 0, words, (int)length, reason, sizeof reason - 1, NULL, NULL);
    reason[size] = '\0';
    SetLastError(number);
    return size ? reason : "an error of Windows";
}
