// usage: bench_check [TRACE]
// How the time of `check`, `memory` and `diff` grows with the number of graphs and with their size.
// Each time is the mean processor time of several runs. With a trace, also their time on it.
#include "core/os/process.h"
#include "core/trace/writer.h"
#include "tests/support/mock_run.h"
#include "tests/support/scratch.h"

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

enum { N = 64, ROW = 4 * N, LAYER_NODES = 6, RUNS = 2 };

static uf_error error;
static const char *program;
static const char *const commands[] = {"check", "memory", "diff"};

// Each layer has two fusions, a write into its cache and memory that the layer before it used.
static void add_layer(mock_run *m, int32_t layer, int32_t *x)
{
    int32_t gain = mock_weight(m, N, 1), w = mock_weight(m, N, N);
    int32_t cache = mock_leaf(m, "cache", MOCK_CACHE, (uint64_t)layer * ROW, N, 1);
    int32_t norm = mock_node(m, "norm", UF_OP_RMS_NORM, ROW, *x, NONE);
    int32_t scaled = mock_node(m, "scaled", UF_OP_MUL, ROW, norm, gain);
    MOCK_RUN(m, "rms_norm_mul_f32", "rrw", *x, gain, scaled);
    mock_barrier(m);
    int32_t product = mock_node(m, "product", UF_OP_MUL_MAT, 2 * ROW, w, scaled);
    int32_t sum = mock_node(m, "sum", UF_OP_ADD, 2 * ROW, product, *x);
    MOCK_RUN(m, "mul_mat_vec_f32_f32_f32", "rrwrr", w, scaled, sum, *x, sum);
    mock_barrier(m);
    MOCK_RUN(m, "cpy_f32_f32", "rw", sum, mock_node(m, "stored", UF_OP_CPY, 0, sum, cache));
    *x = mock_node(m, "x", UF_OP_SILU, 0, sum, NONE);
    MOCK_RUN(m, "silu_f32", "rw", sum, *x);
    mock_barrier(m);
}

// With `distinct`, no graph equals another, so none is answered from memory.
static void write_trace(const char *path, int32_t nodes, uint64_t graphs, bool distinct)
{
    mock_run *m = mock_start(nodes);
    int32_t x = mock_leaf(m, "x", MOCK_WORK, 0, N, 1);
    for (int32_t layer = 0; layer < nodes / LAYER_NODES; layer++)
        add_layer(m, layer, &x);
    mock_finish(m);
    uf_writer *writer = uf_writer_open(path, &m->catalog.header, &error);
    assert_ok(writer && uf_write_catalog(writer, &m->catalog, NULL, &error), &error);
    for (m->step.number = 0; m->step.number < graphs; m->step.number++) {
        for (int32_t e = 0; e < m->step.event_count; e++)
            m->step.events[e].serial = m->step.number + 1;
        m->graph.tensors[0].params[0] += distinct;
        assert_ok(uf_write_step(writer, &m->step, NULL, &error), &error);
    }
    assert_ok(uf_writer_finish(writer, &error), &error);
    uf_writer_close(writer);
    mock_free(m);
}

static double children_seconds(void)
{
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

static double time_command(const char *command, const char *path, uf_status worst)
{
    const char *second = strcmp(command, "diff") == 0 ? path : NULL;
    uf_command_line line = {(const char *const[]){program, command, path, second, NULL},
                            .log = "/dev/null"};
    uf_ending ending;
    double start = children_seconds();
    assert_ok(uf_run_command(&line, &ending, &error), &error);
    assert_true(ending.kind == UF_EXITED && ending.code <= (int)worst);
    return children_seconds() - start;
}

static void compare(const char *what, int32_t nodes, uint64_t graphs, bool more_nodes,
                    bool distinct)
{
    write_trace("small.uft", nodes, graphs, distinct);
    write_trace("large.uft", nodes * (more_nodes ? 10 : 1), graphs * (more_nodes ? 1 : 10),
                distinct);
    for (size_t i = 0; i < UF_COUNT(commands); i++) {
        // Ten small runs meet as much disturbance as a large one.
        double small = 0, large = 0;
        for (int run = 0; run < 10 * RUNS; run++) {
            small += time_command(commands[i], "small.uft", UF_OK) / (10 * RUNS);
            large += run % 10 == 5 ? time_command(commands[i], "large.uft", UF_OK) / RUNS : 0;
        }
        printf("%-7s%-44s %7.1f ms, ten times %7.1f ms: ratio %4.1f (at most 12)\n", commands[i],
               what, 1e3 * small, 1e3 * large, large / small);
    }
}

int main(int argc, char **argv)
{
    uf_arena arena = {0};
    program = uf_private_path(&arena, "../../bin/unfuse");
    for (size_t i = 0; i < UF_COUNT(commands) && argc > 1; i++) {
        double given = 0;
        for (int run = 0; run < RUNS; run++)
            given += time_command(commands[i], argv[1], UF_FOUND) / RUNS;
        printf("%-7s%s: %.1f ms\n", commands[i], argv[1], 1e3 * given);
    }
    scratch_enter(NULL);
    compare("100 equal graphs of 1,200 nodes", 1200, 100, false, false);
    compare("10 distinct graphs of 1,200 nodes", 1200, 10, false, true);
    compare("1,200 nodes in each of 100 equal graphs", 1200, 100, true, false);
    compare("1,200 nodes in each of 10 distinct graphs", 1200, 10, true, true);
    uf_arena_free(&arena);
    return scratch_leave(NULL);
}
