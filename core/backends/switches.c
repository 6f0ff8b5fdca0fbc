#include "core/backends/profile.h"
#include "core/base/text.h"

#include <stdio.h>
#include <string.h>

static size_t name_length(const char *setting)
{
    return strcspn(setting, "=");
}

bool uf_same_switch(const char *setting, const char *other)
{
    size_t length = name_length(setting);
    return length == name_length(other) && strncmp(setting, other, length) == 0;
}

const uf_switch *uf_switch_at(size_t index)
{
    for (const uf_backend_profile *const *profile = uf_backend_profiles; *profile; profile++)
        for (const uf_switch *known = (*profile)->switches; known && known->name; known++)
            if (index-- == 0)
                return known;
    return NULL;
}

const uf_switch *uf_find_switch(const char *setting)
{
    for (size_t i = 0; uf_switch_at(i); i++)
        if (uf_same_switch(uf_switch_at(i)->name, setting))
            return uf_switch_at(i);
    return NULL;
}

// Whether one of the name's words, which underscores divide, is among `words`.
static bool has_word(const char *setting, const char *words)
{
    for (const char *at = setting; at < setting + name_length(setting);) {
        char word[UF_LONGEST_SWITCH + 3];
        int length = (int)strcspn(at, "_=");
        snprintf(word, sizeof word, " %.*s ", length, at);
        if (strstr(words, word))
            return true;
        at += length + 1;
    }
    return false;
}

const char *uf_off_switch_registry(const char *setting)
{
    static const char off[] = " DISABLE DISABLED NO ";
    static const char others[] =
        " FILE FILES FILENAME PATH PATHS DIR DIRECTORY FOLDER LIB LIBRARY URL DUMP "
        "OUTPUT "                                                      // places
        " DEVICE DEVICES MASK LIST FILTER NAME NAMES OPS "             // lists
        " SIZE COUNT LIMIT THRESHOLD MIN MAX ABOVE BELOW LEVEL US MS " // numbers
        " LOG LOGS LOGGER LOGGING DEBUG TRACE STATS PROFILE PROFILING WARNING WARNINGS ";
    size_t length = name_length(setting);
    if (length > UF_LONGEST_SWITCH ||
        strspn(setting, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") != length ||
        !has_word(setting, off) || has_word(setting, others))
        return NULL;
    for (const uf_backend_profile *const *profile = uf_backend_profiles; *profile; profile++)
        if (uf_starts_with(setting, (*profile)->switch_prefix))
            return (*profile)->registry;
    return NULL;
}

const char *uf_switch_off(uf_arena *arena, const char *name)
{
    const uf_switch *known = uf_find_switch(name);
    return uf_arena_printf(arena, "%s=%d", name, !known || known->role != UF_SWITCH_ENABLES);
}

const char *uf_switch_admitted_value(const char *setting)
{
    const char *equals = strchr(setting, '='), *value = equals ? equals + 1 : NULL;
    if (!value || uf_find_switch(setting))
        return value;
    if (!uf_off_switch_registry(setting))
        return NULL;
    // A trace is untrusted, and an unknown switch might do anything with its text.
    return *value == '\0' || strcmp(value, "0") == 0 ? value : "1";
}
