// compare_reference [--latest] GGML BACKEND SEEDS [OP]: runs seeded nodes of every op and type on
// the reference and on a ggml build; with --latest, in the forms of ggml 0.29. Prints "OP TYPE
// compared unsupported worst-NMSE" for each pair, and exits 1 if any node is beyond its limit.
#include "tests/support/one_node.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct comparison {
    uf_engine *reference, *ggml;
    uint64_t seeds, forms;
    int failures;
} comparison;

// The NMSE, or a negative number if this build lacks the form.
static double compare_node(comparison *c, test_node *test, uint64_t seed)
{
    uf_error error;
    if (!c->ggml->calls->supports(c->ggml, &(uf_slice){&test->graph, .count = 1}, &error))
        return -1;
    const uint8_t *expected = test_node_run(test, c->reference, &error);
    const uint8_t *got = expected ? test_node_run(test, c->ggml, &error) : NULL;
    double nmse = got ? test_node_error(test, expected, got) : INFINITY;
    if (!(nmse <= test_node_limit(test))) {
        fprintf(stderr, "seed %d: NMSE %g %s: %s\n", (int)seed, nmse, got ? "" : error.message,
                test_node_describe(test));
        c->failures++;
    }
    return nmse;
}

static void compare_pair(comparison *c, uf_op op, uf_type_id type)
{
    int compared = 0, unsupported = 0;
    double worst = 0;
    test_node test;
    for (uint64_t seed = 0; seed < c->seeds && test_node_make(&test, op, type, seed | c->forms);
         seed++) {
        double nmse = compare_node(c, &test, seed);
        ++*(nmse < 0 ? &unsupported : &compared);
        worst = fmax(worst, nmse);
        test_node_free(&test);
    }
    if (compared + unsupported)
        printf("%s %s %d %d %.2g\n", uf_op_describe(op)->name, uf_type_of(type).name, compared,
               unsupported, worst);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    bool latest = argc > 1 && strcmp(argv[1], "--latest") == 0;
    argc -= latest;
    argv += latest;
    if (argc < 4)
        return UF_BAD_INPUT;
    uf_error error;
    uf_report report = {0};
    uf_replay_options options = {.ggml = argv[1], .backend = argv[2]};
    uf_engine_setup setup = {&options, .unfused = true, .report = &report};
    comparison c = {.ggml = uf_ggml_engine_open(&setup, &error),
                    .seeds = strtoull(argv[3], NULL, 10),
                    .forms = latest ? TEST_LATEST_FORMS : 0};
    if (!c.ggml) {
        fprintf(stderr, "%s\n", error.message);
        return error.status;
    }
    c.reference = uf_reference_engine_open(&setup, &error);
    for (uf_op op = 0; op < UF_OP_UNKNOWN; op++)
        for (uf_type_id type = 0; type < UF_TYPE_UNKNOWN; type++)
            if (argc == 4 || strcmp(argv[4], uf_op_describe(op)->name) == 0)
                compare_pair(&c, op, type);
    c.ggml->calls->close(c.ggml);
    c.reference->calls->close(c.reference);
    uf_report_free(&report);
    return c.failures ? UF_FOUND : UF_OK;
}
