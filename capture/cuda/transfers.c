// Copies and fills.
#include "capture/cuda/observer.h"

enum { TO_DEVICE = 1, TO_HOST = 2 }; // of cudaMemcpyKind

// Rows of `width` bytes. A plain copy has one.
typedef struct rows {
    uint64_t source, target, source_pitch, target_pitch, width, height;
} rows;

static void issue_transfer(cuda_stream_key stream, uf_command_kind kind, cuda_transfer transfer)
{
    cuda_command command = {.kind = kind, .size = sizeof transfer};
    memcpy(cuda_issue(stream, &command), &transfer, sizeof transfer);
    cuda_issued();
}

// A range would claim the gaps between the rows, and a copy for each row could be millions.
static void issue_rows(cuda_stream_key stream, const rows *copy)
{
    if (copy->height == 1 ||
        (copy->source_pitch == copy->width && copy->target_pitch == copy->width)) {
        issue_transfer(stream, UF_COMMAND_COPY,
                       (cuda_transfer){copy->source, copy->target, copy->width * copy->height});
        return;
    }
    uf_pipeline shape = {.name = "cudaMemcpy2D", .readable = 1, .writable = 2};
    cuda_command command = {.kernel = cuda_library_kernel(shape, 2, sizeof *copy),
                            .kind = UF_COMMAND_DISPATCH,
                            .grid = {1, 1, 1},
                            .size = sizeof *copy};
    memcpy(cuda_issue(stream, &command), copy, sizeof *copy);
    cuda_issued();
}

// A copy to pageable memory returns only when it is done, whatever the call's name.
static void copy_on(const cuda_call *call, rows copy, uint64_t handle, int kind, bool waits)
{
    if (!cuda_forward(call) || !copy.width || !copy.height)
        return;
    REC_LOCKED {
        cuda_stream_key stream = cuda_stream_of(call, handle);
        if (cuda_in_backend(call))
            issue_rows(stream, &copy);
        if (waits || (kind == TO_HOST && !cuda_is_mapped(copy.target)))
            cuda_waited_for_stream(stream);
    }
}

static rows one_row(const cuda_call *call, int source, int size)
{
    return (rows){.source = cuda_number(call, source),
                  .target = cuda_number(call, 0),
                  .width = cuda_number(call, size),
                  .height = 1};
}

void cuda_copy(const cuda_call *call)
{
    int kind = cuda_int(call, 3);
    copy_on(call, one_row(call, 1, 2), 0, kind, kind == TO_DEVICE || kind == TO_HOST);
}

void cuda_copy_async(const cuda_call *call)
{
    copy_on(call, one_row(call, 1, 2), cuda_number(call, 4), cuda_int(call, 3), false);
}

void cuda_copy_peer(const cuda_call *call)
{
    copy_on(call, one_row(call, 2, 4), cuda_number(call, 5), 0, false);
}

void cuda_copy_rows(const cuda_call *call)
{
    rows copy = {.source = cuda_number(call, 2),
                 .target = cuda_number(call, 0),
                 .source_pitch = cuda_number(call, 3),
                 .target_pitch = cuda_number(call, 1),
                 .width = cuda_number(call, 4),
                 .height = cuda_number(call, 5)};
    copy_on(call, copy, cuda_number(call, 7), cuda_int(call, 6), false);
}

// cudaMemcpy3DPeerParms.
typedef struct volume {
    struct side {
        uint64_t array, x, y, z, start, pitch, width, height;
        int device;
    } source, target;
    uint64_t width, height, depth;
} volume;

static uint64_t slice_of(const struct side *side, uint64_t z)
{
    return side->start + ((side->z + z) * side->height + side->y) * side->pitch + side->x;
}

void cuda_copy_volume(const cuda_call *call)
{
    if (!cuda_forward(call))
        return;
    const volume *v = cuda_pointer(call, 0);
    REC_LOCKED
        for (uint64_t z = 0; z < v->depth && v->width && v->height && cuda_in_backend(call); z++)
            issue_rows(cuda_stream_of(call, cuda_number(call, 1)),
                       &(rows){slice_of(&v->source, z), slice_of(&v->target, z), v->source.pitch,
                               v->target.pitch, v->width, v->height});
}

static void fill_on(const cuda_call *call, uint64_t stream)
{
    cuda_transfer fill = {(uint8_t)cuda_int(call, 1), cuda_number(call, 0), cuda_number(call, 2)};
    if (rec_self.backend && cuda_forward(call) && fill.size)
        REC_LOCKED
            if (cuda_in_backend(call))
                issue_transfer(cuda_stream_of(call, stream), UF_COMMAND_FILL, fill);
}

void cuda_fill(const cuda_call *call)
{
    fill_on(call, 0);
}

void cuda_fill_async(const cuda_call *call)
{
    fill_on(call, cuda_number(call, 3));
}
