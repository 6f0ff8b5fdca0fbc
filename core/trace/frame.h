// Frames: a label with its own checksum, then the compressed content that the label describes.
// Since a label is checked before it is used, a damaged length never passes for a cut.
#ifndef UF_TRACE_FRAME_H
#define UF_TRACE_FRAME_H

#include "core/os/stream.h"
#include "core/trace/codec.h"

#include <zstd.h>

typedef struct uf_frame {
    uint64_t at; // of the label
    uint32_t kind;
    uint32_t packed, size; // bytes after the label; bytes of content
    uint64_t hash;         // of the packed bytes; in the END frame, where the index is
} uf_frame;

static inline uint64_t uf_frame_end(const uf_frame *frame)
{
    return frame->at + UF_LABEL_SIZE + frame->packed;
}

void uf_label_encode(const uf_frame *frame, uint8_t label[UF_LABEL_SIZE]);
// Appends a frame that will lie at `at` in the file. A failure is a problem of `out`.
void uf_frame_pack(uf_codec *out, ZSTD_CCtx *packer, uint64_t at, uint32_t kind,
                   const void *content, size_t size);

typedef enum uf_frame_fault {
    UF_FAULT_CUT,     // the file ends inside the frame
    UF_FAULT_DAMAGED, // a checksum is wrong, or the disk cannot read it
    UF_FAULT_INVALID, // it is as it was written, and breaks the format or a limit
} uf_frame_fault;

// Reads the frames of one file.
typedef struct uf_frames {
    uf_input *input;
    const char *path;
    uint64_t size;
    ZSTD_DCtx *unpacker;
    uint8_t *packed;
    uf_frame_fault fault; // of the last failure
    uint64_t window_at;
    size_t window_size;
    uint8_t window[16 << 10];
} uf_frames;

// Fails, and says what the file is instead, unless it starts as a trace. Keeps `path`.
bool uf_frames_open(uf_frames *frames, const char *path, uf_error *error);
void uf_frames_close(uf_frames *frames);
bool uf_frames_label(uf_frames *frames, uint64_t at, uf_frame *frame, uf_error *error);
// The label at `at`, which must be of this kind.
bool uf_frames_expect(uf_frames *frames, uint64_t at, uint32_t kind, uf_frame *frame,
                      uf_error *error);
// Checks the packed bytes against the label.
bool uf_frames_verify(uf_frames *frames, const uf_frame *frame, uf_error *error);
// Verifies, and fills frame->size bytes.
bool uf_frames_unpack(uf_frames *frames, const uf_frame *frame, void *content, uf_error *error);
// The same, into a stb_ds array that is resized to fit, and opens `codec` on it.
bool uf_frames_records(uf_frames *frames, const uf_frame *frame, uint8_t **content, uf_arena *arena,
                       uf_codec *codec, uf_error *error);
// Reports `problem` in the frame at `at` as UF_FAULT_INVALID. Yields false.
bool uf_frames_refuse(uf_frames *frames, uint64_t at, const char *problem, uf_error *error);

#endif
