// The layer on the forms of Vulkan that ggml does not use on lavapipe. The program records itself.
#include "capture/inject/launch.h"
#include "capture/unfuse.h"
#include "core/trace/features.h"
#include "core/trace/reader.h"
#include "tests/support/scratch.h"

#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name

enum { SIZE = 1024, SKIP = 77 };

static VkDevice device;

static void must(VkResult result)
{
    if (result != VK_SUCCESS)
        _Exit(1);
}

static bool open_device(void)
{
    VkInstance instance;
    VkPhysicalDevice physical;
    VkPhysicalDeviceProperties properties;
    VkApplicationInfo application = {TYPE(APPLICATION_INFO), .apiVersion = VK_API_VERSION_1_3};
    VkInstanceCreateInfo info = {TYPE(INSTANCE_CREATE_INFO), .pApplicationInfo = &application};
    uint32_t count = 1;
    if (vkCreateInstance(&info, NULL, &instance) != VK_SUCCESS ||
        vkEnumeratePhysicalDevices(instance, &count, &physical) < 0 || count == 0)
        return false;
    vkGetPhysicalDeviceProperties(physical, &properties);
    VkPhysicalDeviceVulkan13Features newer = {TYPE(PHYSICAL_DEVICE_VULKAN_1_3_FEATURES),
                                              .synchronization2 = VK_TRUE};
    VkPhysicalDeviceVulkan12Features older = {TYPE(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES),
                                              .pNext = &newer, .timelineSemaphore = VK_TRUE,
                                              .bufferDeviceAddress = VK_TRUE};
    VkDeviceQueueCreateInfo queue = {TYPE(DEVICE_QUEUE_CREATE_INFO), .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo create = {TYPE(DEVICE_CREATE_INFO), .pNext = &older,
                                 .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue};
    return properties.apiVersion >= VK_API_VERSION_1_3 &&
           vkCreateDevice(physical, &create, NULL, &device) == VK_SUCCESS;
}

static VkBuffer new_buffer(void)
{
    VkBuffer buffer;
    VkDeviceMemory memory;
    VkMemoryRequirements needs;
    VkBufferUsageFlags usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                               VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                               VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
    must(vkCreateBuffer(
        device, &(VkBufferCreateInfo){TYPE(BUFFER_CREATE_INFO), .size = SIZE, .usage = usage}, NULL,
        &buffer));
    vkGetBufferMemoryRequirements(device, buffer, &needs);
    VkMemoryAllocateFlagsInfo flags = {TYPE(MEMORY_ALLOCATE_FLAGS_INFO),
                                       .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    VkMemoryAllocateInfo info = {TYPE(MEMORY_ALLOCATE_INFO), .pNext = &flags,
                                 .allocationSize = needs.size,
                                 .memoryTypeIndex = (uint32_t)__builtin_ctz(needs.memoryTypeBits)};
    must(vkAllocateMemory(device, &info, NULL, &memory));
    must(vkBindBufferMemory(device, buffer, memory, 0));
    return buffer;
}

static VkCommandBuffer begin_commands(VkCommandBufferLevel level)
{
    VkCommandBufferAllocateInfo info = {TYPE(COMMAND_BUFFER_ALLOCATE_INFO), .level = level,
                                        .commandBufferCount = 1};
    VkCommandBufferInheritanceInfo inherited = {TYPE(COMMAND_BUFFER_INHERITANCE_INFO)};
    VkCommandBuffer commands;
    must(vkCreateCommandPool(
        device,
        &(VkCommandPoolCreateInfo){TYPE(COMMAND_POOL_CREATE_INFO),
                                   .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT},
        NULL, &info.commandPool));
    must(vkAllocateCommandBuffers(device, &info, &commands));
    must(vkBeginCommandBuffer(commands,
                              &(VkCommandBufferBeginInfo){TYPE(COMMAND_BUFFER_BEGIN_INFO),
                                                          .pInheritanceInfo = &inherited}));
    return commands;
}

// A fill from a secondary command buffer, a barrier on its bytes, and a copy of them.
static VkCommandBuffer make_commands(VkBuffer named, VkBuffer scratch)
{
    VkCommandBuffer inner = begin_commands(VK_COMMAND_BUFFER_LEVEL_SECONDARY);
    VkCommandBuffer outer = begin_commands(VK_COMMAND_BUFFER_LEVEL_PRIMARY);
    VkBufferMemoryBarrier2 barrier = {TYPE(BUFFER_MEMORY_BARRIER_2),
                                      .srcStageMask = VK_PIPELINE_STAGE_2_CLEAR_BIT,
                                      .srcAccessMask = VK_ACCESS_2_TRANSFER_WRITE_BIT,
                                      .dstStageMask = VK_PIPELINE_STAGE_2_COPY_BIT,
                                      .dstAccessMask = VK_ACCESS_2_TRANSFER_READ_BIT,
                                      .buffer = scratch,
                                      .offset = 256,
                                      .size = VK_WHOLE_SIZE};
    VkBufferCopy2 region = {TYPE(BUFFER_COPY_2), .srcOffset = 256, .dstOffset = 64, .size = 32};
    vkCmdFillBuffer(inner, scratch, 256, VK_WHOLE_SIZE, 7);
    must(vkEndCommandBuffer(inner));
    vkCmdExecuteCommands(outer, 1, &inner);
    vkCmdPipelineBarrier2(outer,
                          &(VkDependencyInfo){TYPE(DEPENDENCY_INFO), .bufferMemoryBarrierCount = 1,
                                              .pBufferMemoryBarriers = &barrier});
    vkCmdCopyBuffer2(outer, &(VkCopyBufferInfo2){TYPE(COPY_BUFFER_INFO_2), .srcBuffer = scratch,
                                                 .dstBuffer = named, .regionCount = 1,
                                                 .pRegions = &region});
    must(vkEndCommandBuffer(outer));
    return outer;
}

// The second submission waits for the first; the host waits for the first, and then for both.
static void submit_twice(VkBuffer named, VkBuffer scratch)
{
    VkQueue queue;
    VkSemaphoreTypeCreateInfo timeline = {TYPE(SEMAPHORE_TYPE_CREATE_INFO),
                                          .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    VkSemaphoreSubmitInfo wait = {TYPE(SEMAPHORE_SUBMIT_INFO),
                                  .stageMask = VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT};
    vkGetDeviceQueue(device, 0, 0, &queue);
    must(vkCreateSemaphore(
        device, &(VkSemaphoreCreateInfo){TYPE(SEMAPHORE_CREATE_INFO), .pNext = &timeline}, NULL,
        &wait.semaphore));
    for (uint32_t i = 0; i < 2; i++, wait.value += 10) {
        VkSemaphoreSubmitInfo signal = wait;
        VkCommandBufferSubmitInfo commands = {TYPE(COMMAND_BUFFER_SUBMIT_INFO),
                                              .commandBuffer = make_commands(named, scratch)};
        signal.value += 10;
        must(vkQueueSubmit2(
            queue, 1,
            &(VkSubmitInfo2){TYPE(SUBMIT_INFO_2), NULL, 0, i, &wait, 1, &commands, 1, &signal},
            NULL));
    }
    must(vkWaitSemaphores(device,
                          &(VkSemaphoreWaitInfo){TYPE(SEMAPHORE_WAIT_INFO), NULL, 0, 1,
                                                 &wait.semaphore, &(uint64_t){5}},
                          UINT64_MAX));
    must(vkDeviceWaitIdle(device));
}

static void make_template(void)
{
    VkDescriptorType type = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    VkDescriptorSetLayoutBinding binding = {0, type, 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    VkDescriptorSetLayoutCreateInfo layout = {TYPE(DESCRIPTOR_SET_LAYOUT_CREATE_INFO),
                                              .bindingCount = 1, .pBindings = &binding};
    VkDescriptorUpdateTemplateEntry entry = {.descriptorCount = 1, .descriptorType = type};
    VkDescriptorUpdateTemplateCreateInfo info = {TYPE(DESCRIPTOR_UPDATE_TEMPLATE_CREATE_INFO),
                                                 .descriptorUpdateEntryCount = 1,
                                                 .pDescriptorUpdateEntries = &entry};
    VkDescriptorUpdateTemplate made;
    must(vkCreateDescriptorSetLayout(device, &layout, NULL, &info.descriptorSetLayout));
    must(vkCreateDescriptorUpdateTemplate(device, &info, NULL, &made));
}

static VkPipeline make_pipeline(VkPipelineLayout layout)
{
    uf_arena arena = {0};
    VkShaderModuleCreateInfo module = {TYPE(SHADER_MODULE_CREATE_INFO)};
    module.pCode = (const void *)uf_read_file(&arena, "k.spv", &module.codeSize, &(uf_error){0});
    // A driver passes over the structures that it does not know.
    VkPipelineRobustnessCreateInfoEXT robustness = {
        TYPE(PIPELINE_ROBUSTNESS_CREATE_INFO_EXT),
        .storageBuffers = VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_DISABLED_EXT};
    uf_pipeline_flags flags = {UF_PIPELINE_FLAGS_TYPE, &robustness, UF_PIPELINE_64_BIT_INDEXING};
    VkComputePipelineCreateInfo info = {TYPE(COMPUTE_PIPELINE_CREATE_INFO), .pNext = &flags,
                                        .stage = {TYPE(PIPELINE_SHADER_STAGE_CREATE_INFO),
                                                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                  .pName = "main"},
                                        .layout = layout};
    VkPipeline pipeline;
    must(vkCreateShaderModule(device, &module, NULL, &info.stage.module));
    must(vkCreateComputePipelines(device, NULL, 1, &info, NULL, &pipeline));
    uf_arena_free(&arena);
    return pipeline;
}

// With no binding at all. The first word only looks like an address. One command buffer is
// recorded three times, and the last time that word differs.
static void dispatch_by_address(VkBuffer target)
{
    VkPipelineLayout layout;
    VkQueue queue;
    uint64_t start = vkGetBufferDeviceAddress(
        device, &(VkBufferDeviceAddressInfo){TYPE(BUFFER_DEVICE_ADDRESS_INFO), .buffer = target});
    uint64_t push[] = {start, start + 260};
    VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof push};
    VkPipelineLayoutCreateInfo info = {TYPE(PIPELINE_LAYOUT_CREATE_INFO),
                                       .pushConstantRangeCount = 1, .pPushConstantRanges = &range};
    must(vkCreatePipelineLayout(device, &info, NULL, &layout));
    VkCommandBuffer commands = begin_commands(VK_COMMAND_BUFFER_LEVEL_PRIMARY);
    VkPipeline pipeline = make_pipeline(layout);
    vkGetDeviceQueue(device, 0, 0, &queue);
    for (int round = 0; round < 3; round++) {
        push[0] += round == 2;
        vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
        vkCmdPushConstants(commands, layout, range.stageFlags, 0, sizeof push, push);
        vkCmdDispatch(commands, 1, 1, 1);
        must(vkEndCommandBuffer(commands));
        must(vkQueueSubmit(queue, 1,
                           &(VkSubmitInfo){TYPE(SUBMIT_INFO), .commandBufferCount = 1,
                                           .pCommandBuffers = &commands},
                           NULL));
        must(vkDeviceWaitIdle(device));
        must(vkBeginCommandBuffer(commands,
                                  &(VkCommandBufferBeginInfo){TYPE(COMMAND_BUFFER_BEGIN_INFO)}));
    }
}

static int run_engine(void)
{
    if (!open_device())
        return SKIP;
    make_template();
    VkBuffer named = new_buffer(), scratch = new_buffer();
    unfuse_tensor node = {.op = "FILL",
                          .type = {"f32", 1, 4},
                          .ne = {8, 1, 1, 1},
                          .nb = {4, 32, 32, 32},
                          .root = UNFUSE_NO_TENSOR,
                          .offset = 64};
    memset(node.src, 0xff, sizeof node.src);
    node.buffer = unfuse_buffer_new(&(unfuse_buffer){.size = SIZE, .vulkan = (uint64_t)named});
    unfuse_graph_begin(&(unfuse_graph){.tensors = &node, .tensor_count = 1, .node_count = 1});
    unfuse_split_begin(unfuse_backend_new(&(unfuse_backend){.name = "Toy", .vulkan = true}), 0, 1,
                       0);
    submit_twice(named, scratch);
    unfuse_split_end(true);
    unfuse_graph_end(true);
    unfuse_graph_begin(&(unfuse_graph){.tensors = &node, .tensor_count = 1, .node_count = 1});
    dispatch_by_address(named);
    unfuse_graph_end(true);
    return 0;
}

static void check_commands(const uf_catalog *catalog, const uf_step *step)
{
    assert_int_equal(step->command_count, 6);
    const uf_command *fill = &step->commands[3], *barrier = fill + 1, *copy = fill + 2;
    assert_true(fill->kind == UF_COMMAND_FILL && fill->fill == 7);
    assert_true(fill->ranges->offset == 256 && fill->ranges->size == SIZE - 256);
    assert_true(uf_find_buffer(catalog, fill->ranges->buffer)->scratch);
    assert_true(barrier->kind == UF_COMMAND_BARRIER && barrier->ranges->size == SIZE - 256);
    assert_int_equal(barrier->barrier.source_stages, VK_PIPELINE_STAGE_TRANSFER_BIT);
    assert_int_equal(barrier->barrier.target_access, VK_ACCESS_TRANSFER_READ_BIT);
    assert_int_equal(copy->kind, UF_COMMAND_COPY);
    assert_true(uf_range_holds(copy->ranges[1], uf_tensor_range(step->graph->tensors)));
}

static void check_order(const uf_step *step)
{
    uint64_t waits = 0, submits = 0;
    for (const uf_event *event = step->events; event < step->events + step->event_count; event++) {
        if (event->kind == UF_EVENT_WAIT)
            assert_int_equal(event->serial, ++waits);
        if (event->kind != UF_EVENT_SUBMIT)
            continue;
        assert_int_equal(event->after_count, submits);
        assert_true(event->backend && (!submits || event->after->serial == 1));
        assert_int_equal(event->serial, ++submits);
    }
    assert_true(waits == 2 && submits == 2);
}

static void check_dispatch(const uf_catalog *catalog, const uf_step *step)
{
    assert_int_equal(step->command_count, 3);
    const uf_command *dispatch = step->commands;
    assert_int_equal(dispatch[1].push[0], dispatch->push[0]);
    assert_int_equal(dispatch[2].push[0], dispatch->push[0] + 1);
    const uf_pipeline *pipeline = uf_find_pipeline(catalog, dispatch->pipeline);
    assert_true(pipeline->uses_addresses);
    assert_int_equal(pipeline->settings.flags, UF_PIPELINE_64_BIT_INDEXING);
    assert_int_equal(pipeline->settings.storage_robustness, 1);
    assert_int_equal(pipeline->settings.uniform_robustness, 0);
    assert_true(dispatch->address_count == 1 && dispatch->addresses->word == 1);
    uf_range bound = dispatch->ranges[dispatch->addresses->binding];
    assert_int_equal(bound.buffer, step->graph->tensors->buffer);
    assert_int_equal(bound.offset + dispatch->addresses->distance, 260);
    assert_memory_not_equal(dispatch->push, &(uint64_t){0}, 8);
    assert_memory_equal(dispatch->push + 8, &(uint64_t){0}, 8);
}

static void compile_kernel(void)
{
    static const char source[] =
        "#version 450\n"
        "#extension GL_EXT_buffer_reference : require\n"
        "layout(buffer_reference, buffer_reference_align = 4) buffer R { uint v; };\n"
        "layout(push_constant) uniform P { uvec2 number; R target; };\n"
        "void main() { target.v = number.x; }\n";
    const char *argv[] = {
        "glslangValidator", "--target-env", "vulkan1.2", "-o", "k.spv", "k.comp", NULL};
    uf_ending ending;
    uf_error error;
    scratch_write("k.comp", source, strlen(source));
    assert_ok(uf_run_command(&(uf_command_line){.argv = argv, .log = "k.log"}, &ending, &error),
              &error);
    assert_int_equal(ending.code, 0);
}

static bool has_no_device;

static void commands_and_their_order_are_recorded(void **state)
{
    (void)state;
    uf_arena arena = {0};
    uf_error error;
    uf_captured captured;
    compile_kernel();
    const char *argv[] = {uf_real_path(&arena, "/proc/self/exe"), "engine", NULL};
    assert_true(uf_run_captured(&arena, &(uf_command_line){.argv = argv},
                                &(uf_capture_options){.output = "t.uft"}, &captured, &error));
    uf_arena_free(&arena);
    has_no_device = captured.ending.code == SKIP;
    if (has_no_device)
        skip();
    uf_trace *trace = uf_trace_open("t.uft", UF_OPEN_VERIFY, &error);
    uf_step step = {0};
    assert_non_null(trace);
    assert_true(uf_trace_step(trace, 0, &step, &error));
    const uf_catalog *catalog = uf_trace_catalog(trace);
    assert_int_equal(catalog->devices->feature_count, 2);
    assert_int_equal(catalog->devices->features[1].count, 15);
    assert_int_equal(catalog->remark_count, 1);
    assert_non_null(strstr(catalog->remarks[0], "update templates"));
    check_commands(catalog, &step);
    check_order(&step);
    assert_true(uf_trace_step(trace, 1, &step, &error));
    check_dispatch(catalog, &step);
    uf_step_free(&step);
    uf_trace_close(trace);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "engine") == 0)
        return run_engine();
    const struct CMUnitTest tests[] = {cmocka_unit_test(commands_and_their_order_are_recorded)};
    int failures = cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
    return has_no_device ? SKIP : failures;
}
