// Streams that no healthy release produces: unknown fusions, missing names, and faults.
#include "core/attribution/attribution.h"
#include "core/base/hash.h"
#include "tests/support/testing.h"

#include <string.h>

enum { WORK = 1, WEIGHTS, SCRATCH, ROOM = 1 << 20, ALIGNMENT = 64, MOST = 600, ROW = 1024 };
enum { NONE = UF_NO_TENSOR, TO_SCRATCH = -2 };

// Nodes take the indices from 0 and leaves those from MOST, with idle tensors between.
typedef struct scene {
    uf_arena arena;
    uf_tensor tensors[2 * MOST];
    uf_command commands[MOST];
    uf_pipeline pipelines[MOST];
    uf_graph graph;
    uf_catalog catalog;
    uf_step step;
    uf_event events[3];
    bool nameless;
} scene;

static int make_scene(void **state)
{
    static const uf_device device = {.id = 1, .offset_alignment = ALIGNMENT};
    static const uf_backend backend = {
        .id = 1, .name = "GPU", .registry = "Vulkan", .observed = true};
    static const uf_buffer buffers[] = {{.id = WORK, .size = ROOM},
                                        {.id = WEIGHTS, .size = ROOM},
                                        {.id = SCRATCH, .size = ROOM, .scratch = true}};
    static scene s;
    s = (scene){.graph = {s.tensors, .tensor_count = MOST},
                .step = {.graph = &s.graph, .finished = true}};
    for (int i = 0; i < MOST; i++)
        s.tensors[i] = uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, 1, 1, 1, 1);
    s.catalog = (uf_catalog){.build = {"ggml", .version = "0.12.0"}, .pipelines = s.pipelines};
    s.catalog.devices = &device;
    s.catalog.backends = &backend;
    s.catalog.buffers = buffers;
    s.catalog.device_count = s.catalog.backend_count = 1;
    s.catalog.buffer_count = UF_COUNT(buffers);
    s.step.events = s.events;
    s.step.commands = s.commands;
    *state = &s;
    return 0;
}

static int free_scene(void **state)
{
    uf_arena_free(&((scene *)*state)->arena);
    return 0;
}

static int32_t leaf(scene *s, uint32_t buffer, uint64_t offset)
{
    uf_tensor *tensor = &s->tensors[s->graph.tensor_count];
    *tensor = uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, ROW / 4, 1, 1, 1);
    tensor->buffer = buffer;
    tensor->offset = offset;
    return s->graph.tensor_count++;
}

static int32_t weight(scene *s)
{
    return leaf(s, WEIGHTS, (uint64_t)(s->graph.tensor_count - MOST) * ROW);
}

static int32_t node(scene *s, uf_op op, uint64_t offset, int32_t a, int32_t b)
{
    uf_tensor *tensor = &s->tensors[s->graph.node_count];
    *tensor = uf_tensor_make(op, UF_TYPE_F32, ROW / 4, 1, 1, 1);
    tensor->buffer = WORK;
    tensor->offset = offset;
    tensor->src[0] = a;
    tensor->src[1] = b;
    s->tensors[a].uses++;
    if (b != NONE)
        s->tensors[b].uses++;
    if (op == UF_OP_VIEW || op == UF_OP_RESHAPE)
        tensor->root = uf_owner(&s->graph, a);
    return s->graph.node_count++;
}

// Binds the tensors as ggml does; `access` has a letter for each, 'r' or 'w'.
static uf_command *dispatch(scene *s, const char *name, const char *access, const int32_t *tensors)
{
    uint32_t count = (uint32_t)strlen(access), id = s->catalog.pipeline_count + 1;
    uf_range *ranges = UF_NEW(&s->arena, uf_range, count);
    uf_pipeline pipeline = {.id = id, .device = 1, .name = s->nameless ? "" : name, .entry = name};
    for (uint32_t i = 0; i < count; i++) {
        *(access[i] == 'w' ? &pipeline.writable : &pipeline.readable) |= 1U << i;
        ranges[i] = tensors[i] == TO_SCRATCH ? (uf_range){SCRATCH, 0, ROW}
                                             : uf_tensor_range(&s->tensors[tensors[i]]);
        ranges[i].size += ranges[i].offset % ALIGNMENT;
        ranges[i].offset -= ranges[i].offset % ALIGNMENT;
    }
    for (uint32_t i = 0; i < s->catalog.pipeline_count; i++)
        if (strcmp(s->pipelines[i].entry, name) == 0)
            id = s->pipelines[i].id;
    if (id == pipeline.id)
        s->pipelines[s->catalog.pipeline_count++] = pipeline;
    s->commands[s->step.command_count] =
        (uf_command){UF_COMMAND_DISPATCH, ranges, count, .pipeline = id};
    return &s->commands[s->step.command_count++];
}

