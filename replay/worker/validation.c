#include "replay/worker/validation.h"

#include "replay/protocol/validation_log.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static bool attached;

void uf_validation_attach(void)
{
    const char *log = getenv(UF_LOG_VARIABLE);
    attached = log && freopen(log, "a", stdout);
    uf_validation_mark(0);
}

void uf_validation_mark(uint64_t graph)
{
    static uint64_t last = UINT64_MAX;
    if (attached && graph != last)
        printf(UF_LOG_MARK "%" PRIu64 "\n", graph);
    last = graph;
}

void uf_validation_mark_nodes(int32_t first, int32_t count, const char *kernel)
{
    if (attached)
        printf(UF_LOG_NODES "%d %d %s\n", first, count, kernel);
}
