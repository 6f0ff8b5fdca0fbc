// One node on the CPU, in a form that not every release has. usage: forms NAME
#include <dlfcn.h>
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <stdlib.h>
#include <string.h>

typedef struct ggml_tensor tensor;
typedef struct ggml_context context;

enum { SIDE = 128, Q1_0 = 41 };

// The headers may be older than the library.
static void (*function(const char *name))(void)
{
    void *address = dlsym(dlopen(NULL, RTLD_NOW), name);
    void (*found)(void);
    if (!address)
        abort();
    memcpy(&found, &address, sizeof found);
    return found;
}

static tensor *attend_to_rows(context *c, tensor *q)
{
    typedef tensor *constructor(context *, tensor *, tensor *, tensor *, tensor *, tensor *, float,
                                float, float);
    tensor *cache = ggml_new_tensor_2d(c, GGML_TYPE_F16, SIDE, SIDE);
    tensor *mask = ggml_new_tensor_2d(c, GGML_TYPE_F16, SIDE, SIDE);
    tensor *rows = ggml_new_tensor_1d(c, GGML_TYPE_I32, SIDE);
    return ((constructor *)function("ggml_flash_attn_ext_rows"))(c, q, cache, cache, mask, rows, 1,
                                                                 0, 0);
}

static tensor *make(context *c, const char *name, tensor *x)
{
    typedef tensor *padder(context *, tensor *, int, int, int, int);
    if (strcmp(name, "pad") == 0)
        return ggml_pad(c, x, 3, 2, 0, 0);
    if (strcmp(name, "circular") == 0)
        return ((padder *)function("ggml_pad_circular"))(c, x, 3, 2, 0, 0);
    if (strcmp(name, "softplus") == 0)
        return ((tensor * (*)(context *, tensor *)) function("ggml_softplus"))(c, x);
    if (strcmp(name, "clamp") == 0)
        return ((tensor * (*)(context *, tensor *, tensor *, float))
                    function("ggml_swiglu_clamp"))(c, x, x, 1);
    if (strcmp(name, "q1_0") == 0)
        return ggml_mul_mat(c, ggml_new_tensor_2d(c, (enum ggml_type)Q1_0, SIDE, SIDE), x);
    return attend_to_rows(c, x);
}

int main(int argc, char **argv)
{
    static float values[2 * SIDE * SIDE];
    if (argc != 2)
        return 2;
#ifdef MODULES
    ggml_backend_load_all_from_path(MODULES);
#else
    ggml_backend_load_all();
#endif
    ggml_backend_t cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL);
    context *c = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
    tensor *x = ggml_new_tensor_2d(c, GGML_TYPE_F32, SIDE, SIDE), *y = make(c, argv[1], x);
    struct ggml_cgraph *graph = ggml_new_graph(c);
    ggml_build_forward_expand(graph, y);
    ggml_backend_buffer_clear(ggml_backend_alloc_ctx_tensors(c, cpu), 0);
    // A product of zeros would prove nothing.
    if (y->op == GGML_OP_MUL_MAT)
        ggml_backend_tensor_memset(y->src[0], 0x2C, 0, ggml_nbytes(y->src[0]));
    for (int i = 0; i < SIDE * SIDE; i++)
        values[i] = (float)(i % 17) / 8 - 1;
    ggml_backend_tensor_set(x, values, 0, ggml_nbytes(x));
    ggml_backend_graph_compute(cpu, graph);
    ggml_backend_tensor_get(y, values, 0, ggml_nbytes(y));
    return 0;
}
