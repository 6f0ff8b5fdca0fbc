#include "core/trace/foreign.h"

#include "core/base/alloc.h"
#include "core/trace/format.h"

#include <string.h>

#define MAGIC(bytes) bytes, sizeof(bytes) - 1
#define NOT_A_TRACE ", not an unfuse trace"
#define PACKED NOT_A_TRACE "; if there is one inside, unpack it first"
#define CONVERTED                                                                                  \
    "a trace that was damaged by a conversion of line ends", "; copy it again as binary"

static const struct {
    size_t at;
    const char *magic;
    size_t size;
    uf_foreign description;
} kinds[] = {
    {8, MAGIC("unfuse\r\r\n"), {CONVERTED}},
    {8, MAGIC("unfuse\r\n\x1a\r\n"), {CONVERTED}},
    {8, MAGIC("unfuse\n\x1a"), {CONVERTED}},
    {8, MAGIC("unfuse"), {"a corrupt trace", ": its signature is damaged"}},
    {0, MAGIC("U*M\x18\x0c\0\0\0"), {"a corrupt trace", ": its signature is damaged"}},
    {0, MAGIC("GGUF"), {"a GGUF model", NOT_A_TRACE "; make one with `unfuse record`"}},
    {0, MAGIC("GFXR"), {"a GFXReconstruct capture (.gfxr)", NOT_A_TRACE}},
    {0, MAGIC("RDOC"), {"a RenderDoc capture", NOT_A_TRACE}},
    {0, MAGIC("\x03\x02\x23\x07"), {"a SPIR-V shader", NOT_A_TRACE}},
    {0, MAGIC("\177ELF"), {"a program or library", NOT_A_TRACE}},
    {0, MAGIC("\x89PNG"), {"a PNG image", NOT_A_TRACE}},
    {0, MAGIC("\x93NUMPY"), {"a NumPy array", NOT_A_TRACE}},
    {0, MAGIC("PK\x03\x04"), {"a zip archive", PACKED}},
    {0, MAGIC("PK\x05\x06"), {"an empty zip archive", NOT_A_TRACE}},
    {0, MAGIC("\x1f\x8b"), {"a gzip file", PACKED}},
    {0, MAGIC("\3757zXZ"), {"an xz file", PACKED}},
    {0, MAGIC("7z\xbc\xaf"), {"a 7z archive", PACKED}},
    {0, MAGIC("\x28\xb5\x2f\xfd"), {"a zstd file", PACKED}},
    {257, MAGIC("ustar"), {"a tar archive", PACKED}},
    {0,
     MAGIC("version https://git-lfs"),
     {"a Git LFS pointer", NOT_A_TRACE "; run `git lfs pull`"}},
    {0, MAGIC("\xff\xfe"), {"UTF-16 text", NOT_A_TRACE}},
};

bool uf_looks_like_text(const uint8_t *start, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (start[i] < ' ' && (!start[i] || !strchr("\t\r\n\033", start[i])))
            return false;
    return true;
}

uf_foreign uf_describe_foreign(const uint8_t *start, size_t size)
{
    if (size == 0)
        return (uf_foreign){"empty", NOT_A_TRACE};
    if (size < UF_SIGNATURE_SIZE && memcmp(start, UF_SIGNATURE, size) == 0)
        return (uf_foreign){"cut", ": it ends inside the signature of a trace"};
    for (size_t i = 0; i < UF_COUNT(kinds); i++)
        if (size >= kinds[i].at + kinds[i].size &&
            memcmp(start + kinds[i].at, kinds[i].magic, kinds[i].size) == 0)
            return kinds[i].description;
    return uf_looks_like_text(start, size) ? (uf_foreign){"a text file", NOT_A_TRACE}
                                           : (uf_foreign){"another kind of file", NOT_A_TRACE};
}
