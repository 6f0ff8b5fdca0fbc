// Where the wrappers of a program with a static ggml come in: see capture/inject/posix/wrap.c.
#include "capture/ggml/shim.h"
#include "core/os/self.h"

// NULL if the calls come here without the wrappers' help, or this ggml is not recorded.
static gg_finder attach(gg_finder find, shim_examiner *examine)
{
    uf_word own = {.function = find(NULL, "ggml_backend_buffer_free")};
    return !uf_self_holds(own.pointer) && shim_adopt(find, NULL, examine) &&
                   shim_ggml.hooked.backend_buffer_free == own.function
               ? shim_linked_hook
               : NULL;
}

REC_EXPORT gg_attach unfuse_ggml_attach_probing, unfuse_ggml_attach;

gg_finder unfuse_ggml_attach_probing(gg_finder find)
{
    return attach(find, shim_examine);
}

static void get_through_slot(const gg_tensor *tensor, void *data, size_t offset, size_t size)
{
    gg_buffer *buffer = tensor->root ? tensor->root->buffer : tensor->buffer;
    ((void (*)(gg_buffer *, const gg_tensor *, void *, size_t, size_t))shim_slot(
        buffer, shim_ggml.slots.buffer.get)[0])(buffer, tensor, data, offset, size);
}

// The wrappers of unfuse 0.1.0 offer too few functions for a probe. They serve ggml v0.9.4 and
// later, where v0.10.0 inserted the strided transfers.
static bool assume_slots(shim_library *ggml, gg_finder find, void *context, uf_error *error)
{
    static const gg_slots before_2d = {.backend = {2, 3, 4, 0, 0, 5, 6, 11, 12, 14, 16},
                                       .buffer = {3, 4, 5, 0, 0, 6, 7, 0, 0, 0},
                                       .buffer_type = {1, 0},
                                       .device = {5, 6, 7, 8, 14}};
    static const gg_slots since_2d = {.backend = {2, 3, 4, 5, 6, 7, 8, 13, 14, 16, 18},
                                      .buffer = {3, 4, 5, 6, 7, 8, 9, 0, 0, 0},
                                      .buffer_type = {1, 0},
                                      .device = {5, 6, 7, 8, 14}};
    if (!gg_abi_find(&ggml->abi, find, context, error))
        return false;
    ggml->slots = find(context, "ggml_backend_tensor_set_2d") ? since_2d : before_2d;
    ggml->abi.has_compute_flag = find(context, "ggml_build_forward_select") != NULL;
    ggml->backend_tensor_get = get_through_slot;
    void *backend[64] = {0};
    backend[ggml->slots.backend.context - 1] = backend;
    return (void *)ggml->abi.backend_get_device((gg_backend *)backend) == backend ||
           uf_fail(error, UF_CANNOT_RUN,
                   "the program has the wrappers of unfuse 0.1.0, which do not fit its ggml; link "
                   "it again");
}

gg_finder unfuse_ggml_attach(gg_finder find)
{
    return attach(find, assume_slots);
}