#define RUN(name, access, ...) dispatch(s, name, access, (const int32_t[]){__VA_ARGS__})

static const uf_attribution *attribute(scene *s)
{
    s->events[0] = (uf_event){UF_EVENT_SPLIT, .backend = 1, .count = s->graph.node_count};
    s->events[1] =
        (uf_event){UF_EVENT_SUBMIT, .in_graph = true, .backend = 1, .count = s->step.command_count};
    s->step.event_count = UF_MAX(s->step.event_count, 2);
    return uf_attribute(&s->arena, &s->catalog, &s->step);
}

// A group is its nodes, with '*' on outputs, then a letter for the role of each command.
static const char *describe(scene *s)
{
    const uf_attribution *a = attribute(s);
    const char *text = "";
    for (int32_t i = 0; i < a->group_count; i++) {
        const uf_group *g = &a->groups[i];
        for (int32_t k = 0, out = 0; k < g->node_count; k++) {
            bool written = out < g->output_count && g->outputs[out] == g->nodes[k];
            const char *lead = i ? " " : "";
            out += written;
            text = uf_arena_printf(&s->arena, "%s%s%d%s", text, k ? "+" : lead, g->nodes[k],
                                   written ? "*" : "");
        }
        for (int32_t k = 0; k < g->command_count; k++)
            text =
                uf_arena_printf(&s->arena, "%s%c", text, "?cprtu"[a->served[g->commands[k]].role]);
    }
    return a->unattributed ? uf_arena_printf(&s->arena, "%s ?%d", text, a->unattributed) : text;
}

static void unknown_fusions_are_found_from_bindings(void **state)
{
    scene *s = *state;
    int32_t x = leaf(s, WORK, 8), gate = weight(s), up = weight(s);
    int32_t a = node(s, UF_OP_MUL_MAT, 2 * ROW, gate, x),
            b = node(s, UF_OP_MUL_MAT, 3 * ROW, up, x);
    int32_t y = node(s, UF_OP_SWIGLU, 4 * ROW, a, b);
    int32_t p = node(s, UF_OP_SIN, 5 * ROW, y, NONE), q = node(s, UF_OP_COS, 6 * ROW, y, NONE);
    RUN("gated_product", "rrrw", gate, up, x, y);
    RUN("both_waves", "rww", y, p, q);
    assert_string_equal(describe(s), "0+1+2*c 3*+4*c");
}

static void a_binding_outweighs_a_name(void **state)
{
    scene *s = *state;
    int32_t x = leaf(s, WORK, 0), w = weight(s);
    int32_t y = node(s, UF_OP_MUL, 0, node(s, UF_OP_SILU, 0, x, NONE), w);
    RUN("silu_f32", "rrw", x, w, y);
    assert_string_equal(describe(s), "0+1*c");
}

static void a_lost_dispatch_in_place_is_no_fusion(void **state)
{
    scene *s = *state;
    int32_t x = leaf(s, WORK, 0), w = weight(s), product = node(s, UF_OP_MUL_MAT, ROW, w, x);
    int32_t square = node(s, UF_OP_SQR, ROW, node(s, UF_OP_ADD, ROW, product, x), NONE);
    node(s, UF_OP_SILU, ROW, square, NONE);
    RUN("mul_mat_vec_f32_f32_f32", "rrwrr", w, x, product, product, product);
    RUN("sqr_f32", "rw", square, square);
    assert_string_equal(describe(s), "0*c 2*c");
}

static void scratch_carries_inputs_across_groups(void **state)
{
    scene *s = *state;
    int32_t x = leaf(s, WORK, 0), w = weight(s), v = weight(s);
    int32_t a = node(s, UF_OP_MUL_MAT, ROW, w, x), b = node(s, UF_OP_MUL_MAT, 2 * ROW, v, x);
    RUN("quantize_q8_1", "rw", x, TO_SCRATCH);
    RUN("mul_mat_vec_q8_0", "rrw", w, TO_SCRATCH, a);
    RUN("mul_mat_vec_q8_0", "rrw", v, TO_SCRATCH, b);
    assert_string_equal(describe(s), "0*pc 1*c");
}

static void a_split_product_is_named_by_its_first_pass(void **state)
{
    scene *s = *state;
    int32_t x = leaf(s, WORK, 0), w = weight(s), y = node(s, UF_OP_MUL_MAT, ROW, w, x);
    RUN("matmul_f32_f32_l", "rrw", w, x, TO_SCRATCH);
    RUN("split_k_reduce", "rw", TO_SCRATCH, y);
    assert_string_equal(describe(s), "0*pc");
    assert_int_equal(attribute(s)->groups[0].main_command, 0);
}

