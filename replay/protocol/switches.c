#include "replay/protocol/switches.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/self.h"

#include <string.h>

static const char *value_in(const char *setting)
{
    const char *equals = strchr(setting, '=');
    return equals ? equals + 1 : NULL;
}

static const char *recorded_value(const uf_header *recorded, const char *name)
{
    for (uint32_t i = 0; i < recorded->switch_count; i++)
        if (uf_same_switch(recorded->switches[i], name))
            return uf_switch_admitted_value(recorded->switches[i]);
    return NULL;
}

// NULL if the switch is to be unset.
static const char *worker_value(const uf_header *recorded, const char *const *changes,
                                const char *name)
{
    const char *value = getenv(name);
    value = value ? value : recorded_value(recorded, name);
    for (; changes && *changes; changes++)
        if (uf_same_switch(*changes, name))
            value = value_in(*changes);
    return value;
}

static void add_unlisted(uf_arena *arena, const char ***names, const char *setting)
{
    enum { MOST_NAMES = 256 };
    if (arrlenu(*names) >= MOST_NAMES || !uf_off_switch_registry(setting))
        return;
    for (size_t i = 0; i < arrlenu(*names); i++)
        if (uf_same_switch((*names)[i], setting))
            return;
    arrput(*names, uf_arena_printf(arena, "%.*s", (int)strcspn(setting, "="), setting));
}

// Of every switch that may have a value on either side, as an stb_ds array.
static const char **list_names(uf_arena *arena, const uf_header *recorded,
                               const char *const *changes)
{
    const char **names = NULL;
    for (size_t i = 0; uf_switch_at(i); i++)
        arrput(names, uf_switch_at(i)->name);
    for (; changes && *changes; changes++)
        add_unlisted(arena, &names, *changes);
    for (const char *const *own = uf_self_environment(); *own; own++)
        add_unlisted(arena, &names, *own);
    for (uint32_t i = 0; i < recorded->switch_count; i++)
        add_unlisted(arena, &names, recorded->switches[i]);
    return names;
}

void uf_switches_apply(uf_arena *arena, const char ***environment, const uf_header *recorded,
                       const char *const *changes, bool unfused)
{
    const char **names = list_names(arena, recorded, changes);
    for (size_t i = 0; i < arrlenu(names); i++) {
        const uf_switch *known = uf_find_switch(names[i]);
        const char *value = worker_value(recorded, changes, names[i]);
        value = unfused && known && known->role == UF_SWITCH_UNFUSES ? "1" : value;
        arrput(*environment, value ? uf_arena_printf(arena, "%s=%s", names[i], value) : names[i]);
    }
    arrfree(names);
}

bool uf_switches_differ(const uf_header *recorded, const char *const *changes)
{
    uf_arena arena = {0};
    const char **names = list_names(&arena, recorded, changes);
    bool differ = false;
    for (size_t i = 0; i < arrlenu(names) && !differ; i++) {
        const char *then = recorded_value(recorded, names[i]);
        const char *now = worker_value(recorded, changes, names[i]);
        differ = then && now ? strcmp(then, now) != 0 : then != now;
    }
    arrfree(names);
    uf_arena_free(&arena);
    return differ;
}

// The others say which device to use, where ggml's files are, or what it prints.
static bool may_change_results(const char *setting)
{
    static const char *const others[] = {"VISIBLE_DEVICES=", "_PATH=", "_DIR=", "_BACKTRACE",
                                         "_DEBUG_MARKERS="};
    bool other = !uf_starts_with(setting, "GGML_");
    for (size_t i = 0; i < UF_COUNT(others); i++)
        other |= strstr(setting, others[i]) != NULL;
    return !other;
}

void uf_name_overrides(const uf_header *recorded, uf_report *report)
{
    for (const char *const *own = uf_self_environment(); *own; own++) {
        bool overrides = may_change_results(*own);
        for (uint32_t i = 0; overrides && i < recorded->switch_count; i++)
            overrides = strcmp(recorded->switches[i], *own) != 0;
        if (overrides)
            uf_report_override(report, *own);
    }
}
