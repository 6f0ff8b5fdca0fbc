// Reaches the capture library as the wrappers of unfuse 0.1.0 do, which programs may still be
// linked with: by their entry point, and without the functions that a probe needs.
#include "cases.h"

#include <dlfcn.h>
#include <string.h>

typedef void *finder(void *context, const char *name);

static void *find(void *context, const char *name)
{
    bool offered = strcmp(name, "ggml_init") != 0 && strcmp(name, "ggml_backend_tensor_get") != 0;
    (void)context;
    return offered ? dlsym(RTLD_DEFAULT, name) : NULL;
}

int main(void)
{
    finder *hooks = ((finder * (*)(finder *)) dlsym(RTLD_DEFAULT, "unfuse_ggml_attach"))(find);
    rig r = rig_open();
    float values[256];
    struct ggml_tensor *x = new_input(&r, "x", GGML_TYPE_F32, 256, r.gpu);
    struct ggml_tensor *y = add_output(&r, ggml_sqr(r.work, x));
    ((__typeof__(&ggml_backend_buft_alloc_buffer))hooks(NULL, "ggml_backend_buft_alloc_buffer"))(
        ggml_backend_get_default_buffer_type(r.gpu), 0);
    ggml_backend_sched_alloc_graph(r.scheduler, r.graph);
    fill(&r, x, 1, values);
    ((__typeof__(&ggml_backend_sched_graph_compute))hooks(
        NULL, "ggml_backend_sched_graph_compute"))(r.scheduler, r.graph);
    ggml_backend_tensor_get(y, values, 0, sizeof values);
    rig_close(&r);
    return 0;
}
