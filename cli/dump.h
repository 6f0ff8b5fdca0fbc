// What the two forms of `unfuse dump` share.
#ifndef UF_CLI_DUMP_H
#define UF_CLI_DUMP_H

#include "core/attribution/missed.h"

#include <jansson.h>

typedef struct cli_dumper {
    uf_arena arena; // for one graph
    const uf_catalog *catalog;
    uf_step step;
    const uf_attribution *attribution;
    uf_misses missed;
    bool bindings;
    int32_t next_node, next_miss;
    int32_t *program_index; // per node: its index before the graph was reordered
} cli_dumper;

extern const char *const cli_command_kinds[];
const char *cli_kernel_name(cli_dumper *d, const uf_command *command);
// "" for no backend.
const char *cli_backend_name(const cli_dumper *d, uint32_t id);

// Each gives the dumper's step.
void cli_dump_text(cli_dumper *d);
json_t *cli_dump_json(cli_dumper *d);

#endif
