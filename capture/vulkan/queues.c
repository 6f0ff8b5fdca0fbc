// Submissions and waits. Fences and semaphores do not appear in a trace: each is resolved into the
// submission that signals it.
#include "capture/inject/session.h"
#include "capture/vulkan/layer.h"

enum { REMEMBERED_SIGNALS = 256 };

struct layer_queue {
    VkQueue key;
    uf_submit_id latest;
};

struct layer_fence {
    VkFence key;
    uf_submit_id submit_id;
};

typedef struct signal {
    uint64_t value; // 0 for a binary semaphore
    uf_submit_id submit_id;
} signal;

struct layer_semaphore {
    VkSemaphore key;
    signal *signals;    // ascending
    uint64_t forgotten; // the highest value that has been dropped
};

// One submission, as it is gathered from either of Vulkan's forms.
typedef struct batch {
    layer_device *device;
    VkQueue queue;
    rec_commands commands;
    uf_submit_id *after;
} batch;

static uf_submit_id *latest_of(layer_device *device, VkQueue queue)
{
    if (hmgeti(device->queues, queue) < 0) {
        struct layer_queue made = {queue, {rec_queue_new(), 0}};
        hmputs(device->queues, made);
    }
    return &hmgetp(device->queues, queue)->latest;
}

// The first submission that brings a semaphore to `value`. Serial 0 if none is known.
static uf_submit_id signaller_of(layer_device *device, VkSemaphore semaphore, uint64_t value)
{
    struct layer_semaphore known = hmgets(device->semaphores, semaphore);
    for (size_t i = 0; i < arrlenu(known.signals); i++)
        if (value ? value > known.forgotten && known.signals[i].value >= value
                  : known.signals[i].value == 0)
            return known.signals[i].submit_id;
    return (uf_submit_id){0};
}

static void wait_before(batch *work, VkSemaphore semaphore, uint64_t value)
{
    uf_submit_id submit_id = signaller_of(work->device, semaphore, value);
    if (submit_id.serial)
        arrput(work->after, submit_id);
}

static void submit(batch *work)
{
    // An empty one only carries a fence or a signal for those before it.
    if (!rec_self.quiet && (work->commands.count > 0 || work->after)) {
        uf_submit_id *latest = latest_of(work->device, work->queue);
        uf_event event = {.kind = UF_EVENT_SUBMIT,
                          .backend = rec_self.backend,
                          .queue = latest->queue,
                          .serial = ++latest->serial,
                          .after = work->after,
                          .after_count = (uint32_t)arrlenu(work->after)};
        layer_join_commands(work->device, VK_NULL_HANDLE, &work->commands);
        rec_submit(&event, &work->commands);
    }
    arrfree(work->after);
}

static void signal_after(const batch *work, VkSemaphore semaphore, uint64_t value)
{
    struct layer_semaphore known = hmgets(work->device->semaphores, semaphore);
    known.key = semaphore;
    if (value == 0)
        arrclear(known.signals);
    if (arrlenu(known.signals) == REMEMBERED_SIGNALS) {
        known.forgotten = known.signals[REMEMBERED_SIGNALS / 2 - 1].value;
        arrdeln(known.signals, 0, REMEMBERED_SIGNALS / 2);
    }
    arrput(known.signals, ((signal){value, *latest_of(work->device, work->queue)}));
    hmputs(work->device->semaphores, known);
}

static void arm_fence(layer_device *device, VkQueue queue, VkFence fence)
{
    struct layer_fence armed = {fence, *latest_of(device, queue)};
    if (fence)
        hmputs(device->fences, armed);
}

