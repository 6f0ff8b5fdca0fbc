#include "cli/cli.h"
#include "core/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define REPLAY(member) offsetof(uf_replay_options, member)

static const cli_option replay_options[] = {
    {"--ggml", 0, CLI_TEXT, REPLAY(ggml), "DIR",
     "run in this ggml: an install prefix, a build tree or the library"},
    {"--backend", 0, CLI_TEXT, REPLAY(backend), "NAME",
     "the ggml backend to use in place of the recorded GPU"},
    {"--device", 0, CLI_TEXT, REPLAY(device), "N", "the device to run on, from 0"},
    {"--model", 0, CLI_TEXT, REPLAY(model), "GGUF", "where the model is now"},
    {"--random-weights", 0, CLI_FLAG, REPLAY(random_weights), NULL,
     "make up the weights, and all data that the trace lacks"},
    {"--graphs", 0, CLI_WINDOW, REPLAY(graphs), "A-B", "check only these graphs"},
    {"--engine", 0, CLI_ENGINE, REPLAY(engine), "NAME", "ggml, recorded, builtin or reference"},
    {"--kernel", 0, CLI_LIST, REPLAY(kernels), "NAME=FILE",
     "replace a kernel with a GLSL or SPIR-V file"},
    {"--variant", 0, CLI_TEXT, REPLAY(variant), "NAME=MASK", "set a kernel's variant mask"},
    {"--no-fuse", 0, CLI_LIST, REPLAY(no_fuse), "NAME,...",
     "turn off these fusions of the builtin engine"},
    {"--reschedule", 0, CLI_FLAG, REPLAY(reschedule), NULL,
     "let the build's scheduler order and lay out each graph anew"},
    {"--no-validation", 0, CLI_FLAG, REPLAY(no_validation), NULL,
     "leave the Vulkan validation layer off"},
    {"--verbose", 'v', CLI_FLAG, REPLAY(verbose), NULL,
     "show fusion decisions and the replay processes' logs"},
    {0},
};

// Holds what replay_options cannot take as it is typed.
typedef struct common_values {
    bool json, help;
    cli_number timeout, jobs;
} common_values;

static const cli_option worker_options[] = {
    {"--timeout", 0, CLI_NUMBER, offsetof(common_values, timeout), "SECONDS",
     "report a hang after this long without progress (300)"},
    {"--jobs", 'j', CLI_NUMBER, offsetof(common_values, jobs), "N",
     "run at most N replay processes at once (as many as fit)"},
    {0},
};
static const cli_option json_option[] = {
    {"--json", 0, CLI_FLAG, offsetof(common_values, json), NULL, "print one JSON object"},
    {0},
};
static const cli_option help_option[] = {
    {"--help", 'h', CLI_FLAG, offsetof(common_values, help), NULL, "show this"},
    {0},
};

typedef struct table {
    const cli_option *options;
    void *values;
} table;

enum { TABLE_COUNT = 5 };

static void list_tables(const cli_command *command, cli_call *call, common_values *common,
                        table tables[TABLE_COUNT])
{
    tables[0] = (table){command->options, call->values};
    tables[1] = (table){command->replays ? replay_options : NULL, &call->replay};
    tables[2] = (table){command->replays ? worker_options : NULL, common};
    tables[3] = (table){command->has_json ? json_option : NULL, common};
    tables[4] = (table){help_option, common};
}

// Leaves `text` after the digits.
static bool take_number(const char **text, uint64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoull(*text, &end, 10);
    bool ok = isdigit((unsigned char)**text) && errno == 0 && *value <= INT64_MAX;
    *text = end;
    return ok;
}

static bool take_window(const char *text, uf_window *window)
{
    *window = (uf_window){.limited = true};
    if (!take_number(&text, &window->first))
        return false;
    window->last = *text ? INT64_MAX : window->first;
    if (*text && (*text++ != '-' || (*text && !take_number(&text, &window->last))))
        return false;
    return !*text && window->first <= window->last;
}

static void append(uf_arena *arena, const char *const **list, const char *word)
{
    size_t count = 0;
    while (*list && (*list)[count])
        count++;
    const char **longer = UF_NEW(arena, const char *, count + 2);
    for (size_t i = 0; i < count; i++)
        longer[i] = (*list)[i];
    longer[count] = word;
    *list = longer;
}

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1];
}

