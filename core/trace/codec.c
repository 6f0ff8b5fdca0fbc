#include "core/trace/codec.h"

#include "core/base/text.h"

#include <stdio.h>
#include <string.h>

uint64_t uf_load_le(const uint8_t *bytes, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value |= (uint64_t)bytes[i] << 8 * i;
    return value;
}

void uf_store_le(uint8_t *bytes, uint64_t value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(value >> 8 * i);
}

uf_codec uf_codec_reader(const uint8_t *bytes, size_t size, uf_arena *arena)
{
    return (uf_codec){.at = bytes, .end = bytes, .limit = bytes + size, .arena = arena};
}

void uf_codec_fail(uf_codec *codec, const char *format, ...)
{
    if (!uf_codec_ok(codec))
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(codec->problem, sizeof codec->problem, format, args);
    va_end(args);
    codec->at = codec->end = codec->limit;
}

uint8_t *uf_codec_grow(uf_codec *codec, size_t size)
{
    size_t capacity = UF_MAX(2 * codec->capacity, codec->size + size + 4096);
    codec->out = uf_realloc(codec->out, capacity);
    codec->capacity = capacity;
    return codec->out + codec->size;
}

// The next `size` bytes of the record, or NULL.
static const uint8_t *take(uf_codec *codec, uint64_t size)
{
    if (size > (uint64_t)(codec->end - codec->at)) {
        uf_codec_fail(codec, "a record is too short for its fields");
        return NULL;
    }
    codec->at += size;
    return codec->at - size;
}

uint64_t uf_codec_read_uint(uf_codec *codec)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        const uint8_t *byte = take(codec, 1);
        if (!byte || (shift == 63 && *byte > 1))
            break;
        value |= (uint64_t)(*byte & 0x7f) << shift;
        if (*byte < 0x80)
            return value;
    }
    uf_codec_fail(codec, "a number has more than 64 bits");
    return 0;
}

size_t uf_record_begin(uf_codec *codec, uint32_t type)
{
    uf_code_uint(codec, (uint64_t)type << 1);
    uf_code_uint(codec, 0);
    return codec->size;
}

void uf_record_end(uf_codec *codec, size_t mark)
{
    // One byte was left for the length. A longer one moves the fields up.
    size_t length = codec->size - mark, extra = 0;
    for (size_t rest = length >> 7; rest; rest >>= 7)
        extra++;
    if (extra) {
        uf_codec_room(codec, extra);
        memmove(codec->out + mark + extra, codec->out + mark, length);
        codec->size += extra;
    }
    for (size_t i = 0; i <= extra; i++, length >>= 7)
        codec->out[mark - 1 + i] = (uint8_t)((length & 0x7f) | (i < extra ? 0x80 : 0));
}

void uf_codec_limit_memory(uf_codec *codec, size_t elsewhere)
{
    if (codec->memory + elsewhere > UF_MAX_STEP_MEMORY)
        uf_codec_fail(codec, "the limit on decoded bytes in a step is %d, and it has more",
                      UF_MAX_STEP_MEMORY);
}

bool uf_record_next(uf_codec *codec, uint64_t *type)
{
    uf_codec_limit_memory(codec, 0);
    if (codec->end == codec->limit)
        return false;
    codec->at = codec->end;
    codec->end = codec->limit;
    uint64_t tag = uf_code_uint(codec, 0), length = uf_code_uint(codec, 0);
    uf_codec_require(codec, length <= (uint64_t)(codec->limit - codec->at),
                     "a record is longer than its frame");
    if (!uf_codec_ok(codec))
        return false;
    codec->end = codec->at + length;
    codec->required = tag & 1;
    *type = tag >> 1;
    return true;
}

void uf_record_skip(uf_codec *codec, uint64_t type)
{
    if (codec->required)
        uf_codec_fail(codec, "a required record of type %llu needs a newer unfuse",
                      (unsigned long long)type);
}

uint32_t uf_code_count(uf_codec *codec, uint64_t count, uint32_t limit, const char *what)
{
    count = uf_code_bounded(codec, count, limit, what);
    if (codec->writing || count <= (uint64_t)(codec->end - codec->at))
        return (uint32_t)count;
    uf_codec_fail(codec, "a record is too short for its %s", what);
    return 0;
}

uint64_t uf_code_fixed(uf_codec *codec, uint64_t value, size_t size)
{
    if (!codec->writing) {
        const uint8_t *bytes = take(codec, size);
        return bytes ? uf_load_le(bytes, size) : 0;
    }
    uf_store_le(uf_codec_room(codec, size), value, size);
    codec->size += size;
    return value;
}

void *uf_code_array(uf_codec *codec, const void *items, size_t count, size_t size)
{
    codec->memory += count * size + sizeof(max_align_t);
    return codec->writing ? (void *)items : uf_arena_alloc(codec->arena, count, size);
}

const void *uf_code_bytes(uf_codec *codec, const void *bytes, size_t size)
{
    if (codec->writing) {
        if (size)
            memcpy(uf_codec_room(codec, size), bytes, size);
        codec->size += size;
        return uf_code_array(codec, bytes, size, 1);
    }
    void *copy = uf_code_array(codec, NULL, size, 1);
    const uint8_t *from = take(codec, size);
    return from ? memcpy(copy, from, size) : copy;
}

static void code_word(uf_codec *codec, uint32_t *word)
{
    *word = (uint32_t)uf_code_fixed(codec, *word, sizeof *word);
}

const uint32_t *uf_code_words(uf_codec *codec, const uint32_t *words, uint32_t count)
{
    uint32_t *array = uf_code_array(codec, words, count, sizeof *words);
    for (uint32_t i = 0; i < count; i++)
        UF_CODE_ENTRY(codec, uint32_t, array, i, code_word);
    return array;
}

static bool is_plain(const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (bytes[i] < ' ' || bytes[i] > '~')
            return false;
    return true;
}

static const char *write_text(uf_codec *codec, const char *text, uint32_t limit)
{
    text = text ? text : "";
    size_t size = uf_code_uint(codec, uf_length_within(text, limit));
    // A reader adds a NUL, and cleaning can make four bytes of each.
    codec->memory += 1 + (is_plain((const uint8_t *)text, size) ? 0 : 3 * size);
    return size ? uf_code_bytes(codec, text, size) : text;
}

const char *uf_code_text(uf_codec *codec, const char *text, uint32_t limit)
{
    if (codec->writing)
        return write_text(codec, text, limit);
    uint32_t size = uf_code_count(codec, 0, limit, "bytes of text");
    if (size == 0)
        return "";
    const uint8_t *bytes = take(codec, size);
    if (is_plain(bytes, size))
        return memcpy(uf_code_array(codec, NULL, size + 1, 1), bytes, size);
    text = uf_text_clean_n(codec->arena, (const char *)bytes, size);
    codec->memory += strlen(text) + sizeof(max_align_t);
    return text;
}

const char *uf_code_path(uf_codec *codec, const char *path)
{
    if (codec->writing)
        return write_text(codec, path, UF_MAX_TEXT);
    uint32_t size = uf_code_count(codec, 0, UF_MAX_TEXT, "bytes of a path");
    return memcpy(uf_code_array(codec, NULL, size + 1, 1), take(codec, size), size);
}
