#include "replay/protocol/job.h"

uint64_t uf_last_step(const uf_trace *trace, const uf_replay_options *options)
{
    uint64_t count = uf_trace_catalog(trace)->step_count, index = count ? count - 1 : 0;
    while (options->graphs.limited && index > 0 &&
           uf_trace_number(trace, index) > options->graphs.last)
        index--;
    return index;
}