static void note_submit(layer_device *device, VkQueue queue, const VkSubmitInfo *info)
{
    static const VkTimelineSemaphoreSubmitInfo binary;
    const VkTimelineSemaphoreSubmitInfo *values =
        layer_find_in_chain(info->pNext, VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
    values = values ? values : &binary;
    batch work = {.device = device, .queue = queue};
    for (uint32_t i = 0; i < info->waitSemaphoreCount; i++)
        wait_before(&work, info->pWaitSemaphores[i],
                    i < values->waitSemaphoreValueCount ? values->pWaitSemaphoreValues[i] : 0);
    for (uint32_t i = 0; i < info->commandBufferCount; i++)
        layer_join_commands(device, info->pCommandBuffers[i], &work.commands);
    submit(&work);
    for (uint32_t i = 0; i < info->signalSemaphoreCount; i++)
        signal_after(&work, info->pSignalSemaphores[i],
                     i < values->signalSemaphoreValueCount ? values->pSignalSemaphoreValues[i] : 0);
}

static void note_submit2(layer_device *device, VkQueue queue, const VkSubmitInfo2 *info)
{
    batch work = {.device = device, .queue = queue};
    for (uint32_t i = 0; i < info->waitSemaphoreInfoCount; i++)
        wait_before(&work, info->pWaitSemaphoreInfos[i].semaphore,
                    info->pWaitSemaphoreInfos[i].value);
    for (uint32_t i = 0; i < info->commandBufferInfoCount; i++)
        layer_join_commands(device, info->pCommandBufferInfos[i].commandBuffer, &work.commands);
    submit(&work);
    for (uint32_t i = 0; i < info->signalSemaphoreInfoCount; i++)
        signal_after(&work, info->pSignalSemaphoreInfos[i].semaphore,
                     info->pSignalSemaphoreInfos[i].value);
}

VkResult layer_QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence)
{
    layer_device *device = layer_device_of(queue);
    REC_LOCKED {
        for (uint32_t i = 0; i < count; i++)
            note_submit(device, queue, &infos[i]);
        arm_fence(device, queue, fence);
    }
    return device->QueueSubmit(queue, count, infos, fence);
}

VkResult layer_QueueSubmit2(VkQueue queue, uint32_t count, const VkSubmitInfo2 *infos,
                            VkFence fence)
{
    layer_device *device = layer_device_of(queue);
    REC_LOCKED {
        for (uint32_t i = 0; i < count; i++)
            note_submit2(device, queue, &infos[i]);
        arm_fence(device, queue, fence);
    }
    return device->QueueSubmit2(queue, count, infos, fence);
}

static void waited(uf_submit_id submit_id)
{
    if (submit_id.serial && !rec_self.quiet)
        rec_emit(&(uf_event){.kind = UF_EVENT_WAIT,
                             .backend = rec_self.backend,
                             .queue = submit_id.queue,
                             .serial = submit_id.serial});
}

VkResult layer_QueueWaitIdle(VkQueue queue)
{
    layer_device *device = layer_device_of(queue);
    VkResult result = device->QueueWaitIdle(queue);
    REC_LOCKED
        if (result == VK_SUCCESS)
            waited(*latest_of(device, queue));
    return result;
}

VkResult layer_DeviceWaitIdle(VkDevice handle)
{
    layer_device *device = layer_device_of(handle);
    VkResult result = device->DeviceWaitIdle(handle);
    REC_LOCKED
        for (size_t i = 0; result == VK_SUCCESS && i < hmlenu(device->queues); i++)
            waited(device->queues[i].latest);
    return result;
}

static void note_fence(layer_device *device, VkFence fence, bool signalled)
{
    REC_LOCKED {
        if (signalled)
            waited(hmgets(device->fences, fence).submit_id);
        (void)hmdel(device->fences, fence);
    }
}

VkResult layer_WaitForFences(VkDevice handle, uint32_t count, const VkFence *fences, VkBool32 all,
                             uint64_t timeout)
{
    layer_device *device = layer_device_of(handle);
    VkResult result = device->WaitForFences(handle, count, fences, all, timeout);
    // A wait for any of several does not tell the program which, so it has to ask.
    for (uint32_t i = 0; result == VK_SUCCESS && (all || count == 1) && i < count; i++)
        note_fence(device, fences[i], true);
    return result;
}

