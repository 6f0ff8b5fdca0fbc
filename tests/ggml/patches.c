// IM2COL on real values. Its Vulkan kernel is given the output as a device address.
#include "cases.h"

enum { SIDE = 12, CHANNELS = 4, VALUES = SIDE * SIDE * CHANNELS };

int main(void)
{
    rig r = rig_open();
    struct ggml_tensor *x = new_input(&r, "x", GGML_TYPE_F32, VALUES, r.gpu);
    struct ggml_tensor *image = ggml_reshape_3d(r.work, ggml_sqr(r.work, x), SIDE, SIDE, CHANNELS);
    struct ggml_tensor *shape = ggml_view_3d(r.work, x, 3, 3, CHANNELS, 12, 36, 0);
    struct ggml_tensor *patches =
        ggml_im2col(r.work, shape, image, 1, 1, 1, 1, 1, 1, true, GGML_TYPE_F32);
    struct ggml_tensor *y = add_output(&r, ggml_sqr(r.work, named(patches, "patches")));
    ggml_backend_sched_alloc_graph(r.scheduler, r.graph);
    for (int round = 0; round < 2; round++) {
        static float values[VALUES], results[VALUES * 9];
        fill(&r, x, 1, values);
        ggml_backend_sched_graph_compute(r.scheduler, r.graph);
        ggml_backend_tensor_get(y, results, 0, sizeof results);
    }
    rig_close(&r);
    return 0;
}
