// The layer on the forms of Vulkan that ggml does not use on lavapipe. The program records itself.
#include "capture/launch.h"
#include "capture/unfuse.h"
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
                                              .pNext = &newer, .timelineSemaphore = VK_TRUE};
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
    VkBufferUsageFlags usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
    must(vkCreateBuffer(
        device, &(VkBufferCreateInfo){TYPE(BUFFER_CREATE_INFO), .size = SIZE, .usage = usage}, NULL,
        &buffer));
    vkGetBufferMemoryRequirements(device, buffer, &needs);
    VkMemoryAllocateInfo info = {TYPE(MEMORY_ALLOCATE_INFO), .allocationSize = needs.size,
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
    must(vkCreateCommandPool(device, &(VkCommandPoolCreateInfo){TYPE(COMMAND_POOL_CREATE_INFO)},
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

static bool has_no_device;

static void commands_and_their_order_are_recorded(void **state)
{
    (void)state;
    uf_arena arena = {0};
    uf_error error;
    uf_captured captured;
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
