// GPU time of each fusion of the builtin engine against its unfused form, at the sizes of a model
// with 2,048 channels. Exits with 1 if one is not faster.
#include "core/base/containers.h"
#include "replay/engines/builtin/builtin.h"
#include "tests/support/fusion_cases.h"
#include "tests/support/median.h"

enum { CHANNELS = 2048, REPEATS = 32, ROUNDS = 15 };

static uf_error error;

static void require(bool ok)
{
    if (ok)
        return;
    fprintf(stderr, "bench_fusions: %s\n", error.message);
    exit((int)error.status);
}

// Gives the slice with the fusion's own nodes.
static uf_slice build(small_graph *g, uf_builtin_fusion fusion, int64_t tokens)
{
    net_shape net = {128, tokens, .sequences = 1, .repeat = 1, .key_heads = CHANNELS / 128};
    if (fusion == UF_FUSE_SIGNED_HADAMARD)
        case_hadamard(g, 128, CHANNELS, tokens, false);
    else if (fusion == UF_FUSE_GDN_BETA_SIGMOID)
        case_delta_net(g, net);
    else if (fusion == UF_FUSE_GDN_STATE_COPY)
        case_state_copy(g, net, COPY_PLAIN, 3);
    else if (fusion == UF_FUSE_MULTI_ADD)
        case_add_chain(g, DIMS(CHANNELS, tokens), CHAIN_ADDS);
    else if (fusion == UF_FUSE_MUL_MAT_ADD)
        case_residual(g, UF_TYPE_Q8_0, CHANNELS, tokens);
    else
        case_norm(g, DIMS(CHANNELS, tokens), 1e-6F, fusion == UF_FUSE_RMS_NORM_MUL_ADD);
    uf_slice slice = small_finish(g);
    slice.first = fusion == UF_FUSE_SIGNED_HADAMARD;
    slice.count =
        fusion == UF_FUSE_GDN_STATE_COPY ? small_find(g, "saved") + 1 : slice.count - slice.first;
    return slice;
}

// Each repeat conflicts with the one before, so a barrier stands between them, as in a model.
static uf_plan *repeated(uf_planner *planner, const uf_slice *slice, uint32_t disabled)
{
    uf_command_list command_list = {0};
    planner->fusion_options.disabled = disabled;
    for (int i = 0; i < REPEATS; i++)
        require(uf_planner_plan(planner, slice, &command_list, &error));
    uf_plan *plan = uf_plan_prepare(planner->gpu, command_list.commands,
                                    arrlenu(command_list.commands), UF_TIMESTAMPS_WHOLE, &error);
    require(plan);
    uf_command_list_free(&command_list);
    return plan;
}

static bool compare(uf_engine *engine, uf_builtin_fusion fusion, int64_t tokens)
{
    static small_graph g;
    uf_slice slice = build(&g, fusion, tokens);
    require(small_load(&g, engine, &error));
    uf_planner *planner = uf_builtin_planner(engine);
    uf_plan *plans[] = {repeated(planner, &slice, 0), repeated(planner, &slice, UINT32_MAX)};
    double seconds[2][ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        for (int side = 0; side < 2; side++)
            require(uf_plan_submit(plans[side], &error) &&
                    uf_plan_times(plans[side], &seconds[side][round], NULL, &error));
    double fused = median(seconds[0], ROUNDS), unfused = median(seconds[1], ROUNDS);
    printf("%-17s %6d %9.2f %10.2f %8.2fx\n", uf_builtin_fusion_name(fusion), (int)tokens,
           fused / REPEATS * 1e6, unfused / REPEATS * 1e6, unfused / fused);
    uf_plan_free(plans[0]);
    uf_plan_free(plans[1]);
    small_free(&g);
    return fused < unfused;
}

int main(void)
{
    uf_engine *engine = uf_builtin_engine_open(&(uf_engine_setup){0}, &error);
    require(engine);
    printf("%s\n%-17s tokens  fused us unfused us  speed-up\n", engine->device, "fusion");
    bool faster = true;
    for (int fusion = 0; fusion < UF_FUSION_COUNT; fusion++) {
        faster &= compare(engine, (uf_builtin_fusion)fusion, 1);
        if (!uf_builtin_planner(engine)->device.software)
            faster &= compare(engine, (uf_builtin_fusion)fusion,
                              fusion == UF_FUSE_MUL_MAT_ADD ? UF_MOST_SINGLE_COLUMNS : 64);
    }
    engine->calls->close(engine);
    return !faster;
}
