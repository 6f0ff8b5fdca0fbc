// CUDA graphs. A launch tells nothing but a handle, so the captured work is kept with each.
#include "capture/cuda/observer.h"

static struct {
    const void *key;
    cuda_capture *value;
} * graphs;

void cuda_capture_release(cuda_capture *capture)
{
    if (!capture || --capture->users > 0)
        return;
    for (size_t i = 0; i < arrlenu(capture->parts); i++) {
        arrfree(capture->parts[i].after);
        arrfree(capture->parts[i].list.words);
    }
    arrfree(capture->parts);
    free(capture);
}

static cuda_capture *capture_of(const void *handle)
{
    return hmget(graphs, handle);
}

void cuda_set_graph(const void *handle, cuda_capture *capture)
{
    cuda_capture *old = capture_of(handle);
    if (handle && capture) {
        capture->users++;
        hmput(graphs, handle, capture);
    } else {
        (void)hmdel(graphs, handle);
    }
    cuda_capture_release(old);
}

void cuda_graph_derive(const cuda_call *call)
{
    if (cuda_forward(call))
        REC_LOCKED
            cuda_set_graph(*(void **)cuda_pointer(call, 0), capture_of(cuda_pointer(call, 1)));
}

void cuda_graph_update(const cuda_call *call)
{
    if (cuda_forward(call))
        REC_LOCKED
            cuda_set_graph(cuda_pointer(call, 0), capture_of(cuda_pointer(call, 1)));
}

void cuda_graph_edit(const cuda_call *call)
{
    REC_LOCKED
        if (cuda_in_backend(call))
            rec_note("the program edits the nodes of a CUDA graph, whose launches are recorded as "
                     "they were captured");
}

void cuda_graph_destroy(const cuda_call *call)
{
    REC_LOCKED
        cuda_set_graph(cuda_pointer(call, 0), NULL);
}

// The device is at work by the time that this is recorded.
void cuda_graph_launch(const cuda_call *call)
{
    if (!rec_self.backend || !cuda_forward(call))
        return;
    REC_LOCKED {
        cuda_stream_key stream = cuda_stream_of(call, cuda_number(call, 1));
        const cuda_capture *capture = capture_of(cuda_pointer(call, 0));
        if (cuda_in_backend(call) && capture) {
            cuda_submit_capture(stream, capture);
        } else if (cuda_in_backend(call)) {
            rec_note("a CUDA graph was not made by stream capture, so its work is not recorded");
            cuda_issue(stream, &(cuda_command){.kind = UF_COMMAND_OTHER});
            cuda_issued();
        }
    }
}
