// Pointers alone prove nothing: the driver hands the functions that decode a cooperative matrix an
// address into a bound buffer, and they may turn it into a number and back. So the 64-bit numbers
// that are added to, or stored in place of, one another form a set, and what counts is where the
// set's members came from when one of them becomes a pointer.
#include "core/trace/addresses.h"

#include "core/base/containers.h"
#include "core/trace/model.h"

#include <string.h>

enum {
    OP_TYPE_VOID = 19,
    OP_TYPE_INT = 21,
    OP_TYPE_VECTOR = 23,
    OP_TYPE_ARRAY = 28,
    OP_TYPE_STRUCT = 30,
    OP_TYPE_POINTER = 32,
    OP_TYPE_FORWARD_POINTER = 39,
    OP_CONSTANT = 43,
    OP_FUNCTION = 54,
    OP_FUNCTION_PARAMETER = 55,
    OP_FUNCTION_CALL = 57,
    OP_VARIABLE = 59,
    OP_LOAD = 61,
    OP_STORE = 62,
    OP_COPY_MEMORY = 63,
    OP_ACCESS_CHAIN = 65,
    OP_IN_BOUNDS_ACCESS_CHAIN = 66,
    OP_MEMBER_DECORATE = 72,
    OP_COPY_OBJECT = 83,
    OP_CONVERT_PTR_TO_U = 117,
    OP_CONVERT_U_TO_PTR = 120,
    OP_BITCAST = 124,
    OP_I_ADD = 128,
    OP_I_SUB = 130,
    OP_SELECT = 169,
    OP_BITWISE_OR = 197,
    OP_BITWISE_AND = 199,
    OP_PHI = 245,
    OP_RETURN_VALUE = 254,
};
enum { OFFSET = 35 };
enum { PRIVATE = 6, FUNCTION = 7, PUSH_CONSTANT = 9, PHYSICAL_STORAGE_BUFFER = 5349 };

typedef struct type_facts {
    uint32_t storage, pointee; // of a pointer
    bool known, narrow;        // it is a type at all; an integer of 32 bits
    bool wide;                 // a number of 64 bits, or a variable of one
    bool holds_address;        // a device address, or something with one in it
} type_facts;

typedef struct origins {
    uint32_t pushed; // a bit per word
    bool pointer, memory;
} origins;

typedef struct facts {
    type_facts as_type;
    uint32_t type, constant; // the type of a value; its low word if it `is_constant`
    uint32_t place;          // of a pointer to one word of push constants: that word's bit
    uint32_t parent;         // in its set, or 0
    origins from;            // at the root of a set, those of all members
    bool is_constant, is_variable, becomes_address;
} facts;

typedef struct scan {
    facts *ids; // ids[0] stands for every id that is out of range
    uint32_t id_count, function;
    const char *instruction;
    uint32_t length;
    struct {
        uint64_t key; // a structure and a member
        uint32_t value;
    } * offsets;
    uf_spirv_access *access;
} scan;

static uint32_t word(const scan *s, size_t index)
{
    uint32_t value = 0;
    if (index < s->length)
        memcpy(&value, s->instruction + index * sizeof value, sizeof value);
    return value;
}

static facts *facts_of(const scan *s, uint32_t id)
{
    return &s->ids[id < s->id_count ? id : 0];
}

static facts *operand(const scan *s, size_t index)
{
    return facts_of(s, word(s, index));
}

static const type_facts *type_of(const scan *s, const facts *value)
{
    return &facts_of(s, value->type)->as_type;
}

static facts *set_of(const scan *s, facts *member)
{
    while (member->parent) {
        facts *parent = &s->ids[member->parent];
        if (parent->parent)
            member->parent = parent->parent;
        member = &s->ids[member->parent];
    }
    return member;
}

// One constant may serve many unrelated sums.
static void join(scan *s, facts *one, facts *other)
{
    facts *kept = set_of(s, one), *merged = set_of(s, other);
    if (one->is_constant || other->is_constant || kept == merged || kept == s->ids)
        return;
    merged->parent = (uint32_t)(kept - s->ids);
    kept->from.pushed |= merged->from.pushed;
    kept->from.pointer |= merged->from.pointer;
    kept->from.memory |= merged->from.memory;
}

static void join_if_wide(scan *s, facts *one, facts *value)
{
    if (type_of(s, value)->wide)
        join(s, one, value);
}

static void declare_type(scan *s, uint32_t op)
{
    type_facts *type = &operand(s, 1)->as_type;
    type->known = true;
    if (op == OP_TYPE_INT) {
        type->narrow = word(s, 2) == 32;
        type->wide = word(s, 2) == 64;
    } else if (op == OP_TYPE_VECTOR) {
        type->wide = operand(s, 2)->as_type.narrow && word(s, 3) == 2;
    } else if (op == OP_TYPE_POINTER || op == OP_TYPE_FORWARD_POINTER) {
        type->storage = word(s, 2);
        type->pointee = word(s, 3);
        type->holds_address = type->storage == PHYSICAL_STORAGE_BUFFER;
        type->wide = !type->holds_address && operand(s, 3)->as_type.wide;
    } else if (op >= OP_TYPE_ARRAY && op <= OP_TYPE_STRUCT) {
        for (size_t i = 2; i < s->length; i++)
            type->holds_address |= operand(s, i)->as_type.holds_address;
    }
}

