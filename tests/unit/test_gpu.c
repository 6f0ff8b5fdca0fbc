#include "core/base/hash.h"
#include "core/trace/features.h"
#include "replay/engines/gpu/internal.h"
#include "tests/support/scratch.h"

#include <stdlib.h>
#include <string.h>

enum { WORDS = 256, BYTES = WORDS * 4 };

#define SOURCE(end, result)                                                                        \
    "#version 450" end "layout(local_size_x = 64) in;" end                                         \
    "layout(constant_id = 3) const uint FACTOR = 1;" end                                           \
    "layout(binding = 0) readonly buffer X { uint x[]; };" end                                     \
    "layout(binding = 1) buffer Y { uint y[]; };" end                                              \
    "layout(push_constant) uniform P { uint addend; };" end                                        \
    "void main() { uint i = gl_GlobalInvocationID.x; y[i] = " result "; }" end

static const char *const names[] = {"affine", "other", NULL};

static struct {
    uf_arena arena;
    uf_error error;
    uf_shader shader;
} test;

#define OK(call) assert_ok(call, &test.error)

static void assert_refused(bool done, uf_status status, const char *words)
{
    assert_false(done);
    assert_int_equal(test.error.status, status);
    assert_contains(test.error.message, words);
}

// Saves a kernel, and loads it as `--kernel name=FILE` does.
static uf_swap *swapping(const char *name, const void *bytes, size_t size)
{
    const char *path = "my kernel.txt";
    scratch_write(path, bytes, size ? size : strlen(bytes));
    const char *words[] = {uf_arena_printf(&test.arena, "%s=%s", name, path), NULL};
    return uf_load_swaps(&test.arena, words, names, &test.error);
}

static int set_up(void **state)
{
    static const uf_constant factor = {3, 5};
    assert_int_equal(scratch_enter(state), 0);
    uf_swap *swap = swapping("affine", SOURCE("\n", "x[i] * FACTOR + addend"), 0);
    OK(swap);
    test.shader = (uf_shader){.name = "affine",
                              .code = swap->code,
                              .code_size = swap->code_size,
                              .constants = &factor,
                              .constant_count = 1};
    return 0;
}

static int tear_down(void **state)
{
    uf_arena_free(&test.arena);
    return scratch_leave(state);
}

// Buffer 1 holds x, y and a copy, one after another.
static const uf_range parts[] = {{1, 0, BYTES}, {1, BYTES, BYTES}, {1, 2 * BYTES, BYTES}};

static uf_gpu *open_with(uf_swap *swaps, uf_command *dispatch)
{
    static const uint32_t addend = 7;
    uf_gpu *gpu = uf_gpu_open(&(uf_gpu_setup){.swaps = swaps}, &test.error);
    OK(gpu && uf_gpu_alloc(gpu, 1, 3 * BYTES, &test.error));
    *dispatch = (uf_command){.ranges = parts,
                             .range_count = 2,
                             .pipeline = uf_gpu_pipeline(gpu, &test.shader, &test.error),
                             .groups = {WORDS / 64, 1, 1},
                             .push = (const uint8_t *)&addend,
                             .push_size = 4};
    OK(dispatch->pipeline);
    return gpu;
}

static void assert_filled(uf_gpu *gpu, uf_range part, uint32_t value)
{
    uint32_t words[WORDS];
    OK(uf_gpu_read(gpu, part, words, &test.error));
    for (int i = 0; i < WORDS; i++)
        assert_int_equal(words[i], value);
}

static void bytes_travel_mapped_and_staged(void **state)
{
    (void)state;
    // More than two staging buffers, at odd places.
    const size_t size = (33 << 20) + 5, offset = 3;
    uint8_t *bytes = uf_alloc(size + offset, 1), *back = uf_alloc(size + offset, 1);
    uint64_t seed = 1;
    for (size_t i = offset; i < size + offset; i += 61)
        bytes[i] = (uint8_t)uf_random(&seed);
    for (int staged = 0; staged < 2; staged++) {
        uf_gpu *gpu = uf_gpu_open(&(uf_gpu_setup){.staged = staged}, &test.error);
        OK(gpu && uf_gpu_alloc(gpu, 9, size + offset, &test.error));
        OK(uf_gpu_write(gpu, (uf_range){9, offset, size}, bytes + offset, &test.error));
        memset(back, 0xff, size + offset);
        OK(uf_gpu_read(gpu, (uf_range){9, 0, size + offset}, back, &test.error));
        assert_int_equal(memcmp(bytes, back, size + offset), 0);
        OK(uf_gpu_alloc(gpu, 9, BYTES, &test.error));
        assert_filled(gpu, (uf_range){9, 0, BYTES}, 0);
        assert_refused(uf_gpu_alloc(gpu, 2, UINT64_MAX, &test.error), UF_CANNOT_RUN, "cannot hold");
        uf_gpu_close(gpu);
    }
    free(bytes);
    free(back);
}

