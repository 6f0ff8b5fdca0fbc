#include "core/trace/gguf.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/trace/codec.h"

#include <string.h>

enum { MAX_TENSORS = 1 << 20, MAX_KEYS = 1 << 20, MAX_DIMS = 4, DEFAULT_ALIGNMENT = 32 };
enum {
    TYPE_U32 = 4,
    TYPE_STRING = 8,
    TYPE_ARRAY = 9,
    MAX_TENSOR_NAME = 1024,
    MAX_ARCHITECTURE = 64
};

typedef struct tensor_entry {
    const char *name; // in the file, so without a NUL
    size_t name_size;
    uint64_t offset;
} tensor_entry;

struct uf_gguf {
    uf_mapping mapping;
    tensor_entry *tensors; // sorted by name
    tensor_entry architecture;
    uint64_t alignment, data_start;
};

static uint64_t read_number(uf_codec *in, size_t size)
{
    return uf_code_fixed(in, 0, size);
}

static const char *skip(uf_codec *in, uint64_t count, uint64_t size)
{
    const uint8_t *start = in->at;
    if (count > (uint64_t)(in->end - in->at) / size)
        uf_codec_fail(in, "it ends inside its table of contents");
    else
        in->at += count * size;
    return (const char *)start;
}

static tensor_entry read_name(uf_codec *in)
{
    uint64_t size = read_number(in, 8);
    const char *name = skip(in, size, 1);
    return (tensor_entry){name, uf_codec_ok(in) ? size : 0, 0};
}

static void skip_values(uf_codec *in, uint64_t type, uint64_t count)
{
    static const uint8_t sizes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    if (type == TYPE_STRING) {
        for (uint64_t i = 0; i < count && uf_codec_ok(in); i++)
            read_name(in);
    } else if (type < UF_COUNT(sizes) && sizes[type]) {
        skip(in, count, sizes[type]);
    } else {
        uf_codec_fail(in, "it has a value of type %llu", (unsigned long long)type);
    }
}

static int by_name(const void *a, const void *b)
{
    const tensor_entry *one = a, *other = b;
    if (one->name_size != other->name_size)
        return one->name_size < other->name_size ? -1 : 1;
    return memcmp(one->name, other->name, one->name_size);
}

static void read_key(uf_gguf *gguf, uf_codec *in)
{
    static const tensor_entry alignment = {"general.alignment", sizeof "general.alignment" - 1, 0};
    tensor_entry key = read_name(in);
    uint64_t type = read_number(in, 4), count = 1;
    if (type == TYPE_U32 && by_name(&key, &alignment) == 0) {
        gguf->alignment = read_number(in, 4);
        uf_codec_require(in, gguf->alignment != 0, "its alignment is 0");
        return;
    }
    static const tensor_entry architecture = {"general.architecture",
                                              sizeof "general.architecture" - 1, 0};
    if (type == TYPE_STRING && by_name(&key, &architecture) == 0) {
        gguf->architecture = read_name(in);
        return;
    }
    if (type == TYPE_ARRAY) {
        type = read_number(in, 4);
        count = read_number(in, 8);
    }
    skip_values(in, type, count);
}

static void read_tensor(uf_gguf *gguf, uf_codec *in)
{
    tensor_entry tensor = read_name(in);
    uint64_t dimensions = read_number(in, 4);
    uf_codec_require(in, tensor.name_size <= MAX_TENSOR_NAME && dimensions <= MAX_DIMS,
                     "a tensor's name is too long, or it has more than four dimensions");
    skip(in, dimensions, 8);
    read_number(in, 4); // its type
    tensor.offset = read_number(in, 8);
    uf_codec_require(in, tensor.offset <= UF_MAX_SIZE, "a tensor's offset is too large");
    arrput(gguf->tensors, tensor);
}

static bool read_contents(uf_gguf *gguf, const char *path, uf_error *error)
{
    const uint8_t *data = gguf->mapping.data;
    if (gguf->mapping.size < 4 || memcmp(data, "GGUF", 4) != 0)
        return uf_fail(error, UF_BAD_INPUT, "%s is not a GGUF model", path);
    uf_codec in = uf_codec_reader(data + 4, gguf->mapping.size - 4, NULL);
    in.end = in.limit;
    uint64_t version = read_number(&in, 4);
    uint64_t tensors = read_number(&in, 8), keys = read_number(&in, 8);
    uf_codec_require(&in, version == 2 || version == 3,
                     "only little-endian versions 2 and 3 are known");
    uf_codec_require(&in, tensors <= MAX_TENSORS && keys <= MAX_KEYS,
                     "the limit on its tensors and on its keys is 1048576");
    gguf->alignment = DEFAULT_ALIGNMENT;
    for (uint64_t i = 0; i < keys && uf_codec_ok(&in); i++)
        read_key(gguf, &in);
    for (uint64_t i = 0; i < tensors && uf_codec_ok(&in); i++)
        read_tensor(gguf, &in);
    if (!uf_codec_ok(&in))
        return uf_fail(error, UF_BAD_INPUT, "%s is not a usable GGUF model: %s", path, in.problem);

    uint64_t end = (uint64_t)(in.at - data);
    gguf->data_start = (end + gguf->alignment - 1) / gguf->alignment * gguf->alignment;
    if (gguf->tensors)
        qsort(gguf->tensors, arrlenu(gguf->tensors), sizeof(tensor_entry), by_name);
    return true;
}

uf_gguf *uf_gguf_open(const char *path, uf_error *error)
{
    uf_gguf *gguf = uf_alloc(1, sizeof *gguf);
    if (uf_map_file(path, &gguf->mapping, error) && read_contents(gguf, path, error))
        return gguf;
    uf_gguf_close(gguf);
    return NULL;
}

void uf_gguf_close(uf_gguf *gguf)
{
    if (!gguf)
        return;
    uf_unmap_file(&gguf->mapping);
    arrfree(gguf->tensors);
    free(gguf);
}

uf_mapping uf_gguf_mapping(const uf_gguf *gguf)
{
    return gguf->mapping;
}

const char *uf_gguf_architecture(uf_arena *arena, const uf_gguf *gguf)
{
    return uf_text_clean_n(arena, gguf->architecture.name,
                           UF_MIN(gguf->architecture.name_size, (size_t)MAX_ARCHITECTURE));
}

bool uf_gguf_find(uf_gguf *gguf, const char *name, uint64_t *offset)
{
    tensor_entry key = {name, strlen(name), 0};
    const tensor_entry *found =
        gguf->tensors ? bsearch(&key, gguf->tensors, arrlenu(gguf->tensors), sizeof key, by_name)
                      : NULL;
    if (!found || gguf->data_start + found->offset > gguf->mapping.size)
        return false;
    *offset = gguf->data_start + found->offset;
    return true;
}
