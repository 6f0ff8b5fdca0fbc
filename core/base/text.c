#include "core/base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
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

char *uf_text_append(uf_arena *arena, const char *list, const char *separator, const char *item)
{
    return uf_arena_printf(arena, "%s%s%s", list, *list ? separator : "", item);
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

uf_shell uf_user_shell;

// Within quotes, `special` becomes `escaped`.
static char *quoted(uf_arena *arena, const char *word, char quote, char special,
                    const char *escaped)
{
    char *text = uf_arena_alloc(arena, 1, strlen(escaped) * strlen(word) + 3), *out = text;
    *out++ = quote;
    for (; *word; word++)
        out += *word == special ? sprintf(out, "%s", escaped) : sprintf(out, "%c", *word);
    *out = quote;
    return text;
}

char *uf_text_shell(uf_arena *arena, const char *word)
{
#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.:"
    if (*word && !word[strspn(word, uf_user_shell == UF_SHELL_POSIX ? PLAIN ",@%" : PLAIN "\\")])
        return uf_arena_text(arena, word);
    if (uf_user_shell == UF_SHELL_POSIX)
        return quoted(arena, word, '\'', '\'', "'\\''");
    if (uf_user_shell == UF_SHELL_POWERSHELL && strpbrk(word, "$`\""))
        return quoted(arena, word, '\'', '\'', "''");
    // This form serves both of Windows' shells. A last backslash would take the quote for text.
    size_t length = strlen(word);
    word = length && word[length - 1] == '\\'
               ? uf_arena_printf(arena, "%.*s/", (int)length - 1, word)
               : word;
    return uf_user_shell == UF_SHELL_CMD && strchr(word, '%')
               ? quoted(arena, word, '"', '%', "\"^%\"")
               : quoted(arena, word, '"', '"', "\"\"");
}

void uf_print_message(const char *message)
{
    uf_arena arena = {0};
    char *text = uf_arena_text(&arena, message);
    const char *lead = "unfuse: ";
    for (char *line; (line = uf_next_part(&text, "\n")); lead = "  ")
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

bool uf_name_starts_with(const char *text, const char *prefix)
{
    while (*prefix && tolower((unsigned char)*text) == tolower((unsigned char)*prefix))
        text++, prefix++;
    return !*prefix;
}

bool uf_same_name(const char *a, const char *b)
{
    return uf_name_starts_with(a, b) && !a[strlen(b)];
}

bool uf_name_contains(const char *text, const char *part)
{
    while (*text && !uf_name_starts_with(text, part))
        text++;
    return *text || !*part;
}

char *uf_next_part(char **rest, const char *separators)
{
    char *part = *rest ? *rest + strspn(*rest, separators) : NULL;
    if (!part || !*part)
        return NULL;
    char *end = part + strcspn(part, separators);
    *rest = *end ? end + 1 : end;
    *end = '\0';
    return part;
}

bool uf_version_before(const char *version, const char *other)
{
    for (char *a_end, *b_end;; version = a_end + (*a_end == '.'), other = b_end + (*b_end == '.')) {
        unsigned long a = strtoul(version, &a_end, 10), b = strtoul(other, &b_end, 10);
        if (a != b || (*a_end != '.' && *b_end != '.'))
            return a < b;
    }
}

size_t uf_length_within(const char *text, size_t limit)
{
    const char *end = memchr(text, '\0', limit);
    return end ? (size_t)(end - text) : limit;
}
