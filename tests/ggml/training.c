// Steps of AdamW, the one op that changes sources besides its result. One moment is read
// afterwards.
#include "cases.h"

enum { N = 256, STEPS = 3 };

int main(void)
{
    // Rate, the two decays, epsilon, weight decay, and the two corrections of bias.
    static const float settings[] = {0.5F, 0.5F, 0.5F, 1e-8F, 0, 1, 1};
    rig r = rig_open();
    struct ggml_tensor *w = new_weight(&r, "w", N, 1), *gradient = new_weight(&r, "g", N, 1);
    struct ggml_tensor *m = new_weight(&r, "m", N, 1), *v = new_weight(&r, "v", N, 1);
    struct ggml_tensor *given = new_weight(&r, "settings", sizeof settings / sizeof *settings, 1);
    ggml_set_param(w);
    place_weights(&r, r.cpu);
    ggml_backend_buffer_clear(r.weight_buffer, 0);
    ggml_backend_tensor_set(given, settings, 0, sizeof settings);
    struct ggml_tensor *step = ggml_opt_step_adamw(r.work, w, gradient, m, v, given);
    add_output(&r, step);
    struct ggml_tensor *y = add_output(&r, ggml_add(r.work, step, m));
    for (int i = 0; i < STEPS; i++) {
        float values[N];
        fill(&r, gradient, 1, values);
        ggml_backend_sched_graph_compute(r.scheduler, r.graph);
        ggml_backend_tensor_get(y, values, 0, sizeof values);
    }
    rig_close(&r);
    return 0;
}
