// Makes a trace with right checksums of any content.
#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/trace/frame.h"
#include "tests/fuzz/fuzz.h"

static void add_label(uf_codec *file, uf_frame frame)
{
    frame.at = file->size;
    uf_label_encode(&frame, uf_codec_room(file, UF_LABEL_SIZE));
    file->size += UF_LABEL_SIZE;
}

// With a frame of a kind that readers skip.
static void pad_to(uf_codec *file, uint64_t at)
{
    static const uint8_t zeros[FUZZ_SLOT];
    if (file->size + UF_LABEL_SIZE > at)
        return;
    uint32_t size = (uint32_t)(at - file->size - UF_LABEL_SIZE);
    add_label(file, (uf_frame){.kind = 100, .packed = size, .hash = uf_hash(zeros, size)});
    uf_code_bytes(file, zeros, size);
}

const char *fuzz_trace_file(const uint8_t *data, size_t size, bool indexed)
{
    static ZSTD_CCtx *packer;
    static uf_codec file = {.writing = true};
    packer = packer ? packer : ZSTD_createCCtx();
    // Every new map changes the seed, and an input must take the same path each time.
    stbds_rand_seed(1);
    file.size = 0;
    uf_code_bytes(&file, UF_SIGNATURE, UF_SIGNATURE_SIZE);
    uf_codec in = uf_codec_reader(data, size, NULL);
    uint64_t kind, index = 0;
    for (size_t i = 0; i < FUZZ_MAX_FRAMES && uf_record_next(&in, &kind); i++) {
        pad_to(&file, fuzz_slot(i));
        index = kind == UF_FRAME_INDEX ? file.size : index;
        uf_frame_pack(&file, packer, file.size, (uint32_t)kind, in.at, (size_t)(in.end - in.at));
    }
    if (index && indexed)
        add_label(&file, (uf_frame){.kind = UF_FRAME_END, .hash = index});
    return fuzz_file(file.out, file.size);
}