// `rest` is at the word after the option; `value` is what followed its "=", or NULL.
static bool take_option(uf_arena *arena, const cli_option *option, void *field, const char *value,
                        char ***rest, uf_error *error)
{
    if (option->kind == CLI_FLAG) {
        *(bool *)field = true;
        return !value || uf_fail(error, UF_BAD_INPUT, "%s takes no value", option->name);
    }
    if (!value && **rest && !uf_starts_with(**rest, "--"))
        value = *(*rest)++;
    if (!value || !*value)
        return uf_fail(error, UF_BAD_INPUT, "%s needs a value: %s", option->name, option->value);

    const char *end = value;
    switch (option->kind) {
    case CLI_NUMBER:
        ((cli_number *)field)->given = true;
        return (take_number(&end, &((cli_number *)field)->value) && !*end) ||
               uf_fail(error, UF_BAD_INPUT, "%s takes a whole number, not '%s'", option->name,
                       value);
    case CLI_ENGINE:
        return uf_engine_by_name(value, field, error);
    case CLI_WINDOW:
        return take_window(value, field) ||
               uf_fail(error, UF_BAD_INPUT, "%s takes graph numbers such as 5 or 5-8, not '%s'",
                       option->name, value);
    case CLI_LIST:
    case CLI_WORDS:
        append(arena, field, value);
        while (option->kind == CLI_WORDS && **rest && !is_option(**rest))
            append(arena, field, *(*rest)++);
        return true;
    default:
        *(const char **)field = value;
        return true;
    }
}

static bool parse_option(const table tables[TABLE_COUNT], uf_arena *arena, char ***rest,
                         uf_error *error)
{
    const char *word = *(*rest)++;
    size_t length = strcspn(word, "=");
    for (const table *t = tables; t < tables + TABLE_COUNT; t++) {
        for (const cli_option *option = t->options; option && option->name; option++) {
            if ((strlen(option->name) == length && strncmp(option->name, word, length) == 0) ||
                (length == 2 && option->letter == word[1]))
                return take_option(arena, option, (char *)t->values + option->field,
                                   word[length] ? word + length + 1 : NULL, rest, error);
        }
    }
    return uf_fail(error, UF_BAD_INPUT, "unknown option %.*s", (int)length, word);
}

bool cli_parse(const cli_command *command, char **words, cli_call *call, bool *help,
               uf_error *error)
{
    common_values common = {0};
    table tables[TABLE_COUNT];
    call->values = uf_arena_alloc(&call->arena, 1, command->values_size);
    list_tables(command, call, &common, tables);

    for (bool options_ended = false; *words && !call->command;) {
        if (!options_ended && strcmp(*words, "--") == 0) {
            options_ended = true;
            words++;
        } else if (!options_ended && is_option(*words)) {
            if (!parse_option(tables, &call->arena, &words, error))
                return false;
        } else if (command->runs_program) {
            call->command = (const char *const *)words;
        } else if (call->second_trace) {
            return uf_fail(error, UF_BAD_INPUT, "two traces at most: '%s' is a third", *words);
        } else if (call->trace && command->takes_two_traces) {
            call->second_trace = *words++;
        } else if (call->trace) {
            return uf_fail(error, UF_BAD_INPUT, "one trace at a time: '%s' is a second", *words);
        } else {
            call->trace = *words++;
        }
    }
    call->json = common.json;
    call->replay.timeout = (double)common.timeout.value;
    call->replay.jobs = common.jobs.value;
    *help = common.help;
    if (call->replay.model && call->replay.random_weights)
        return uf_fail(error, UF_BAD_INPUT, "--model and --random-weights do not go together");
    return *help || call->trace || call->command ||
           uf_fail(error, UF_BAD_INPUT, "%s needs %s", command->name,
                   command->runs_program ? "a command to run, after --" : "a trace");
}

void cli_print_help(const cli_command *command, FILE *out)
{
    cli_call call = {0};
    table tables[TABLE_COUNT];
    list_tables(command, &call, NULL, tables);
    fprintf(out, "usage: unfuse %s %s\n\n%s\n\noptions:\n", command->name, command->usage,
            command->summary);
    for (const table *t = tables; t < tables + TABLE_COUNT; t++) {
        for (const cli_option *option = t->options; option && option->name; option++) {
            const char *letter =
                option->letter ? uf_arena_printf(&call.arena, "-%c, ", option->letter) : "";
            // The man page splits the line at the two spaces.
            fprintf(out, "  %-22s  %s\n",
                    uf_arena_printf(&call.arena, "%s%s %s", letter, option->name,
                                    option->value ? option->value : ""),
                    option->help);
        }
    }
    fprintf(out, "\nexample:\n  %s\n", command->example);
    uf_arena_free(&call.arena);
}
