#include "core/trace/frame.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/trace/foreign.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

enum { LABEL_MAGIC = 0x184d2a56, PADDING_MAGIC = 0x184d2a57, SKIPPABLE_HEAD = 8 };
enum { LABEL_CHECKED = 28, SMALL_FRAME = 2048, LARGE_DATA = 1 << 20 };

void uf_label_encode(const uf_frame *frame, uint8_t label[UF_LABEL_SIZE])
{
    uf_store_le(label, LABEL_MAGIC, 4);
    uf_store_le(label + 4, UF_LABEL_SIZE - SKIPPABLE_HEAD, 4);
    uf_store_le(label + 8, frame->kind, 4);
    uf_store_le(label + 12, frame->packed, 4);
    uf_store_le(label + 16, frame->size, 4);
    uf_store_le(label + 20, frame->hash, 8);
    // Seeded with its place, so that frames that were dropped, repeated or moved show too.
    uf_store_le(label + LABEL_CHECKED, uf_hash_more(frame->at, label, LABEL_CHECKED), 4);
}

// The fewest bytes that may follow a label. Data is exempt: it is unpacked only on demand.
static size_t least_packed(uint32_t kind, size_t size)
{
    if (kind == UF_FRAME_DATA)
        return 0;
    return size / (kind == UF_FRAME_LOG ? UF_MAX_LOG_RATIO : UF_MAX_LIST_RATIO);
}

// Logs and small inputs are packed several times for every graph, while the device waits. Large
// data is mostly weights, which hardly compress.
static int level_for(uint32_t kind, size_t size)
{
    if (kind == UF_FRAME_DATA && (size < SMALL_FRAME || size >= LARGE_DATA))
        return size < SMALL_FRAME ? -1 : -3;
    return kind == UF_FRAME_LOG ? 1 : 3;
}

// A zstd frame with one raw block (RFC 8878, 3.1.1). For a short log, setting the compressor up
// costs more than all else that is done to record a graph.
static size_t store_raw(uint8_t *body, const void *content, size_t size)
{
    enum { FOUR_BYTE_SIZE = 0x80, SINGLE_SEGMENT = 0x20, CHECKSUM = 0x04, LAST_BLOCK = 1 };
    uf_store_le(body, ZSTD_MAGICNUMBER, 4);
    body[4] = FOUR_BYTE_SIZE | SINGLE_SEGMENT | CHECKSUM;
    uf_store_le(body + 5, size, 4);
    uf_store_le(body + 9, size << 3 | LAST_BLOCK, 3);
    memcpy(body + 12, content, size);
    uf_store_le(body + 12 + size, XXH64(content, size, 0), 4);
    return 16 + size;
}