static void a_plan_runs_again_and_is_timed(void **state)
{
    (void)state;
    uf_command commands[5] = {
        {.kind = UF_COMMAND_FILL, .ranges = parts, .range_count = 1, .fill = 2},
        [1] = uf_full_barrier(),
        [3] = uf_full_barrier(),
        {.kind = UF_COMMAND_COPY, .ranges = parts + 1, .range_count = 2}};
    uf_gpu *gpu = open_with(NULL, &commands[2]);
    OK(uf_gpu_run(gpu, commands, 3, &test.error));
    assert_filled(gpu, parts[1], 17);
    assert_filled(gpu, parts[2], 0);

    uf_plan *plan = uf_plan_prepare(gpu, commands, 5, UF_TIMESTAMPS_EACH, &test.error);
    OK(plan && uf_plan_submit(plan, &test.error) && uf_plan_submit(plan, &test.error));
    OK(uf_gpu_alloc(gpu, 1, 3 * BYTES, &test.error) && uf_plan_submit(plan, &test.error));
    assert_filled(gpu, parts[2], 17);
    double whole, each[5];
    OK(uf_plan_times(plan, &whole, each, &test.error));
    assert_true(each[2] > 0 && each[1] == 0);
    assert_float_equal(((each[0] + each[2] + each[4]) / whole), 1, 1e-5);
    uf_plan_free(plan);
    uf_gpu_close(gpu);
}

static void bad_commands_never_reach_the_driver(void **state)
{
    (void)state;
    static const struct {
        uf_range output;
        uint32_t groups;
        const char *words;
    } cases[] = {
        {{1, 2 * BYTES, BYTES + 16}, 1, "binding 1: 1040 bytes at offset 2048 lie outside"},
        {{1, UINT64_MAX - 255, BYTES}, 1, "lie outside"},
        {{2, 0, BYTES}, 1, "not allocated"},
        {{1, 1, BYTES}, 1, "minStorageBufferOffsetAlignment"},
        {{1, 0, BYTES}, UINT32_MAX, "maxComputeWorkGroupCount"},
    };
    uf_command dispatch;
    uf_gpu *gpu = open_with(NULL, &dispatch);
    for (size_t i = 0; i < UF_COUNT(cases); i++) {
        uf_range ranges[] = {parts[0], cases[i].output};
        dispatch.ranges = ranges;
        dispatch.groups[1] = cases[i].groups;
        assert_refused(uf_gpu_run(gpu, &dispatch, 1, &test.error), UF_CANNOT_RUN, cases[i].words);
    }
    uf_gpu_close(gpu);
}

static void a_kernel_is_swapped(void **state)
{
    (void)state;
    uf_swap *saved_on_windows =
        swapping("Affine", "\xef\xbb\xbf" SOURCE("\r\n", "FACTOR * addend"), 0);
    uf_command dispatch;
    uf_gpu *gpu = open_with(saved_on_windows, &dispatch);
    OK(uf_gpu_run(gpu, &dispatch, 1, &test.error));
    assert_filled(gpu, parts[1], 35);
    uf_gpu_close(gpu);

    gpu = open_with(swapping("affine", test.shader.code, test.shader.code_size), &dispatch);
    OK(uf_gpu_run(gpu, &dispatch, 1, &test.error));
    assert_filled(gpu, parts[1], 7);
    uf_gpu_close(gpu);
}

static void assert_not_opened(uf_gpu_setup setup, uf_status status, const char *words)
{
    assert_refused(uf_gpu_open(&setup, &test.error), status, words);
}

