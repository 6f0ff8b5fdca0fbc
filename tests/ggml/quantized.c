// Multiplies by a weight of the named type, and writes to a file what ggml decodes that weight to.
//
// usage: quantized TYPE FILE
#include "cases.h"

#include <string.h>

enum { WIDTH = 256, ROWS = 8, COUNT = WIDTH * ROWS };

int main(int argc, char **argv)
{
    enum ggml_type type = GGML_TYPE_F32;
    while (argc == 3 && type < GGML_TYPE_COUNT && strcmp(ggml_type_name(type), argv[1]) != 0)
        type++;
    if (argc != 3 || type == GGML_TYPE_COUNT)
        return 2;
    rig r = rig_open();
    struct ggml_tensor *w = named(ggml_new_tensor_2d(r.weights, type, WIDTH, ROWS), "W");
    place_weights(&r, r.cpu);
    static float values[COUNT], blocks[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = uniform(&r);
    ggml_quantize_chunk(type, values, blocks, 0, ROWS, WIDTH, NULL);
    ggml_backend_tensor_set(w, blocks, 0, ggml_nbytes(w));
    ggml_get_type_traits(type)->to_float(blocks, values, COUNT);
    FILE *out = fopen(argv[2], "wb");
    if (!out || !fwrite(values, sizeof values, 1, out) || fclose(out))
        return 2;

    struct ggml_tensor *x = new_input(&r, "x", GGML_TYPE_F32, WIDTH, r.cpu);
    add_output(&r, named(ggml_mul_mat(r.work, w, x), "y"));
    ggml_backend_sched_alloc_graph(r.scheduler, r.graph);
    fill(&r, x, 1, values);
    ggml_backend_sched_graph_compute(r.scheduler, r.graph);
    rig_close(&r);
    return 0;
}
