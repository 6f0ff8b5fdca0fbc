// The names that --kernel accepts.
#include "core/base/containers.h"
#include "replay/engines/builtin/builtin.h"

#include <string.h>

static void add_name(const char ***names, const char *name)
{
    for (size_t i = 0; i < arrlenu(*names); i++)
        if (strcmp((*names)[i], name) == 0)
            return;
    arrput(*names, name);
}

uf_swap *uf_setup_swaps(uf_arena *arena, const uf_engine_setup *setup, uf_error *error)
{
    const char *const *words = setup->options ? setup->options->kernels : NULL;
    const uf_catalog *catalog = words && setup->trace ? uf_trace_catalog(setup->trace) : NULL;
    const char **names = NULL, **fused = NULL;
    for (uint32_t i = 0; catalog && i < catalog->pipeline_count; i++)
        add_name(&names, catalog->pipelines[i].name);
    uf_fused_kernel_names(&fused);
    for (size_t i = 0; i < arrlenu(fused); i++)
        add_name(&names, fused[i]);
    add_name(&names, "fwht_f32");
    char name[32];
    for (int op = 0; op < UF_OP_UNKNOWN; op++)
        if (uf_op_kernel_name((uf_op)op, name))
            add_name(&names, uf_arena_text(arena, name));
    arrput(names, NULL);
    uf_swap *swaps = uf_load_swaps(arena, words, names, error);
    arrfree(fused);
    arrfree(names);
    return swaps;
}
