#include "tests/support/forge.h"

#include "core/base/hash.h"
#include "core/os/file.h"
#include "tests/support/testing.h"

#include <stdlib.h>

forge forge_start(void)
{
    forge f = {.file.writing = true, .records.writing = true, .packer = ZSTD_createCCtx()};
    uf_code_bytes(&f.file, UF_SIGNATURE, UF_SIGNATURE_SIZE);
    return f;
}

void forge_header(forge *f)
{
    size_t mark = uf_record_begin(&f->records, UF_RECORD_HEADER);
    uf_code_header(&f->records, &(uf_header){0}, &(uint32_t){0});
    uf_record_end(&f->records, mark);
}

void forge_record(forge *f, uint32_t type, bool required, const uint64_t *fields, size_t count)
{
    uf_code_uint(&f->records, (uint64_t)type << 1 | required);
    uf_code_uint(&f->records, 0);
    size_t mark = f->records.size;
    for (size_t i = 0; i < count; i++)
        uf_code_uint(&f->records, fields[i]);
    uf_record_end(&f->records, mark);
}

void forge_event(forge *f, uf_event event, uf_blob content)
{
    size_t mark = uf_record_begin(&f->records, UF_RECORD_EVENT + event.kind);
    uf_code_event_place(&f->records, &event);
    uf_code_event(&f->records, &event, &content);
    uf_record_end(&f->records, mark);
}

uf_blob forge_frame(forge *f, uint32_t kind)
{
    uf_blob blob = {f->file.size, f->records.size};
    uf_frame_pack(&f->file, f->packer, blob.at, kind, f->records.out, blob.size);
    f->records.size = 0;
    return blob;
}

static void add_label(forge *f, uf_frame frame)
{
    uint8_t label[UF_LABEL_SIZE];
    frame.at = f->file.size;
    uf_label_encode(&frame, label);
    uf_code_bytes(&f->file, label, sizeof label);
}

void forge_packed(forge *f, uint32_t kind, const void *packed, size_t packed_size, uint32_t size)
{
    add_label(f, (uf_frame){0, kind, (uint32_t)packed_size, size, uf_hash(packed, packed_size)});
    uf_code_bytes(&f->file, packed, packed_size);
}

void forge_finish(forge *f, uint64_t index, const char *path)
{
    add_label(f, (uf_frame){.kind = UF_FRAME_END, .hash = index});
    uf_error error;
    assert_ok(uf_write_file(path, f->file.out, f->file.size, &error), &error);
    free(f->file.out);
    free(f->records.out);
    ZSTD_freeCCtx(f->packer);
}