VkResult layer_GetFenceStatus(VkDevice handle, VkFence fence)
{
    layer_device *device = layer_device_of(handle);
    VkResult result = device->GetFenceStatus(handle, fence);
    if (result == VK_SUCCESS)
        note_fence(device, fence, true);
    return result;
}

VkResult layer_ResetFences(VkDevice handle, uint32_t count, const VkFence *fences)
{
    layer_device *device = layer_device_of(handle);
    for (uint32_t i = 0; i < count; i++)
        note_fence(device, fences[i], false);
    return device->ResetFences(handle, count, fences);
}

void layer_DestroyFence(VkDevice handle, VkFence fence, const VkAllocationCallbacks *allocator)
{
    layer_device *device = layer_device_of(handle);
    note_fence(device, fence, false);
    device->DestroyFence(handle, fence, allocator);
}

VkResult layer_WaitSemaphores(VkDevice handle, const VkSemaphoreWaitInfo *info, uint64_t timeout)
{
    layer_device *device = layer_device_of(handle);
    VkResult result = device->WaitSemaphores(handle, info, timeout);
    bool all = info->semaphoreCount == 1 || !(info->flags & VK_SEMAPHORE_WAIT_ANY_BIT);
    REC_LOCKED
        for (uint32_t i = 0; result == VK_SUCCESS && all && i < info->semaphoreCount; i++)
            waited(signaller_of(device, info->pSemaphores[i], info->pValues[i]));
    return result;
}

VkResult layer_GetSemaphoreCounterValue(VkDevice handle, VkSemaphore semaphore, uint64_t *value)
{
    static _Thread_local uf_submit_id reported; // so that polling records each step once
    layer_device *device = layer_device_of(handle);
    VkResult result = device->GetSemaphoreCounterValue(handle, semaphore, value);
    if (result != VK_SUCCESS)
        return result;
    REC_LOCKED {
        uf_submit_id submit_id = signaller_of(device, semaphore, *value);
        if (submit_id.queue != reported.queue || submit_id.serial != reported.serial)
            waited(submit_id);
        reported = submit_id;
    }
    return result;
}

void layer_DestroySemaphore(VkDevice handle, VkSemaphore semaphore,
                            const VkAllocationCallbacks *allocator)
{
    layer_device *device = layer_device_of(handle);
    REC_LOCKED {
        signal *signals = hmgets(device->semaphores, semaphore).signals;
        arrfree(signals);
        (void)hmdel(device->semaphores, semaphore);
    }
    device->DestroySemaphore(handle, semaphore, allocator);
}

static void drop_label(VkQueue queue, const VkDebugUtilsLabelEXT *label)
{
    (void)queue;
    (void)label;
}

static void drop_end_of_label(VkQueue queue)
{
    (void)queue;
}

// With the markers that we turn on for the names of pipelines, ggml also labels its queue for each
// graph, outside the queue's lock. Mesa keeps the labels in an array, which two threads then
// corrupt. The program did not ask for them, so the driver does not get them.
PFN_vkVoidFunction layer_label_hook(const char *name)
{
    PFN_vkVoidFunction hook = NULL;
    if (strcmp(name, "vkQueueBeginDebugUtilsLabelEXT") == 0 ||
        strcmp(name, "vkQueueInsertDebugUtilsLabelEXT") == 0)
        hook = (PFN_vkVoidFunction)drop_label;
    if (strcmp(name, "vkQueueEndDebugUtilsLabelEXT") == 0)
        hook = (PFN_vkVoidFunction)drop_end_of_label;
    const char *markers = hook ? getenv(UF_MARKERS_NAME) : NULL;
    return markers && strcmp(markers, UF_MARKERS_VALUE) == 0 ? hook : NULL;
}

void layer_free_queues(layer_device *device)
{
    for (size_t i = 0; i < hmlenu(device->semaphores); i++)
        arrfree(device->semaphores[i].signals);
    hmfree(device->semaphores);
    hmfree(device->fences);
    hmfree(device->queues);
}