static void wrong_options_are_explained(void **state)
{
    (void)state;
    assert_refused(swapping("affine", SOURCE("\r\n", "oops"), 0), UF_BAD_INPUT,
                   "my kernel.txt:7: 'oops' : undeclared identifier");
    assert_refused(swapping("afine", "x", 0), UF_BAD_INPUT, "the names are affine, other");
    assert_refused(swapping("affine", test.shader.code, test.shader.code_size - 8), UF_BAD_INPUT,
                   "invalid SPIR-V");
    assert_refused(swapping("affine", "\xff\xfe#\0v\0", 6), UF_BAD_INPUT, "UTF-8");
    assert_not_opened((uf_gpu_setup){.options = &(uf_replay_options){.device = "99"}}, UF_BAD_INPUT,
                      "the devices are 0: ");
}

static void a_missing_extension_is_named(void **state)
{
    (void)state;
    const char *extensions[] = {"VK_EXT_device_fault", "VK_TEST_nowhere"};
    uf_device device = {.extensions = extensions, .extension_count = 2};
    assert_not_opened((uf_gpu_setup){.recorded = &device}, UF_CANNOT_RUN,
                      "lacks the extension VK_TEST_nowhere");
}

static void newer_spirv_is_unchecked_rather_than_invalid(void **state)
{
    (void)state;
    uint32_t *code = uf_arena_copy(&test.arena, test.shader.code, test.shader.code_size);
    assert_int_equal(uf_validate_spirv(code, test.shader.code_size, &test.error), UF_VALID);
    code[6] = 60000; // the operand of the first OpCapability
    assert_int_equal(uf_validate_spirv(code, test.shader.code_size, &test.error), UF_UNCHECKED);
}

static uf_pipeline_settings asked;

// Stands in for a driver that has both features, which no device here need have.
static VkResult note_settings(VkDevice device, VkPipelineCache cache, uint32_t count,
                              const VkComputePipelineCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkPipeline *made)
{
    (void)device, (void)cache, (void)count, (void)allocator;
    asked = (uf_pipeline_settings){.flags = info->flags};
    for (const VkBaseInStructure *link = info->pNext; link; link = link->pNext) {
        if (link->sType == (VkStructureType)UF_PIPELINE_FLAGS_TYPE) {
            asked.flags = ((const uf_pipeline_flags *)link)->flags;
        } else {
            assert_int_equal(link->sType, VK_STRUCTURE_TYPE_PIPELINE_ROBUSTNESS_CREATE_INFO_EXT);
            asked.storage_robustness =
                ((const VkPipelineRobustnessCreateInfoEXT *)link)->storageBuffers;
            asked.uniform_robustness =
                ((const VkPipelineRobustnessCreateInfoEXT *)link)->uniformBuffers;
        }
    }
    *made = VK_NULL_HANDLE;
    return VK_ERROR_UNKNOWN;
}

static void the_driver_gets_the_settings_that_it_has_features_for(void **state)
{
    (void)state;
    uf_gpu *gpu = uf_gpu_open(&(uf_gpu_setup){0}, &test.error);
    OK(gpu);
    gpu->vk.CreateComputePipelines = note_settings;
    uf_shader shader = test.shader;
    shader.settings = (uf_pipeline_settings){
        UF_PIPELINE_64_BIT_INDEXING | VK_PIPELINE_CREATE_DERIVATIVE_BIT, 1, 2};
    assert_false(uf_gpu_pipeline(gpu, &shader, &test.error));
    assert_true(!asked.flags && !asked.storage_robustness && !asked.uniform_robustness);

    gpu->info.pipeline_robustness = gpu->info.indexing64 = true;
    assert_false(uf_gpu_pipeline(gpu, &shader, &test.error));
    assert_int_equal(asked.flags, UF_PIPELINE_64_BIT_INDEXING);
    assert_true(asked.storage_robustness == 1 && asked.uniform_robustness == 2);
    uf_gpu_close(gpu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_travel_mapped_and_staged),
        cmocka_unit_test(a_plan_runs_again_and_is_timed),
        cmocka_unit_test(bad_commands_never_reach_the_driver),
        cmocka_unit_test(a_kernel_is_swapped),
        cmocka_unit_test(wrong_options_are_explained),
        cmocka_unit_test(the_driver_gets_the_settings_that_it_has_features_for),
        cmocka_unit_test(a_missing_extension_is_named),
        cmocka_unit_test(newer_spirv_is_unchecked_rather_than_invalid),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
