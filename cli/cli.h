// What the commands share: their table, option parsing and output.
#ifndef UF_CLI_H
#define UF_CLI_H

#include "capture/inject/launch.h"
#include "core/report/output.h"
#include "core/trace/reader.h"
#include "replay/protocol/options.h"

typedef enum cli_option_kind {
    CLI_FLAG,   // bool
    CLI_TEXT,   // const char *
    CLI_NUMBER, // cli_number
    CLI_ENGINE, // uf_engine_id
    CLI_WINDOW, // uf_window: "A-B", "A-" or "A"
    CLI_LIST,   // const char *const *, NULL-terminated: one word each time the option is given
    CLI_WORDS,  // the same, with every word up to the next option
} cli_option_kind;

typedef struct cli_number {
    bool given;
    uint64_t value;
} cli_number;

typedef struct cli_option {
    const char *name; // "--graphs"; NULL ends a table
    char letter;      // the short form, or 0
    cli_option_kind kind;
    size_t field;      // offset in the command's struct of values
    const char *value; // "A-B"
    const char *help;
} cli_option;

typedef struct cli_call {
    uf_arena arena;
    const char *trace;          // for a command that takes one
    const char *second_trace;   // for one that `takes_two_traces`; or NULL
    const char *const *command; // for one that runs a program; NULL-terminated
    bool json;
    uf_replay_options replay; // for one that `replays`
    void *values;             // its own options
} cli_call;

typedef struct cli_command {
    const char *name, *usage, *summary, *example;
    const cli_option *options;
    size_t values_size;
    bool runs_program; // takes "-- COMMAND..." in place of a trace
    bool takes_two_traces;
    bool has_json;
    bool gives_verdict; // so a failure to run is an inconclusive one
    bool replays;       // takes --ggml and the other options that say how to replay
    // Returns the exit status. If it has filled `error`, that is shown and decides the status.
    int (*run)(cli_call *call, uf_error *error);
} cli_command;

// Every command is one file that registers itself with this. `rank` orders the help.
#define CLI_REGISTER(command, rank)                                                                \
    __attribute__((constructor(200 + (rank)))) static void register_command(void)                  \
    {                                                                                              \
        cli_register(&(command));                                                                  \
    }
void cli_register(const cli_command *command);

// Fills `call` from the words after the command's name. Sets `help` if that was asked for.
bool cli_parse(const cli_command *command, char **words, cli_call *call, bool *help,
               uf_error *error);
void cli_print_help(const cli_command *command, FILE *out);

// Prints the object as the command's whole output, and releases it.
void cli_print_json(json_t *object);
// A line on standard error, as clean text.
void cli_warn(const char *format, ...) UF_PRINTF(1, 2);

// Says if a recorded command was killed, and if one of its processes was not recorded.
void cli_say_how_it_ended(uf_arena *arena, const uf_captured *captured);

#endif