static void further_parts_differ_from_repeats(void **state)
{
    static const uint8_t tokens[] = {0, 1, 1};
    scene *s = *state;
    int32_t x = leaf(s, WORK, 0), w = weight(s), y = node(s, UF_OP_MUL_MAT_ID, ROW, w, x);
    for (size_t i = 0; i < UF_COUNT(tokens); i++) {
        uf_command *command = RUN("mul_mat_vec_id_f32", "rrw", w, x, y);
        command->push = &tokens[i];
        command->push_size = 1;
    }
    assert_string_equal(describe(s), "0*ccr");
}

static void a_stray_transform_runs_the_product_twice(void **state)
{
    scene *s = *state;
    int32_t x = leaf(s, WORK, 0), signs = weight(s), mul = node(s, UF_OP_MUL, 2 * ROW, x, signs);
    int32_t blocks = node(s, UF_OP_RESHAPE, 2 * ROW, mul, NONE);
    int32_t y = node(s, UF_OP_MUL_MAT, ROW / 2, weight(s), blocks);
    s->tensors[y].params[1] = 1;
    const int32_t targets[] = {y, mul};
    const char *const expected[] = {"0+1+2*cr", "0*+1+2*cr"};
    for (size_t i = 0; i < UF_COUNT(targets); i++) {
        s->step.command_count = 0;
        RUN("fwht_signed_f32", "rwr", x, targets[i], signs);
        RUN("fwht_f32", "rw", mul, y);
        assert_string_equal(describe(s), expected[i]);
        assert_int_equal(attribute(s)->served[1].node, y);
    }
}

static void a_distant_copy_is_elided_only_if_its_target_is_bound(void **state)
{
    scene *s = *state;
    int32_t x = leaf(s, WORK, 0), cache = leaf(s, WORK, 9 * ROW);
    int32_t net = node(s, UF_OP_GATED_DELTA_NET, ROW, x, NONE);
    int32_t other = node(s, UF_OP_SQR, 2 * ROW, x, NONE);
    int32_t copy = node(s, UF_OP_CPY, 9 * ROW, node(s, UF_OP_VIEW, ROW, net, NONE), cache);
    const int32_t targets[] = {net, cache};
    const char *const expected[] = {"0*c 1*c", "0*+3*c 1*c"};
    for (size_t i = 0; i < UF_COUNT(targets); i++) {
        s->step.command_count = 0;
        RUN("gated_delta_net_f32_d64", "rww", x, net, targets[i]);
        RUN("sqr_f32", "rw", x, other);
        assert_string_equal(describe(s), expected[i]);
        assert_int_equal(attribute(s)->groups[0].elided_copy, i ? copy : NONE);
    }
}

static void strays_and_empty_nodes_are_told_apart(void **state)
{
    scene *s = *state;
    int32_t x = leaf(s, WORK, 0), a = node(s, UF_OP_SIN, ROW, x, NONE);
    s->tensors[node(s, UF_OP_SCALE, ROW, a, NONE)].ne[1] = 0;
    int32_t b = node(s, UF_OP_COS, 2 * ROW, x, NONE);
    RUN("cos_f32", "rw", x, b);
    RUN("mystery", "rw", weight(s), leaf(s, WORK, 7 * ROW));
    RUN("sin_f32", "rw", x, a);
    assert_string_equal(describe(s), "0*c 2*c ?1");
}

static void a_copy_needs_an_event(void **state)
{
    scene *s = *state;
    const uf_range ranges[] = {{SCRATCH, 0, ROW}, {WORK, ROW, ROW}};
    s->commands[s->step.command_count++] = (uf_command){UF_COMMAND_COPY, ranges, .range_count = 2};
    assert_int_equal(attribute(s)->served[0].role, UF_ROLE_UNATTRIBUTED);
    s->events[s->step.event_count++] = (uf_event){UF_EVENT_WRITE, .range = ranges[1]};
    assert_int_equal(attribute(s)->served[0].role, UF_ROLE_TRANSFER);
}

// Another context's graph came between the read and the wait that submits its copy.
static void a_read_may_be_from_an_earlier_step(void **state)
{
    scene *s = *state;
    const uf_range ranges[] = {{WORK, ROW, ROW}, {SCRATCH, 0, ROW}};
    s->commands[s->step.command_count++] = (uf_command){UF_COMMAND_COPY, ranges, .range_count = 2};
    assert_int_equal(attribute(s)->served[0].role, UF_ROLE_TRANSFER);
}

