// `unfuse replay --time`.
#ifndef UF_CLI_REPLAY_TIME_H
#define UF_CLI_REPLAY_TIME_H

#include "cli/cli.h"

// Returns as cli_command.run does.
int cli_replay_time(cli_call *call, uf_error *error);

#endif
