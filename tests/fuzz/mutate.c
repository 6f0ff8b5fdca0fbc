// Mutates a trace by record and by number, which keeps most of the results readable and so lets
// them reach the code behind the reader.
#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/trace/codec.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

typedef struct piece {
    uint32_t type;
    const uint8_t *bytes;
    size_t size;
} piece;

static uint64_t state;

static size_t below(size_t count)
{
    return uf_random(&state) % count;
}

static piece *split(piece whole)
{
    piece *pieces = NULL;
    uf_codec in = uf_codec_reader(whole.bytes, whole.size, NULL);
    for (uint64_t type; uf_record_next(&in, &type);)
        arrput(pieces, ((piece){(uint32_t)type, in.at, (size_t)(in.end - in.at)}));
    return pieces;
}

// Releases `pieces`.
static piece join(uf_arena *arena, uint32_t type, piece *pieces)
{
    uf_codec out = {.writing = true};
    for (ptrdiff_t i = 0; i < arrlen(pieces); i++) {
        size_t mark = uf_record_begin(&out, pieces[i].type);
        uf_code_bytes(&out, pieces[i].bytes, pieces[i].size);
        uf_record_end(&out, mark);
    }
    piece whole = {type, uf_arena_copy(arena, out.out, out.size), out.size};
    free(out.out);
    arrfree(pieces);
    return whole;
}

// The first number that starts at or after a random byte: its bytes are [*from, *to).
static uint64_t pick_number(piece record, size_t *from, size_t *to)
{
    *from = below(record.size + 1);
    while (*from && *from < record.size && record.bytes[*from - 1] >= 0x80)
        ++*from;
    uf_codec in = uf_codec_reader(record.bytes + *from, record.size - *from, NULL);
    in.end = in.limit;
    uint64_t value = uf_codec_read_uint(&in);
    *to = (size_t)(in.at - record.bytes);
    return value;
}

static piece change_number(uf_arena *arena, piece record, piece other)
{
    size_t from, to, ignored;
    uint64_t old = pick_number(record, &from, &to), power = UINT64_C(1) << below(49);
    uint64_t choices[] = {0,
                          below(8),
                          below(128),
                          old + 1,
                          old - 1,
                          old * 2,
                          old / 2,
                          old + 32,
                          old ^ power,
                          power,
                          power - 1,
                          UINT32_MAX,
                          pick_number(other, &ignored, &ignored)};
    uf_codec out = {.writing = true};
    uf_code_bytes(&out, record.bytes, from);
    uf_code_uint(&out, choices[below(UF_COUNT(choices))]);
    uf_code_bytes(&out, record.bytes + to, record.size - to);
    piece changed = {record.type, uf_arena_copy(arena, out.out, out.size), out.size};
    free(out.out);
    return changed;
}

static piece change_bytes(uf_arena *arena, piece record)
{
    uint8_t *bytes = UF_NEW(arena, uint8_t, record.size + 16);
    memcpy(bytes, record.bytes, record.size);
    return (piece){record.type, bytes, LLVMFuzzerMutate(bytes, record.size, record.size + 16)};
}

// A tensor takes the op of another, and so has sources and shapes that the op does not expect.
static piece change_op(uf_arena *arena, piece record, piece other)
{
    size_t dropped = record.size ? record.bytes[0] + 1U : 1;
    size_t taken = other.size ? other.bytes[0] + 1U : 1;
    if (dropped > record.size || taken > other.size)
        return record;
    uint8_t *bytes = UF_NEW(arena, uint8_t, taken + record.size);
    memcpy(bytes, other.bytes, taken);
    memcpy(bytes + taken, record.bytes + dropped, record.size - dropped);
    return (piece){record.type, bytes, taken + record.size - dropped};
}

static piece change_frame(uf_arena *arena, piece frame)
{
    piece *records = frame.type == UF_FRAME_DATA ? NULL : split(frame);
    if (!records)
        return change_bytes(arena, frame);
    size_t i = below(arrlenu(records)), j = below(arrlenu(records)), how = below(16);
    piece one = records[i], other = records[j];
    if (how == 0) {
        arrdel(records, i);
    } else if (how == 1) {
        arrins(records, j, one);
    } else if (how == 2) {
        records[i] = other;
        records[j] = one;
    } else if (how == 3) {
        records[i].type = other.type;
    } else if (how == 4) {
        records[i] = change_bytes(arena, one);
    } else if (how == 5 && one.type == UF_RECORD_TENSOR) {
        records[i] = change_op(arena, one, other);
    } else {
        records[i] = change_number(arena, one, other);
    }
    return join(arena, frame.type, records);
}

// The larger of two, so that graphs and logs get more turns than the many small frames.
static size_t pick_frame(const piece *frames)
{
    size_t i = below(arrlenu(frames)), j = below(arrlenu(frames));
    return frames[i].size > frames[j].size && frames[i].type != UF_FRAME_DATA ? i : j;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t limit, unsigned seed)
{
    state = (uint64_t)seed << 32;
    piece *frames = split((piece){0, data, size});
    if (!frames)
        return LLVMFuzzerMutate(data, size, limit);
    uf_arena arena = {0};
    size_t chosen = pick_frame(frames);
    frames[chosen] = change_frame(&arena, frames[chosen]);
    piece whole = join(&arena, 0, frames);
    if (whole.size <= limit)
        memcpy(data, whole.bytes, size = whole.size);
    uf_arena_free(&arena);
    return size;
}
