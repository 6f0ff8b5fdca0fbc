#include "replay/tools/show/show.h"
#include "cli/cli.h"
#include "cli/outputs.h"
#include "core/base/containers.h"
#include "core/base/text.h"
#include "replay/tools/show/values.h"

#include <inttypes.h>
#include <math.h>

typedef struct values {
    cli_number graph, node;
    const char *tensor, *output;
    bool unfused;
} values;

static const cli_option options[] = {
    {"--graph", 0, CLI_NUMBER, offsetof(values, graph), "N", "the graph (the first)"},
    {"--tensor", 0, CLI_TEXT, offsetof(values, tensor), "NAME", "the node or leaf of this name"},
    {"--node", 0, CLI_NUMBER, offsetof(values, node), "N", "or that of this index"},
    {"--unfused", 0, CLI_FLAG, offsetof(values, unfused), NULL, "run with fusion off"},
    {"--output", 'o', CLI_TEXT, offsetof(values, output), "FILE",
     "save all values as a NumPy array, NAME.npy"},
    {0},
};

static uint64_t first_count(const uf_shown *shown)
{
    return UF_MIN(uf_elements(&shown->tensor), (uint64_t)UF_FIRST_VALUES);
}

static const char *origin(uf_shown *shown)
{
    uf_arena *arena = &shown->report.arena;
    if (shown->unwritten)
        return uf_arena_printf(arena,
                               "the fused kernel for %s never writes this result, or not all "
                               "of it; shown is the unfused value",
                               shown->fusion);
    return shown->fusion
               ? uf_arena_printf(arena, "a result of the fused kernel for %s", shown->fusion)
           : shown->is_node ? NULL
                            : "a leaf, shown as the graph finds it";
}

// JSON has no NaN or infinity, so those are strings.
static json_t *value_to_json(double value)
{
    return isfinite(value) ? json_real(value)
                           : json_string(isnan(value) ? "nan"
                                         : value > 0  ? "inf"
                                                      : "-inf");
}

static void print_json(uf_shown *shown, const uf_statistics *s)
{
    const uf_tensor *tensor = &shown->tensor;
    json_t *shape = json_array(), *first = json_array(), *notes = json_array();
    for (int d = 0; d < UF_MAX_DIMS; d++)
        json_array_append_new(shape, json_integer(tensor->ne[d]));
    for (uint64_t i = 0; i < first_count(shown); i++)
        json_array_append_new(first, value_to_json(s->first[i]));
    if (shown->unwritten)
        json_array_append_new(notes, uf_json_text(origin(shown)));
    for (size_t i = 0; i < arrlenu(shown->report.notes); i++)
        json_array_append_new(notes, uf_json_text(shown->report.notes[i]));
    json_t *object = json_pack(
        "{so so so so? so? so? sI sI sI so sI si so? ss? so? sb so}", "name",
        uf_json_text(tensor->name), "type", uf_json_text(shown->type), "shape", shape, "min",
        s->finite ? json_real(s->min) : NULL, "max", s->finite ? json_real(s->max) : NULL, "mean",
        s->finite ? json_real(s->mean) : NULL, "nan", (json_int_t)s->nan, "inf", (json_int_t)s->inf,
        "zero", (json_int_t)s->zero, "values", first, "graph", (json_int_t)shown->graph, "index",
        shown->index, "op", shown->is_node ? uf_json_text(tensor->op_name) : NULL, "engine",
        uf_engines[shown->engine].name, "fusion",
        shown->fusion ? uf_json_text(shown->fusion) : NULL, "written", !shown->unwritten, "notes",
        notes);
    if (shown->report.made_up)
        json_object_set_new(object, "random_weights", json_true());
    // Nine digits give every float back exactly.
    json_dumpf(object, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(object);
}

static void print_place(const uf_tensor *tensor, uint64_t element)
{
    for (int d = 0; d < UF_MAX_DIMS; element /= (uint64_t)tensor->ne[d++])
        printf("%s%" PRIu64, d ? ", " : "; the first NaN is at [",
               element % (uint64_t)tensor->ne[d]);
    putchar(']');
}

static void print_text(uf_shown *shown, const uf_statistics *s)
{
    const uf_tensor *tensor = &shown->tensor;
    printf("%s of graph %" PRIu64, shown->label, shown->graph);
    if (shown->engine)
        printf(", on the %s engine", uf_engines[shown->engine].name);
    printf("\nshape:  %s [%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 "]\n", shown->type,
           tensor->ne[0], tensor->ne[1], tensor->ne[2], tensor->ne[3]);
    if (s->finite)
        printf("range:  %.7g to %.7g, mean %.7g%s\n", s->min, s->max, s->mean,
               s->nan + s->inf ? ", of the finite values" : "");
    printf("counts: %" PRIu64 " NaN, %" PRIu64 " infinite and %" PRIu64 " zero, of %" PRIu64,
           s->nan, s->inf, s->zero, uf_elements(tensor));
    if (s->nan)
        print_place(tensor, s->first_nan);
    fputs("\nvalues:", stdout);
    for (uint64_t i = 0; i < first_count(shown); i++)
        printf(" %.7g", s->first[i]);
    puts(uf_elements(tensor) > UF_FIRST_VALUES ? " ..." : "");
    if (origin(shown))
        printf("note: %s\n", origin(shown));
    for (size_t i = 0; i < arrlenu(shown->report.notes); i++)
        printf("note: %s\n", shown->report.notes[i]);
}

static int run(cli_call *call, uf_error *error)
{
    const values *v = call->values;
    if (!v->tensor == !v->node.given)
        return uf_fail(error, UF_BAD_INPUT, "show needs either --tensor NAME or --node N");
    if (v->output && !cli_claim_output(call, v->output, CLI_NPY_FILE, error))
        return (int)error->status;
    uf_show_request request = {call->trace, &call->replay, v->graph.given, v->graph.value,
                               v->tensor,   v->node.value, v->unfused};
    uf_shown shown = {0};
    if (uf_show(&request, &shown, error) &&
        (!v->output || uf_write_npy(v->output, &shown.tensor, shown.bytes, error))) {
        uf_statistics statistics = uf_take_statistics(&shown.tensor, shown.bytes);
        (call->json ? print_json : print_text)(&shown, &statistics);
        if (v->output && !call->json)
            printf("Wrote %s; numpy.load reads it, with the dimensions in reverse.\n",
                   uf_text_clean(&call->arena, v->output));
    }
    uf_report_free(&shown.report);
    return (int)error->status;
}

static const cli_command command = {
    .name = "show",
    .usage = "TRACE --graph N (--tensor NAME | --node N) [--ggml DIR] [-o FILE.npy]",
    .summary = "Print what a tensor holds: its range, NaNs and first values\n"
               "The trace is replayed up to that node, with its fusions. A result that a fused\n"
               "kernel never writes is computed unfused.",
    .example = "unfuse show run.uft --graph 3 --tensor ffn_out-0 -o ffn.npy",
    .options = options,
    .values_size = sizeof(values),
    .has_json = true,
    .replays = true,
    .run = run,
};
CLI_REGISTER(command, 3)
