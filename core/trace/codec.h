// A cursor over records that either writes or reads, so that each record's fields and rules are
// stated once for both: `x = uf_code_uint(codec, x)` stores x or loads it.
//
// Only the first problem is kept. After it, reading yields zeros and empty text, never
// uninitialised bytes.
#ifndef UF_TRACE_CODEC_H
#define UF_TRACE_CODEC_H

#include "core/base/alloc.h"
#include "core/trace/format.h"

typedef struct uf_codec {
    bool writing;
    // Writing: a buffer that grows. Release `out` with free().
    uint8_t *out;
    size_t size, capacity;
    // Reading: [at, end) is what is left of the record, and [end, limit) the records after it.
    const uint8_t *at, *end, *limit;
    bool required;
    uf_arena *arena; // receives text and arrays
    size_t memory;   // bytes taken from the arena; when writing, at least as many as a reader takes
    char problem[160];
} uf_codec;

// Positioned before the first record.
uf_codec uf_codec_reader(const uint8_t *bytes, size_t size, uf_arena *arena);
void uf_codec_fail(uf_codec *codec, const char *format, ...) UF_PRINTF(2, 3);
// A problem if what was decoded here and `elsewhere` is more than a step may hold.
void uf_codec_limit_memory(uf_codec *codec, size_t elsewhere);
// Makes room for `size` more bytes, and returns where they go.
uint8_t *uf_codec_grow(uf_codec *codec, size_t size);

static inline bool uf_codec_ok(const uf_codec *codec)
{
    return !codec->problem[0];
}

static inline void uf_codec_require(uf_codec *codec, bool rule, const char *problem)
{
    if (!rule)
        uf_codec_fail(codec, "%s", problem);
}

// Writing a record: the result of begin goes to end.
size_t uf_record_begin(uf_codec *codec, uint32_t type);
void uf_record_end(uf_codec *codec, size_t mark);
// Reading: skips what is left of the record and enters the next. False at the end or a problem.
bool uf_record_next(uf_codec *codec, uint64_t *type);
// For a record that the caller does not know: a problem if it is marked as required.
void uf_record_skip(uf_codec *codec, uint64_t type);

enum { UF_MAX_VARINT = 10 };

uint64_t uf_codec_read_uint(uf_codec *codec);

static inline uint8_t *uf_codec_room(uf_codec *codec, size_t size)
{
    return codec->capacity - codec->size > size ? codec->out + codec->size
                                                : uf_codec_grow(codec, size);
}

// Inline, since a recorded graph passes here some fifty thousand times.
static inline uint64_t uf_code_uint(uf_codec *codec, uint64_t value)
{
    if (!codec->writing)
        return codec->at < codec->end && *codec->at < 0x80 ? *codec->at++
                                                           : uf_codec_read_uint(codec);
    uint8_t *out = uf_codec_room(codec, UF_MAX_VARINT);
    size_t size = 0;
    uint64_t rest = value;
    for (; rest >= 0x80; rest >>= 7)
        out[size++] = (uint8_t)(rest | 0x80);
    out[size++] = (uint8_t)rest;
    codec->size += size;
    return value;
}

// Yields 0 for a value above `limit`. `what` completes "the limit on ...".
static inline uint64_t uf_code_bounded(uf_codec *codec, uint64_t value, uint64_t limit,
                                       const char *what)
{
    value = uf_code_uint(codec, value);
    if (value <= limit)
        return value;
    uf_codec_fail(codec, "the limit on %s is %llu, and it has %llu", what,
                  (unsigned long long)limit, (unsigned long long)value);
    return 0;
}

static inline uint32_t uf_code_u32(uf_codec *codec, uint32_t value)
{
    return (uint32_t)uf_code_bounded(codec, value, UINT32_MAX, "a 32-bit field");
}

static inline uint64_t uf_code_size(uf_codec *codec, uint64_t value)
{
    return uf_code_bounded(codec, value, UF_MAX_SIZE, "sizes and offsets");
}

static inline bool uf_code_bool(uf_codec *codec, bool value)
{
    return uf_code_bounded(codec, value, 1, "a flag");
}

// Whether optional fields follow at the end of a record. A writer says so with `present`.
static inline bool uf_code_optional(const uf_codec *codec, bool present)
{
    return codec->writing ? present : codec->at < codec->end;
}

// The length of a list whose entries take a byte or more each.
uint32_t uf_code_count(uf_codec *codec, uint64_t count, uint32_t limit, const char *what);
// Little-endian, in `size` bytes.
uint64_t uf_code_fixed(uf_codec *codec, uint64_t value, size_t size);
// Read, these are copies in the arena.
const void *uf_code_bytes(uf_codec *codec, const void *bytes, size_t size);
const uint32_t *uf_code_words(uf_codec *codec, const uint32_t *words, uint32_t count);
// Written, text is cut to `limit` bytes and NULL is empty. Read, it is cleaned; a path is not.
const char *uf_code_text(uf_codec *codec, const char *text, uint32_t limit);
const char *uf_code_path(uf_codec *codec, const char *path);
// The array whose entries are coded next: `items` when writing, a zeroed one when reading.
void *uf_code_array(uf_codec *codec, const void *items, size_t count, size_t size);

// Codes entry `i` of such an array with `code(codec, &entry)`. A caller's array is never stored to.
#define UF_CODE_ENTRY(codec, type, array, i, code)                                                 \
    do {                                                                                           \
        type entry = (array)[i];                                                                   \
        code(codec, &entry);                                                                       \
        if (!(codec)->writing)                                                                     \
            (array)[i] = entry;                                                                    \
    } while (0)

uint64_t uf_load_le(const uint8_t *bytes, size_t size);
void uf_store_le(uint8_t *bytes, uint64_t value, size_t size);

#endif