static void only_an_overlap_counts_as_blocking(void **state)
{
    static const char *const off[] = {"GGML_VK_DISABLE_FUSION=0"};
    scene *s = *state;
    int32_t x = leaf(s, WORK, 0), w = weight(s), h = node(s, UF_OP_SQR, ROW, x, NONE);
    int32_t product = node(s, UF_OP_MUL_MAT, 2 * ROW, w, h),
            y = node(s, UF_OP_ADD, ROW, h, product);
    RUN("sqr_f32", "rw", x, h);
    RUN("mul_mat_vec_f32_f32_f32", "rrw", w, h, product);
    RUN("add_f32_f32_f32", "rrw", h, product, y);
    const uf_attribution *a = attribute(s);
    assert_int_equal(a->blocked_count, 1);
    assert_string_equal(a->blocked->name, "MUL_MAT_ADD");
    assert_int_equal(a->blocked->source, h);

    s->tensors[product].uses = 2;
    assert_int_equal(attribute(s)->blocked_count, 0);
    s->tensors[product].uses = 1;
    s->catalog.build.version = "0.9.4";
    assert_int_equal(attribute(s)->blocked_count, 0);
    s->catalog.build.version = "0.12.0";
    s->catalog.header = (uf_header){.switches = off, .switch_count = 1};
    assert_int_equal(attribute(s)->blocked_count, 0);
}

// A chain over four slots, so that addresses recur, cut into random groups. A group is lost now
// and then, and once a long stretch of them.
static void check_random_chain(scene *s, uint64_t seed)
{
    static const uf_op ops[] = {UF_OP_ADD, UF_OP_MUL, UF_OP_DIV, UF_OP_SUB};
    static const char *const names[] = {"one", "two", "three", "four"};
    int32_t expected[MOST] = {0}, value = leaf(s, WORK, 0), groups = 0;
    for (int round = 0; round < 120; round++) {
        int32_t count = 1 + (int32_t)(uf_random(&seed) % 4), bound[6] = {value};
        bool lost = uf_random(&seed) % 16 == 0 || (round >= 50 && round < 70);
        for (int32_t k = 1; k <= count; k++) {
            bound[k] = weight(s);
            uint64_t offset = uf_random(&seed) % 4 * 2 * ROW;
            offset += uf_random(&seed) % 2 * 12;
            value = node(s, ops[uf_random(&seed) % 4], offset, value, bound[k]);
            expected[value] = lost ? UF_NO_GROUP : groups;
        }
        bound[count + 1] = value;
        if (!lost)
            dispatch(s, names[count - 1], &"rrrrrw"[4 - count], bound);
        groups += !lost;
    }
    const uf_attribution *a = attribute(s);
    assert_int_equal(a->unattributed, 0);
    for (int32_t i = 0; i < s->graph.node_count; i++)
        assert_int_equal(a->group_of[i], expected[i]);
}

static void random_nameless_chains_are_recovered(void **state)
{
    for (uint64_t seed = 0; seed < 50; seed++) {
        free_scene(state);
        make_scene(state);
        ((scene *)*state)->nameless = true;
        check_random_chain(*state, seed);
    }
}

static void names_give_ops_and_dummies(void **state)
{
    (void)state;
    uf_kernel adds = uf_kernel_describe(&uf_vulkan_profile, "multi_add_rms_f32_3");
    assert_int_equal(adds.op_count, 3);
    assert_int_equal(adds.writes, 3 << 4);
    assert_int_equal(uf_kernel_describe(&uf_vulkan_profile, "rms_norm+mul").ops[1], UF_OP_MUL);
    assert_int_equal(uf_kernel_describe(&uf_vulkan_profile, "gelu_quick_f16").ops[0],
                     UF_OP_GELU_QUICK);
    assert_int_equal(uf_kernel_describe(&uf_vulkan_profile, "soft_max_back_f32").ops[0],
                     UF_OP_SOFT_MAX_BACK);
    assert_false(uf_kernel_describe(&uf_vulkan_profile, "soft_max_novel_f32").known);
    assert_false(uf_kernel_describe(&uf_vulkan_profile, "multi_add_f32_99").known);
    assert_false(uf_kernel_describe(&uf_vulkan_profile, "").known);
}

#define SCENE(test) cmocka_unit_test_setup_teardown(test, make_scene, free_scene)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE(unknown_fusions_are_found_from_bindings),
        SCENE(a_binding_outweighs_a_name),
        SCENE(a_lost_dispatch_in_place_is_no_fusion),
        SCENE(scratch_carries_inputs_across_groups),
        SCENE(a_split_product_is_named_by_its_first_pass),
        SCENE(further_parts_differ_from_repeats),
        SCENE(a_stray_transform_runs_the_product_twice),
        SCENE(a_distant_copy_is_elided_only_if_its_target_is_bound),
        SCENE(strays_and_empty_nodes_are_told_apart),
        SCENE(a_copy_needs_an_event),
        SCENE(a_read_may_be_from_an_earlier_step),
        SCENE(only_an_overlap_counts_as_blocking),
        SCENE(random_nameless_chains_are_recovered),
        cmocka_unit_test(names_give_ops_and_dummies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