static size_t compress(ZSTD_CCtx *packer, uint32_t kind, uint8_t *body, size_t bound,
                       const void *content, size_t size)
{
    if (kind == UF_FRAME_LOG && size < SMALL_FRAME)
        return store_raw(body, content, size);
    ZSTD_CCtx_setParameter(packer, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setParameter(packer, ZSTD_c_compressionLevel, level_for(kind, size));
    return ZSTD_compress2(packer, body, bound, content, size);
}

void uf_frame_pack(uf_codec *out, ZSTD_CCtx *packer, uint64_t at, uint32_t kind,
                   const void *content, size_t size)
{
    if (size > UF_MAX_FRAME) {
        uf_codec_fail(out, "the limit on bytes in a frame is %d, and it has %zu", UF_MAX_FRAME,
                      size);
        return;
    }
    size_t bound = ZSTD_compressBound(size);
    uint8_t *label = uf_codec_room(out, UF_LABEL_SIZE + bound + SKIPPABLE_HEAD);
    uint8_t *body = label + UF_LABEL_SIZE;
    size_t packed = compress(packer, kind, body, bound, content, size);
    if (ZSTD_isError(packed)) {
        uf_codec_fail(out, "%s", ZSTD_getErrorName(packed));
        return;
    }
    if (packed < least_packed(kind, size)) {
        size_t padding = least_packed(kind, size) - packed;
        uf_store_le(body + packed, PADDING_MAGIC, 4);
        uf_store_le(body + packed + 4, padding, 4);
        memset(body + packed + SKIPPABLE_HEAD, 0, padding);
        packed += SKIPPABLE_HEAD + padding;
    }
    uf_frame frame = {at, kind, (uint32_t)packed, (uint32_t)size, uf_hash(body, packed)};
    uf_label_encode(&frame, label);
    out->size += UF_LABEL_SIZE + packed;
}

bool uf_frames_open(uf_frames *frames, const char *path, uf_error *error)
{
    *frames = (uf_frames){.path = path, .input = uf_input_open(path, error)};
    if (!frames->input)
        return false;
    frames->size = uf_input_size(frames->input);
    uint8_t start[UF_FOREIGN_SAMPLE];
    size_t size = UF_MIN(frames->size, sizeof start);
    if (!uf_input_read(frames->input, 0, start, size, error))
        return false;
    if (size < UF_SIGNATURE_SIZE || memcmp(start, UF_SIGNATURE, UF_SIGNATURE_SIZE) != 0) {
        uf_foreign other = uf_describe_foreign(start, size);
        return uf_fail(error, UF_BAD_INPUT, "%s is %s%s", path, other.kind, other.advice);
    }
    frames->unpacker = ZSTD_createDCtx();
    return frames->unpacker || uf_fail(error, UF_CANNOT_RUN, "out of memory");
}

void uf_frames_close(uf_frames *frames)
{
    uf_input_close(frames->input);
    ZSTD_freeDCtx(frames->unpacker);
    arrfree(frames->packed);
}

bool uf_frames_refuse(uf_frames *frames, uint64_t at, const char *problem, uf_error *error)
{
    frames->fault = UF_FAULT_INVALID;
    return uf_fail(error, UF_BAD_INPUT, "%s cannot be used: %s (frame at byte %" PRIu64 ")",
                   frames->path, problem, at);
}

static bool cut(uf_frames *frames, uint64_t at, uf_error *error)
{
    frames->fault = UF_FAULT_CUT;
    return uf_fail(error, UF_BAD_INPUT, "%s is cut: it ends %s at byte %" PRIu64, frames->path,
                   at == frames->size ? "without an end mark" : "inside a frame", frames->size);
}

static bool damaged(uf_frames *frames, uint64_t at, uf_error *error)
{
    frames->fault = UF_FAULT_DAMAGED;
    return uf_fail(error, UF_BAD_INPUT,
                   "%s is corrupt: the frame at byte %" PRIu64 " does not match its checksum",
                   frames->path, at);
}

// The bytes lie within the file. A step is several small frames, which one read serves.
static bool read_at(uf_frames *frames, uint64_t at, void *bytes, size_t size, uf_error *error)
{
    frames->fault = UF_FAULT_DAMAGED;
    if (size > sizeof frames->window / 2)
        return uf_input_read(frames->input, at, bytes, size, error);
    if (at < frames->window_at || at + size > frames->window_at + frames->window_size) {
        size_t ahead = UF_MIN(frames->size - at, sizeof frames->window);
        frames->window_at = at;
        frames->window_size = 0;
        if (!uf_input_read(frames->input, at, frames->window, ahead, error))
            return false;
        frames->window_size = ahead;
    }
    memcpy(bytes, frames->window + (at - frames->window_at), size);
    return true;
}

static bool check_limits(uf_frames *frames, const uf_frame *frame, uf_error *error)
{
    char problem[128] = "";
    if (frame->size > UF_MAX_FRAME || frame->packed > ZSTD_COMPRESSBOUND(UF_MAX_FRAME))
        snprintf(problem, sizeof problem, "the limit on bytes in a frame is %d, and it has %u",
                 UF_MAX_FRAME, UF_MAX(frame->size, frame->packed));
    else if (frame->packed < least_packed(frame->kind, frame->size))
        snprintf(problem, sizeof problem,
                 "%u bytes would unpack to %u, past the limit on compression", frame->packed,
                 frame->size);
    return !problem[0] || uf_frames_refuse(frames, frame->at, problem, error);
}

bool uf_frames_label(uf_frames *frames, uint64_t at, uf_frame *frame, uf_error *error)
{
    uint8_t label[UF_LABEL_SIZE], expected[UF_LABEL_SIZE];
    if (at > frames->size || frames->size - at < sizeof label)
        return cut(frames, at, error);
    if (!read_at(frames, at, label, sizeof label, error))
        return false;
    *frame = (uf_frame){at, (uint32_t)uf_load_le(label + 8, 4), (uint32_t)uf_load_le(label + 12, 4),
                        (uint32_t)uf_load_le(label + 16, 4), uf_load_le(label + 20, 8)};
    uf_label_encode(frame, expected);
    if (memcmp(label, expected, sizeof label) != 0)
        return damaged(frames, at, error);
    if (!check_limits(frames, frame, error))
        return false;
    return uf_frame_end(frame) <= frames->size || cut(frames, at, error);
}

bool uf_frames_expect(uf_frames *frames, uint64_t at, uint32_t kind, uf_frame *frame,
                      uf_error *error)
{
    if (!uf_frames_label(frames, at, frame, error))
        return false;
    return frame->kind == kind ||
           uf_frames_refuse(frames, at, "a record refers to the wrong kind of frame", error);
}

bool uf_frames_verify(uf_frames *frames, const uf_frame *frame, uf_error *error)
{
    arrsetlen(frames->packed, frame->packed + 1);
    if (!read_at(frames, frame->at + UF_LABEL_SIZE, frames->packed, frame->packed, error))
        return false;
    return uf_hash(frames->packed, frame->packed) == frame->hash ||
           damaged(frames, frame->at, error);
}

bool uf_frames_unpack(uf_frames *frames, const uf_frame *frame, void *content, uf_error *error)
{
    if (!uf_frames_verify(frames, frame, error))
        return false;
    size_t size =
        ZSTD_decompressDCtx(frames->unpacker, content, frame->size, frames->packed, frame->packed);
    return size == frame->size ||
           uf_frames_refuse(frames, frame->at, "a frame does not unpack to its stated size", error);
}

bool uf_frames_records(uf_frames *frames, const uf_frame *frame, uint8_t **content, uf_arena *arena,
                       uf_codec *codec, uf_error *error)
{
    arrsetlen(*content, frame->size + 1);
    *codec = uf_codec_reader(*content, frame->size, arena);
    return uf_frames_unpack(frames, frame, *content, error);
}
