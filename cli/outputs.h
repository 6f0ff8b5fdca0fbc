// The one rule for every file that a command is told to write.
#ifndef UF_CLI_OUTPUTS_H
#define UF_CLI_OUTPUTS_H

#include "cli/cli.h"

typedef enum cli_output_kind {
    CLI_TRACE_FILE,
    CLI_PNG_FILE,
    CLI_NPY_FILE,
    CLI_C_FILE,
    CLI_JSON_FILE,
} cli_output_kind;

// Call it before the work starts. Fails unless `path` is new, empty, a device, a pipe, or a file of
// this kind that is no input of the call. From then on no other unfuse can claim the path.
bool cli_claim_output(cli_call *call, const char *path, cli_output_kind kind, uf_error *error);
// Claims `path`, or a numbered name like it while another unfuse has that. NULL on failure.
const char *cli_claim_default_output(cli_call *call, const char *path, cli_output_kind kind,
                                     uf_error *error);

#endif
