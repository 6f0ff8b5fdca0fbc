#include "core/base/text.h"

#include <stdio.h>
#include <string.h>

// The length of the printable character at `at`, or 0.
static size_t printable(const unsigned char *at, size_t left)
{
    if (at[0] < 0x80)
        return at[0] >= 0x20 && at[0] != 0x7f;
    size_t length = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
    if (at[0] < 0xc2 || at[0] > 0xf4 || length > left)
        return 0;
    uint32_t code = at[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    static const uint32_t lowest[] = {0, 0, 0xa0, 0x800, 0x10000};
    bool invalid = code < lowest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff);
    bool layout = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return invalid || layout ? 0 : length;
}

char *uf_text_clean_n(uf_arena *arena, const char *bytes, size_t size)
{
    const unsigned char *in = (const unsigned char *)bytes;
    size_t needed = 1;
    for (size_t i = 0; i < size;) {
        size_t length = printable(in + i, size - i);
        needed += length ? length : 4;
        i += length ? length : 1;
    }
    char *text = uf_arena_alloc(arena, 1, needed), *out = text;
    for (size_t i = 0; i < size;) {
        size_t length = printable(in + i, size - i);
        if (length)
            memcpy(out, in + i, length);
        else
            snprintf(out, 5, "\\x%02x", in[i]);
        out += length ? length : 4;
        i += length ? length : 1;
    }
    return text;
}

char *uf_text_clean(uf_arena *arena, const char *text)
{
    return uf_text_clean_n(arena, text, strlen(text));
}

char *uf_text_size(uf_arena *arena, uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < UF_COUNT(units); unit++)
        value /= 1024;
    return uf_arena_printf(arena, "%.*f %s", unit ? 1 : 0, value, units[unit]);
}

char *uf_text_shell(uf_arena *arena, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";
    if (*word && !word[strspn(word, plain)])
        return uf_arena_text(arena, word);
    char *text = uf_arena_alloc(arena, 1, 4 * strlen(word) + 3), *out = text;
    *out++ = '\'';
    for (; *word; word++) {
        if (*word == '\'')
            out = stpcpy(out, "'\\'");
        *out++ = *word;
    }
    *out = '\'';
    return text;
}

void uf_print_message(const char *message)
{
    uf_arena arena = {0};
    char *text = uf_arena_text(&arena, message);
    const char *lead = "unfuse: ";
    for (char *line; (line = strsep(&text, "\n")); lead = "  ")
        fprintf(stderr, "%s%s\n", lead, uf_text_clean(&arena, line));
    uf_arena_free(&arena);
}

bool uf_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

const char *uf_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
