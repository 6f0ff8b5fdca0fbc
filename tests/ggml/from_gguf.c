// The residual fault in front of a thousand healthy nodes, with weights that come from a GGUF.
// usage: from_gguf FILE, which is written first
#include "cases.h"

#include <gguf.h>

enum { N = 256, BLOCKS = 500 };

static void write_model(rig *r, const char *path)
{
    struct ggml_context *data = ggml_init((struct ggml_init_params){1 << 20, NULL, false});
    struct ggml_tensor *w = named(ggml_new_tensor_2d(data, GGML_TYPE_F32, N, N), "W");
    for (int i = 0; i < N * N; i++)
        ((float *)w->data)[i] = uniform(r) / 10;
    struct gguf_context *file = gguf_init_empty();
    gguf_add_tensor(file, w);
    gguf_write_to_file(file, path, false);
    gguf_free(file);
    ggml_free(data);
}

static struct ggml_tensor *load_model(rig *r, const char *path)
{
    static float values[N * N];
    struct gguf_context *file = gguf_init_from_file(path, (struct gguf_init_params){true, NULL});
    struct ggml_tensor *w = new_weight(r, "W", N, N);
    place_weights(r, r->gpu);
    FILE *in = fopen(path, "rb");
    if (!in || fseek(in, (long)gguf_get_data_offset(file), SEEK_SET) != 0 ||
        fread(values, sizeof values, 1, in) != 1)
        exit(2);
    ggml_backend_tensor_set(w, values, 0, sizeof values);
    fclose(in);
    gguf_free(file);
    return w;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    rig r = rig_open();
    write_model(&r, argv[1]);
    struct ggml_tensor *w = load_model(&r, argv[1]);
    struct ggml_tensor *x = new_input(&r, "x", GGML_TYPE_F32, N, r.gpu);
    struct ggml_tensor *y = named(ggml_add(r.work, x, ggml_mul_mat(r.work, w, x)), "y");
    for (int i = 0; i < BLOCKS; i++)
        y = ggml_sin(r.work, ggml_scale(r.work, y, 1.25F));
    add_output(&r, y);
    float values[N];
    ggml_backend_sched_alloc_graph(r.scheduler, r.graph);
    fill(&r, x, 1, values);
    ggml_backend_sched_graph_compute(r.scheduler, r.graph);
    ggml_backend_tensor_get(y, values, 0, sizeof values);
    rig_close(&r);
    return 0;
}
