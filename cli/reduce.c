#include "replay/tools/reduce/reduce.h"
#include "cli/cli.h"
#include "cli/outputs.h"
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/report/next.h"

#include <inttypes.h>

typedef struct values {
    const char *output;
    bool keep_data;
} values;

static json_t *to_json(const uf_reduce_setup *setup, const uf_reduction *result)
{
    json_t *names = uf_json_texts(result->user_data, arrlenu(result->user_data));
    json_t *object =
        json_pack("{so sI si si si sI so si s{si si}}", "output", uf_json_text(setup->output),
                  "graph", (json_int_t)result->graph, "graphs", (int)result->graphs, "nodes_before",
                  result->nodes_before, "nodes", result->nodes, "bytes", (json_int_t)result->size,
                  "user_data", names, "attempts", (int)result->attempts, "verified", "shown",
                  (int)result->rate.shown, "runs", (int)result->rate.runs);
    uf_report_to_json(&result->report, object);
    return object;
}

static void print_text(uf_arena *arena, const uf_reduce_setup *setup, const uf_reduction *result)
{
    const char *output = uf_text_clean(arena, uf_text_shell(arena, setup->output));
    uf_report_print(&result->report, stdout);
    printf("Wrote %s: %" PRId32 " of the %" PRId32 " node%s of %s, %s.\n", output, result->nodes,
           result->nodes_before, uf_plural((uint64_t)result->nodes_before),
           uf_reduction_graphs(arena, result), uf_text_size(arena, result->size));
    printf("The finding showed in %" PRIu32 " of %" PRIu32 " fresh run%s%s.\n", result->rate.shown,
           result->rate.runs, uf_plural(result->rate.runs),
           result->rate.shown < result->rate.runs ? ": it is flaky" : "");
    puts(uf_reduction_privacy(arena, result));
    printf("next: %s\n", uf_next_command(arena, "export", setup->output,
                                         uf_next_output(arena, "-o", "repro", ".c")));
}

static int run(cli_call *call, uf_error *error)
{
    const values *v = call->values;
    if (!v->output)
        return uf_fail(error, UF_BAD_INPUT, "reduce needs -o FILE, for the small trace");
    if (!cli_claim_output(call, v->output, CLI_TRACE_FILE, error))
        return error->status;
    uf_reduce_setup setup = {call->trace, v->output, call->replay, .keep_data = v->keep_data};
    uf_reduction result = {0};
    if (uf_reduce(&setup, &result, error)) {
        if (call->json)
            cli_print_json(to_json(&setup, &result));
        else
            print_text(&call->arena, &setup, &result);
    }
    uf_reduction_free(&result);
    return error->status;
}

static const cli_option options[] = {
    {"--output", 'o', CLI_TEXT, offsetof(values, output), "FILE", "where the small trace goes"},
    {"--keep-data", 0, CLI_FLAG, offsetof(values, keep_data), NULL,
     "keep the recorded values; do not try random ones"},
    {0},
};

static const cli_command command = {
    .name = "reduce",
    .usage = "TRACE -o SMALL [--ggml DIR]",
    .summary = "Cut a trace down to the fewest nodes that still give its first finding",
    .example = "unfuse reduce run.uft -o small.uft --ggml ~/llama.cpp/build",
    .options = options,
    .values_size = sizeof(values),
    .has_json = true,
    .replays = true,
    .run = run,
};
CLI_REGISTER(command, 7)
