// Runs one sample on the builtin engine, for `unfuse record -o NAME.uft -- samples NAME`. Without
// a name, lists them. `--staged` after the name moves bytes as on a discrete GPU.
#include "core/base/containers.h"
#include "replay/engines/builtin/builtin.h"
#include "tests/support/fusion_cases.h"

#include <stdio.h>
#include <string.h>

static void hadamard(small_graph *g, int overlap)
{
    case_hadamard(g, 64, 128, 3, overlap);
}

static void delta_net(small_graph *g, int size)
{
    case_delta_net(g, (net_shape){size, .tokens = 4, .sequences = 2, .repeat = 2, .key_heads = 1});
}

static void state_copy(small_graph *g, int twist)
{
    net_shape shape = {32,          .tokens = 4,    .sequences = 1,
                       .repeat = 2, .snapshots = 2, .key_heads = 1};
    case_state_copy(g, shape, (copy_twist)twist, 4);
}

static void chains(small_graph *g, int adds)
{
    case_add_chain(g, DIMS(64, 5, 2), adds);
    case_norm(g, DIMS(64, 5, 2), 1e-6F, true);
}

static void attention(small_graph *g, int keys)
{
    case_attention(g, 16, keys, 4);
}

static const struct sample {
    const char *name;
    void (*build)(small_graph *g, int argument);
    int argument;
    small_runner *wrong_plan;
} samples[] = {
    {"hadamard", hadamard, false, NULL},
    {"hadamard-fallback", hadamard, true, NULL},
    {"hadamard-faulty", hadamard, true, stray_transform_to_product},
    {"hadamard-faulty-twice", hadamard, true, stray_transform_to_mul},
    {"delta-net", delta_net, 32, NULL},
    {"state-copy", state_copy, COPY_PLAIN, NULL},
    {"state-copy-faulty-read", state_copy, COPY_CACHE_READ_BETWEEN, elide_regardless},
    {"state-copy-faulty-view", state_copy, COPY_VIEW_INTO_TAIL, elide_regardless},
    {"state-copy-faulty-barrier", state_copy, COPY_CACHE_READ_AFTER, elide_without_barrier},
    {"chains", chains, 8, NULL},
    {"attention", attention, 256, NULL},
};

static int run(const struct sample *sample, bool staged)
{
    static small_graph g;
    uf_error error = {0};
    uf_engine *engine = uf_builtin_open(&(uf_engine_setup){0}, staged, &error);
    sample->build(&g, sample->argument);
    double *values = engine ? small_run(&g, engine, sample->wrong_plan, &error) : NULL;
    if (!values)
        fprintf(stderr, "samples: %s\n", error.message);
    arrfree(values);
    small_free(&g);
    if (engine)
        engine->calls->close(engine);
    return (int)error.status;
}

int main(int argc, char **argv)
{
    for (size_t i = 0; i < UF_COUNT(samples); i++) {
        if (argc == 1)
            puts(samples[i].name);
        else if (strcmp(argv[1], samples[i].name) == 0)
            return run(&samples[i], argc > 2 && strcmp(argv[2], "--staged") == 0);
    }
    if (argc > 1)
        fprintf(stderr, "samples: there is no sample '%s'\n", argv[1]);
    return argc > 1 ? UF_BAD_INPUT : UF_OK;
}
