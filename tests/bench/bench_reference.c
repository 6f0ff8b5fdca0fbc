// bench_reference GGML: CPU time of the reference on a model's heaviest nodes, as a multiple of
// that of ggml's CPU backend on one thread.
#include "tests/support/one_node.h"

#include <stdio.h>
#include <time.h>

static const struct {
    const char *name;
    uf_op op;
    uf_type_id weights; // of every source but the activations
    int activations;    // their slot
    int64_t ne[4][3];   // the output, then the sources
} cases[] = {
    {"Q8_0 product, 1 token",
     UF_OP_MUL_MAT,
     UF_TYPE_Q8_0,
     1,
     {{8192, 1, 1}, {2048, 8192, 1}, {2048, 1, 1}}},
    {"Q4_K product, 1 token",
     UF_OP_MUL_MAT,
     UF_TYPE_Q4_K,
     1,
     {{8192, 1, 1}, {2048, 8192, 1}, {2048, 1, 1}}},
    {"F16 product, 1 token",
     UF_OP_MUL_MAT,
     UF_TYPE_F16,
     1,
     {{8192, 1, 1}, {2048, 8192, 1}, {2048, 1, 1}}},
    {"Q8_0 product, 512 tokens",
     UF_OP_MUL_MAT,
     UF_TYPE_Q8_0,
     1,
     {{2048, 512, 1}, {2048, 2048, 1}, {2048, 512, 1}}},
    {"attention, 512 tokens",
     UF_OP_FLASH_ATTN_EXT,
     UF_TYPE_F16,
     0,
     {{128, 16, 512}, {128, 512, 16}, {128, 512, 4}, {128, 512, 4}}},
};

static double cpu_seconds(uf_engine *engine, test_node *test)
{
    uf_error error;
    uf_buffer buffer = {TEST_NODE_BUFFER, test->size, 256, .type = "", .device_name = ""};
    uf_slice slice = {&test->graph, .count = 1, .threads = 1};
    bool ok =
        engine->calls->alloc(engine, &buffer, &error) &&
        engine->calls->write(engine, (uf_range){buffer.id, 0, test->size}, test->bytes, &error) &&
        uf_engine_run(engine, &slice, &error);
    clock_t start = clock();
    ok = ok && uf_engine_run(engine, &slice, &error);
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    engine->calls->release(engine, buffer.id);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    return seconds;
}

static void make_case(test_node *test, size_t index)
{
    uf_tensor *tensors = UF_NEW(&test->arena, uf_tensor, 4);
    test->graph = (uf_graph){tensors, 0, 1, .program_order = UF_NEW(&test->arena, int32_t, 1)};
    for (int i = 0; i < 4 && cases[index].ne[i][0]; i++, test->graph.tensor_count++) {
        const int64_t *ne = cases[index].ne[i];
        bool single = i == 0 || i == cases[index].activations + 1;
        tensors[i] =
            uf_tensor_make(i ? UF_OP_NONE : cases[index].op,
                           single ? UF_TYPE_F32 : cases[index].weights, ne[0], ne[1], ne[2], 1);
        tensors[i].buffer = TEST_NODE_BUFFER;
        tensors[i].offset = test->size;
        test->size += uf_span(&tensors[i]);
        if (i)
            tensors->src[i - 1] = i;
    }
    if (tensors->op == UF_OP_FLASH_ATTN_EXT)
        tensors->params[0] = 0x3e000000; // a scale of 1/8
    test->bytes = uf_arena_alloc(&test->arena, test->size, 1);
    uint64_t seed = index;
    for (const uf_tensor *t = tensors; t < tensors + test->graph.tensor_count; t++)
        test_fill(t->type.id, test->bytes + t->offset, uf_elements(t), -1, 1, &seed);
}

int main(int argc, char **argv)
{
    uf_error error = {UF_BAD_INPUT, "usage: bench_reference GGML"};
    uf_report report = {0};
    uf_engine_setup setup = {&(uf_replay_options){.ggml = argv[argc - 1], .backend = "CPU"},
                             .report = &report};
    uf_engine *ggml = argc == 2 ? uf_ggml_engine_open(&setup, &error) : NULL;
    if (!ggml) {
        fprintf(stderr, "%s\n", error.message);
        return error.status;
    }
    uf_engine *reference = uf_reference_engine_open(&setup, &error);
    for (size_t i = 0; i < UF_COUNT(cases); i++) {
        test_node test = {0};
        make_case(&test, i);
        double ours = cpu_seconds(reference, &test), theirs = cpu_seconds(ggml, &test);
        printf("%-26s %7.1f ms, %5.1f times ggml's\n", cases[i].name, ours * 1e3, ours / theirs);
        test_node_free(&test);
    }
    reference->calls->close(reference);
    ggml->calls->close(ggml);
    uf_report_free(&report);
    return 0;
}