static bool is_local(const scan *s, const facts *pointer)
{
    return type_of(s, pointer)->storage == FUNCTION || type_of(s, pointer)->storage == PRIVATE;
}

// Only the block's own members are followed, and none within them.
static void select_member(scan *s, facts *result, facts *base)
{
    if (is_local(s, base))
        join_if_wide(s, base, result);
    if (type_of(s, base)->storage != PUSH_CONSTANT || !base->is_variable || s->length != 5)
        return;
    uint64_t key = (uint64_t)type_of(s, base)->pointee << 32 | operand(s, 4)->constant;
    ptrdiff_t at = hmgeti(s->offsets, key);
    if (at >= 0 && s->offsets[at].value % 8 == 0 && s->offsets[at].value < UF_MAX_PUSH)
        result->place = 1U << s->offsets[at].value / 8;
}

static void load(scan *s, facts *target, facts *pointer)
{
    const type_facts *loaded = &facts_of(s, type_of(s, pointer)->pointee)->as_type;
    if (is_local(s, pointer)) {
        join_if_wide(s, target, pointer);
    } else if (loaded->holds_address) {
        s->access->pushed_addresses |= pointer->place;
        s->access->other_addresses |= !pointer->place || loaded->storage != PHYSICAL_STORAGE_BUFFER;
    } else if (loaded->wide) {
        set_of(s, target)->from.pushed |= pointer->place;
        set_of(s, target)->from.memory |= !pointer->place;
    }
}

static void convert(scan *s, facts *result, facts *source)
{
    bool was_address = type_of(s, source)->holds_address;
    if (type_of(s, result)->holds_address)
        source->becomes_address |= !was_address;
    else if (was_address)
        set_of(s, result)->from.pointer = true;
    else
        join_if_wide(s, result, source);
}

// Joins the result with every `stride`th operand from `first` on.
static void combine(scan *s, facts *result, size_t first, size_t stride)
{
    for (size_t i = first; type_of(s, result)->wide && i < s->length; i += stride)
        join(s, result, operand(s, i));
}

// A function's parameters and its result share one set, with the function itself.
static void compute(scan *s, uint32_t op, facts *result)
{
    result->type = word(s, 1);
    switch (op) {
    case OP_CONSTANT:
        result->is_constant = true;
        result->constant = word(s, 3);
        break;
    case OP_VARIABLE:
        result->is_variable = true;
        break;
    case OP_FUNCTION:
        s->function = word(s, 2);
        break;
    case OP_FUNCTION_PARAMETER:
        join_if_wide(s, facts_of(s, s->function), result);
        break;
    case OP_FUNCTION_CALL:
        join_if_wide(s, operand(s, 3), result);
        for (size_t i = 4; i < s->length; i++)
            join_if_wide(s, operand(s, 3), operand(s, i));
        break;
    case OP_ACCESS_CHAIN:
    case OP_IN_BOUNDS_ACCESS_CHAIN:
        select_member(s, result, operand(s, 3));
        break;
    case OP_LOAD:
        load(s, result, operand(s, 3));
        break;
    case OP_CONVERT_PTR_TO_U:
    case OP_CONVERT_U_TO_PTR:
    case OP_BITCAST:
        convert(s, result, operand(s, 3));
        break;
    case OP_COPY_OBJECT:
    case OP_I_ADD:
    case OP_I_SUB:
    case OP_BITWISE_OR:
    case OP_BITWISE_AND:
        combine(s, result, 3, 1);
        break;
    case OP_SELECT:
        combine(s, result, 4, 1);
        break;
    case OP_PHI:
        combine(s, result, 3, 2);
        break;
    default:
        break;
    }
}

static void take(scan *s, uint32_t op)
{
    if (op == OP_MEMBER_DECORATE && word(s, 3) == OFFSET) {
        uint64_t key = (uint64_t)word(s, 1) << 32 | word(s, 2);
        hmput(s->offsets, key, word(s, 4));
    } else if (op >= OP_TYPE_VOID && op <= OP_TYPE_FORWARD_POINTER) {
        declare_type(s, op);
    } else if (op == OP_STORE) {
        join_if_wide(s, operand(s, 1), operand(s, 2));
    } else if (op == OP_COPY_MEMORY) {
        load(s, operand(s, 1), operand(s, 2));
    } else if (op == OP_RETURN_VALUE) {
        join_if_wide(s, facts_of(s, s->function), operand(s, 1));
    } else if (operand(s, 1)->as_type.known || op == OP_FUNCTION) {
        compute(s, op, operand(s, 2));
    }
}

void uf_follow_addresses(const char *code, size_t count, uint32_t id_count, uf_spirv_access *access)
{
    scan s = {.ids = uf_alloc(id_count, sizeof(facts)), .id_count = id_count, .access = access};
    for (size_t at = 0; at < count; at += s.length) {
        uint32_t head;
        s.instruction = code + at * sizeof head;
        memcpy(&head, s.instruction, sizeof head);
        s.length = head >> 16;
        take(&s, head & 0xffff);
    }
    for (facts *value = s.ids; value < s.ids + id_count; value++) {
        if (!value->becomes_address)
            continue;
        origins from = set_of(&s, value)->from;
        access->pushed_addresses |= from.pushed;
        access->other_addresses |= from.memory || !(from.pushed || from.pointer);
    }
    hmfree(s.offsets);
    free(s.ids);
}
