#include "replay/verdict/post_mortem.h"

#include "core/base/text.h"
#include "core/os/file.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FRAMES = 6 };

static const char digits[] = "0123456789";

// What follows "FILE.cpp:12: ", which is how ggml_abort starts its line; or NULL.
static const char *after_location(const char *line)
{
    static const char *const endings[] = {".c:", ".cpp:", ".cu:", ".cuh:", ".h:", ".m:"};
    for (size_t i = 0; i < UF_COUNT(endings); i++) {
        const char *at = strstr(line, endings[i]);
        at = at ? at + strlen(endings[i]) : "";
        if (strspn(at, digits) && uf_starts_with(at + strspn(at, digits), ": "))
            return at + strspn(at, digits) + 2;
    }
    return NULL;
}

static const char *likely_reason(char *log)
{
    static const char *const keywords[] = {"ASSERT",  "ssertion", "what():", "fatal",
                                           "corrupt", "alloc(",   "free(",   "rror"};
    const char *best = "";
    size_t rank = UF_COUNT(keywords);
    for (const char *line; (line = uf_next_part(&log, "\r\n"));) {
        for (size_t i = 0; i <= rank && i < UF_COUNT(keywords); i++) {
            if (strstr(line, keywords[i]) || (i == 0 && after_location(line))) {
                best = line + strspn(line, " \t");
                rank = i;
            }
        }
    }
    return best;
}

// An assertion's numbers are part of its text; those of any other message are sizes or addresses.
static const char *gist_of(uf_arena *arena, const char *reason)
{
    char *gist = uf_arena_text(arena, after_location(reason) ? after_location(reason) : reason);
    if (strstr(gist, "ASSERT") || strstr(gist, "ssertion"))
        return gist;
    char *to = gist;
    for (const char *from = gist; *from;) {
        bool number = isdigit((unsigned char)*from);
        size_t length = number ? strspn(from, "0123456789abcdefx") : 1;
        *to++ = (char)(number ? '#' : *from);
        from += length;
    }
    *to = '\0';
    return gist;
}

// Enough of a C++ symbol to search for: "_ZL4stepPi" is "step", and "_ZN2vk4waitEv" is "vk::wait".
static const char *plain_name(uf_arena *arena, const char *symbol)
{
    if (!uf_starts_with(symbol, "_Z"))
        return uf_text_clean_n(arena, symbol, strcspn(symbol, "."));
    const char *at = symbol + 2, *name = "";
    bool nested = *at == 'N';
    at += strspn(at, "NKL");
    for (char *rest; isdigit((unsigned char)*at) && (nested || !*name);) {
        size_t length = strtoul(at, &rest, 10);
        length = uf_length_within(rest, length);
        name = uf_arena_printf(arena, "%s%s%.*s", name, *name ? "::" : "", (int)length, rest);
        at = rest + length;
    }
    return *name ? name : symbol;
}

static bool is_runtime(const char *library)
{
    static const char *const names[] = {"libc.so", "libstdc++", "libgcc_s", "ucrtbase", "msvcrt"};
    for (size_t i = 0; i < UF_COUNT(names); i++)
        if (uf_name_starts_with(library, names[i]))
            return true;
    return false;
}

// Also gives the function that called ggml_abort, if that has a name.
static const char **read_frames(uf_arena *arena, char *text, const char **asserting)
{
    const char **frames = UF_NEW(arena, const char *, MOST_FRAMES + 1);
    size_t count = 0;
    bool aborting = false;
    for (char *line; count < MOST_FRAMES && (line = uf_next_part(&text, "\n"));) {
        const char *library = uf_next_part(&line, "\t"), *offset = uf_next_part(&line, "\t");
        const char *symbol = uf_next_part(&line, "\t");
        const char *name = symbol ? plain_name(arena, symbol) : "";
        // The recorder's hooks stand between ggml's own functions.
        if (!offset || (count == 0 && is_runtime(library)) || strstr(library, "libunfuse"))
            continue;
        if (count && uf_starts_with(library, "unfuse-worker"))
            break;
        if (aborting)
            *asserting = name;
        aborting = strcmp(name, "ggml_abort") == 0;
        if (!aborting)
            frames[count++] =
                uf_arena_printf(arena, "%s%s%s+%s", name, *name ? " in " : "", library, offset);
    }
    return frames;
}

uf_post_mortem uf_examine_remains(uf_arena *arena, const char *log, const char *frames)
{
    uf_error ignored;
    const char *line = likely_reason(uf_read_file(arena, log, NULL, &ignored)), *function = "";
    uf_post_mortem found = {
        line,
        gist_of(arena, line),
        {"", ""},
        read_frames(arena, uf_read_file(arena, frames, NULL, &ignored), &function)};
    const char *text = after_location(line);
    if (!text)
        return found;
    // The path is that on the machine that built it.
    char *path = uf_arena_printf(arena, "%.*s", (int)(text - line - 2), line);
    *strrchr(path, ':') = '\0';
    for (char *c = path; (c = strchr(c, '\\'));)
        *c = '/';
    for (const char *at = path; (at = strstr(at, "ggml/src/")); at++)
        found.source = (uf_source_place){at, function};
    found.reason =
        strchr(path, ' ') && !*found.source.file ? line : line + (uf_base_name(path) - path);
    return found;
}
