// Mutates a trace by record, by number and by tensor, which keeps most of the results readable and
// so lets them reach the code behind the reader.
#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/trace/records.h"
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

// Releases `out`.
static piece adopt(uf_arena *arena, uint32_t type, uf_codec *out)
{
    piece whole = {type, uf_arena_copy(arena, out->out, out->size), out->size};
    free(out->out);
    return whole;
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
    arrfree(pieces);
    return adopt(arena, type, &out);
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

static uint64_t near(uint64_t old, uint64_t other)
{
    uint64_t power = UINT64_C(1) << below(49), small = below(8), byte = below(128);
    uint64_t choices[] = {0,        small,       byte,  old + 1,   old - 1,    old * 2, old / 2,
                          old + 32, old ^ power, power, power - 1, UINT32_MAX, other};
    return choices[below(UF_COUNT(choices))];
}

// Puts `value` in the place of the bytes [from, to).
static piece splice(uf_arena *arena, piece record, size_t from, size_t to, uint64_t value)
{
    uf_codec out = {.writing = true};
    uf_code_bytes(&out, record.bytes, from);
    uf_code_uint(&out, value);
    uf_code_bytes(&out, record.bytes + to, record.size - to);
    return adopt(arena, record.type, &out);
}

static piece change_number(uf_arena *arena, piece record, piece other)
{
    size_t from, to;
    uint64_t foreign = pick_number(other, &from, &to), old = pick_number(record, &from, &to);
    return splice(arena, record, from, to, near(old, foreign));
}

static piece replace_number(uf_arena *arena, piece record, piece old, uint64_t value)
{
    for (size_t to = record.size; to >= old.size; to--) {
        size_t from = to - old.size;
        if (memcmp(record.bytes + from, old.bytes, old.size) == 0 &&
            (!from || record.bytes[from - 1] < 0x80)) {
            record = splice(arena, record, from, to, value);
            to = from + 1;
        }
    }
    return record;
}

// An offset or a size changes wherever it stands, so that tensors, bindings and transfers still
// belong together afterwards.
static void change_everywhere(uf_arena *arena, piece *frames, piece source)
{
    size_t from, to;
    uint64_t numbers[2] = {0, 0};
    for (size_t i = 0; i < UF_COUNT(numbers); i++)
        for (int tries = 0; tries < 64 && numbers[i] < 0x80; tries++)
            numbers[i] = pick_number(source, &from, &to);
    if (numbers[1] < 0x80 || from == to)
        return;
    piece old = {0, source.bytes + from, to - from};
    uint64_t value = below(2) ? numbers[0] : near(numbers[1], numbers[0] + 64);
    for (ptrdiff_t f = 0; f < arrlen(frames); f++) {
        piece *records = frames[f].type <= UF_FRAME_COMMANDS ? split(frames[f]) : NULL;
        for (ptrdiff_t i = 0; i < arrlen(records); i++)
            records[i] = replace_number(arena, records[i], old, value);
        if (records)
            frames[f] = join(arena, frames[f].type, records);
    }
}

static piece change_bytes(uf_arena *arena, piece record)
{
    uint8_t *bytes = UF_NEW(arena, uint8_t, record.size + 16);
    memcpy(bytes, record.bytes, record.size);
    return (piece){record.type, bytes, LLVMFuzzerMutate(bytes, record.size, record.size + 16)};
}

// That shapes, sources and types suit their op is no rule of the format.
static void change_tensor(uf_graph *graph)
{
    uf_tensor *tensor = &graph->tensors[below((size_t)graph->tensor_count)];
    int32_t index = (int32_t)below((size_t)graph->tensor_count);
    const uf_tensor *other = &graph->tensors[index];
    size_t dim = below(UF_MAX_DIMS), how = below(11);
    if (how == 0) {
        tensor->op_name = other->op_name;
    } else if (how == 1) {
        tensor->op_name = uf_op_describe((uf_op)below(UF_OP_UNKNOWN))->name;
    } else if (how == 2) {
        tensor->type = uf_type_of((uf_type_id)below(UF_TYPE_UNKNOWN));
    } else if (how == 3) {
        tensor->ne[dim] = (int64_t)near((uint64_t)tensor->ne[dim], (uint64_t)other->ne[dim]);
    } else if (how == 4) {
        tensor->nb[dim] = near(tensor->nb[dim], other->nb[below(UF_MAX_DIMS)]);
    } else if (how == 5) {
        tensor->buffer = other->buffer;
        tensor->offset = other->offset + below(2) * below(uf_span(other) + 1);
    } else if (how == 6) {
        tensor->src[below(2) ? below(2) : below(UF_MAX_SOURCES)] = below(4) ? index : UF_NO_TENSOR;
    } else if (how == 7) {
        tensor->root = below(4) ? uf_owner(graph, index) : UF_NO_TENSOR;
    } else if (how == 8) {
        tensor->flags ^= 1U << below(5);
    } else if (how == 9) {
        tensor->params[below(UF_MAX_PARAMS)] = (int32_t)near(0, (uint32_t)other->params[dim]);
    } else if (index > 0 && index < graph->node_count) {
        int32_t *place = &graph->program_order[below((size_t)index)], node = *place;
        *place = graph->program_order[index];
        graph->program_order[index] = node;
    }
}

static piece change_graph(uf_arena *arena, piece frame)
{
    uf_graph graph;
    uf_codec in = uf_codec_reader(frame.bytes, frame.size, arena), out = {.writing = true};
    uf_decode_graph(&in, &graph);
    if (!uf_codec_ok(&in) || !graph.tensor_count)
        return frame;
    change_tensor(&graph);
    uf_encode_graph(&out, &graph);
    return adopt(arena, frame.type, &out);
}

static piece change_frame(uf_arena *arena, piece frame)
{
    if (frame.type == UF_FRAME_GRAPH && below(4))
        return change_graph(arena, frame);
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
    if (below(8))
        frames[chosen] = change_frame(&arena, frames[chosen]);
    else
        change_everywhere(&arena, frames, frames[chosen]);
    piece whole = join(&arena, 0, frames);
    if (whole.size <= limit)
        memcpy(data, whole.bytes, size = whole.size);
    uf_arena_free(&arena);
    return size;
}
