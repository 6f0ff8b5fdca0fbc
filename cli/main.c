#include "cli/cli.h"
#include "core/base/text.h"

#include <errno.h>
#include <string.h>

static const cli_command *commands[16];
static size_t command_count;

void cli_register(const cli_command *command)
{
    commands[command_count++] = command;
}

void cli_print_json(json_t *object)
{
    json_dumpf(object, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(object);
}

void cli_warn(const char *format, ...)
{
    uf_arena arena = {0};
    va_list args;
    va_start(args, format);
    uf_print_message(uf_arena_vprintf(&arena, format, args));
    va_end(args);
    uf_arena_free(&arena);
}

static void print_overview(FILE *out)
{
    fputs("usage: unfuse COMMAND [OPTIONS]\n\n"
          "Records the compute graphs of a ggml program, and finds the fusion, kernel or\n"
          "byte range behind a wrong result.\n\ncommands:\n",
          out);
    for (size_t i = 0; i < command_count; i++)
        fprintf(out, "  %-8s %.*s\n", commands[i]->name, (int)strcspn(commands[i]->summary, "\n"),
                commands[i]->summary);
    fputs("\nexit status:\n  0 nothing found, 1 a fault found, 2 bad usage or unreadable input,\n"
          "  125 inconclusive, or this build or device cannot run the trace\n\n"
          "'unfuse COMMAND --help' shows options and an example; 'unfuse --version' the version.\n",
          out);
}

static const cli_command *find_command(const char *name)
{
    for (size_t i = 0; i < command_count; i++)
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    cli_warn("there is no command '%s'; 'unfuse --help' lists them", name);
    return NULL;
}

static bool asks_for_json(const cli_command *command, char **words)
{
    while (*words && strcmp(*words, "--") != 0 && strcmp(*words, "--json") != 0)
        words++;
    return command->has_json && *words && strcmp(*words, "--json") == 0;
}

static json_t *failure_to_json(const cli_command *command, const uf_error *error)
{
    json_t *object = json_pack("{so}", "error", uf_json_text(error->message));
    if (command->gives_verdict && error->status == UF_CANNOT_RUN) {
        uf_report report = {0};
        uf_report_unexamined(&report, UF_GAP_INCONCLUSIVE, "%s", error->message);
        uf_report_verdict_to_json(&report, object);
        uf_report_free(&report);
    }
    return object;
}

static int run_command(const cli_command *command, char **words)
{
    cli_call call = {0};
    uf_error error = {0};
    bool help = false;
    int status = UF_OK;
    if (!cli_parse(command, words, &call, &help, &error))
        uf_error_set(&error, error.status, "%s; see 'unfuse %s --help'", error.message,
                     command->name);
    else if (help)
        cli_print_help(command, stdout);
    else
        status = command->run(&call, &error);

    if (error.status != UF_OK) {
        status = (int)error.status;
        bool inconclusive = command->gives_verdict && status == UF_CANNOT_RUN;
        cli_warn("%s%s", inconclusive ? "inconclusive: " : "", error.message);
        if (asks_for_json(command, words))
            cli_print_json(failure_to_json(command, &error));
    }
    uf_arena_free(&call.arena);
    return status;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return UF_BAD_INPUT;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("unfuse " UF_VERSION);
        return UF_OK;
    }
    bool help = !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help");
    if (help && argc == 2) {
        print_overview(stdout);
        return UF_OK;
    }
    const cli_command *command = find_command(argv[help ? 2 : 1]);
    if (command && help)
        cli_print_help(command, stdout);
    return !command ? UF_BAD_INPUT : help ? UF_OK : run_command(command, argv + 2);
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        cli_warn("cannot write the output: %s", strerror(errno));
        return UF_BAD_INPUT;
    }
    return status;
}
