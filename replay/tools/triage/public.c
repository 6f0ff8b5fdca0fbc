#include "replay/tools/triage/public.h"

#include "core/base/text.h"
#include "core/os/file.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define HIDDEN "..."
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

enum { LONGEST_FLAG = 40 };

static bool is_among(uf_arena *arena, const char *word, const char *words)
{
    return !strchr(word, ' ') && uf_name_contains(words, uf_arena_printf(arena, " %s ", word));
}

static bool is_number(const char *word)
{
    char *end;
    (void)strtod(word, &end);
    return end > word && !*end && !word[strspn(word, DIGITS "+-.e")];
}

static bool is_keyword(uf_arena *arena, const char *word)
{
    for (uf_type_id type = 0; type < UF_TYPE_UNKNOWN; type++)
        if (uf_same_name(word, uf_type_of(type).name))
            return true;
    // Devices have a number.
    const char *stem = uf_arena_printf(arena, "%.*s", (int)strspn(word, LETTERS), word);
    return !word[strlen(stem) + strspn(word + strlen(stem), DIGITS)] &&
           is_among(arena, stem,
                    " on off auto all true false none layer row tensor linear yarn mean cls last "
                    "rank cpu vulkan cuda ");
}

// A list of numbers and keywords.
static bool is_public_value(uf_arena *arena, const char *value)
{
    char *rest = uf_arena_text(arena, value);
    bool known = *value != '/';
    for (const char *part; known && (part = uf_next_part(&rest, ",/"));)
        known = is_number(part) || is_keyword(arena, part);
    return known;
}

static bool is_name(const char *word)
{
    size_t dashes = strspn(word, "-");
    return dashes <= 2 && isalpha((unsigned char)word[dashes]) && strlen(word) <= LONGEST_FLAG &&
           !word[strspn(word, LETTERS DIGITS "-_")];
}

// Whether the next word is the user's text, even if it looks like a flag or a number.
static bool takes_text(uf_arena *arena, const char *program, const char *flag)
{
    const char *name = flag + strspn(flag, "-");
    // A benchmark's -p is a number of tokens.
    if (strcmp(name, "p") == 0)
        return !uf_name_contains(program, "bench");
    return is_among(arena, name,
                    " prompt sys system-prompt reverse-prompt in-prefix in-suffix api-key hft "
                    "hf-token token key password secret ") ||
           (strcmp(name, "r") == 0 && !uf_name_contains(program, "bench"));
}

// Which tensors go to which device is often the trigger, and names only parts of the model.
static const char *value_of(uf_arena *arena, const char *program, const char *flag,
                            const char *value)
{
    bool places = strcmp(flag, "-ot") == 0 || strcmp(flag, "--override-tensor") == 0;
    return !takes_text(arena, program, flag) &&
                   (places ? strchr(value, '=') != NULL : is_public_value(arena, value))
               ? uf_text_shell(arena, value)
               : HIDDEN;
}

static const char *name_in(uf_arena *arena, const char *setting)
{
    return uf_arena_printf(arena, "%.*s", (int)strcspn(setting, "="), setting);
}

const char *uf_public_command(uf_arena *arena, const uf_header *header)
{
    const char *program = header->argc ? uf_base_name(header->argv[0]) : "?";
    const char *text = program, *flag = NULL, *last = "";
    for (uint32_t i = 1; i < header->argc; i++) {
        const char *word = header->argv[i], *name = name_in(arena, word), *shown = HIDDEN;
        const char *value = word[strlen(name)] ? word + strlen(name) + 1 : NULL;
        bool is_flag = *name == '-' && is_name(name);
        if (strcmp(word, "--") == 0 && !(flag && takes_text(arena, program, flag)))
            return uf_arena_printf(arena, "%s -- " HIDDEN, text);
        if (flag && (!is_flag || takes_text(arena, program, flag)))
            shown = value_of(arena, program, flag, word);
        else if (is_flag && !value)
            shown = word;
        else if (is_flag || (value && is_name(name) && is_public_value(arena, value)))
            shown = uf_arena_printf(arena, "%s=%s", name, value_of(arena, program, name, value));
        flag = shown == word ? word : NULL;
        if (strcmp(shown, HIDDEN) != 0 || strcmp(last, HIDDEN) != 0)
            text = uf_arena_printf(arena, "%s %s", text, shown);
        last = shown;
    }
    return text;
}

const char *uf_public_setting(uf_arena *arena, const char *setting)
{
    const char *equals = strchr(setting, '=');
    return !equals || is_public_value(arena, equals + 1)
               ? setting
               : uf_arena_printf(arena, "%s=" HIDDEN, name_in(arena, setting));
}

static bool is_absolute(const char *at)
{
    bool drive = isalpha((unsigned char)at[0]) && at[1] == ':' && (at[2] == '/' || at[2] == '\\');
    return drive || (at[0] == '/' && at[1] && at[1] != ' ');
}

// A path ends at a space, unless it is known to hold one.
static size_t path_length(const uf_catalog *catalog, const char *at)
{
    size_t known = 0;
    for (uint32_t i = 0; i <= catalog->model_count; i++) {
        const char *path = i ? catalog->models[i - 1].path : catalog->build.library;
        size_t common = 0;
        while (path[common] && path[common] == at[common])
            common++;
        known = UF_MAX(known, common);
    }
    return known + strcspn(at + known, " ");
}

const char *uf_public_text(uf_arena *arena, const uf_catalog *catalog, const char *text)
{
    char *result = uf_arena_alloc(arena, 1, strlen(text) + 1), *out = result;
    for (const char *at = text; *at;) {
        if ((at == text || strchr(" '\"(=", at[-1])) && is_absolute(at))
            for (const char *c = at, *end = at + path_length(catalog, at); c < end; c++)
                at = *c == '/' || *c == '\\' ? c + 1 : at;
        if (*at)
            *out++ = *at++;
    }
    return result;
}
