// Pointers alone prove nothing: the driver hands the functions that decode a cooperative matrix an
// address into a bound buffer, and they may turn it into a number and back. So the 64-bit numbers
// that are added to, or stored in place of, one another form a set, and what counts is where the
// set's members came from when one of them becomes a pointer.
#include "core/trace/addresses.h"

#include "core/base/containers.h"
#include "core/trace/model.h"

enum { OFFSET = 35 };
enum { PRIVATE = 6, FUNCTION = 7, PUSH_CONSTANT = 9, PHYSICAL_STORAGE_BUFFER = 5349 };

typedef struct type_info {
    uint32_t storage, pointee; // of a pointer
    bool known, narrow;        // it is a type at all; an integer of 32 bits
    bool wide;                 // a number of 64 bits, or a variable of one
    bool holds_address;        // a device address, or something with one in it
} type_info;

typedef struct origins {
    uint32_t pushed; // a bit per word
    bool pointer, memory;
} origins;

typedef struct id_info {
    type_info as_type;
    uint32_t type, constant; // the type of a value; its low word if it `is_constant`
    uint32_t place;          // of a pointer to one word of push constants: that word's bit
    uint32_t parent;         // in its set, or 0
    origins from;            // at the root of a set, those of all members
    bool is_constant, is_variable, becomes_address;
} id_info;

typedef struct scan {
    id_info *ids; // ids[0] stands for every id that is out of range
    uf_spirv_reader in;
    uint32_t function;
    struct {
        uint64_t key; // a structure and a member
        uint32_t value;
    } * offsets;
    uf_spirv_access *access;
} scan;

static uint32_t word(const scan *s, size_t index)
{
    return uf_spirv_word(&s->in, index);
}

static id_info *info_of(const scan *s, uint32_t id)
{
    return &s->ids[id < s->in.id_count ? id : 0];
}

static id_info *operand(const scan *s, size_t index)
{
    return info_of(s, word(s, index));
}

static const type_info *type_of(const scan *s, const id_info *value)
{
    return &info_of(s, value->type)->as_type;
}

static id_info *set_of(const scan *s, id_info *member)
{
    while (member->parent) {
        id_info *parent = &s->ids[member->parent];
        if (parent->parent)
            member->parent = parent->parent;
        member = &s->ids[member->parent];
    }
    return member;
}

// One constant may serve many unrelated sums.
static void join(scan *s, id_info *one, id_info *other)
{
    id_info *kept = set_of(s, one), *merged = set_of(s, other);
    if (one->is_constant || other->is_constant || kept == merged || kept == s->ids)
        return;
    merged->parent = (uint32_t)(kept - s->ids);
    kept->from.pushed |= merged->from.pushed;
    kept->from.pointer |= merged->from.pointer;
    kept->from.memory |= merged->from.memory;
}

static void join_if_wide(scan *s, id_info *one, id_info *value)
{
    if (type_of(s, value)->wide)
        join(s, one, value);
}

static void declare_type(scan *s, uint32_t op)
{
    type_info *type = &operand(s, 1)->as_type;
    type->known = true;
    if (op == SPV_OP_TYPE_INT) {
        type->narrow = word(s, 2) == 32;
        type->wide = word(s, 2) == 64;
    } else if (op == SPV_OP_TYPE_VECTOR) {
        type->wide = operand(s, 2)->as_type.narrow && word(s, 3) == 2;
    } else if (op == SPV_OP_TYPE_POINTER || op == SPV_OP_TYPE_FORWARD_POINTER) {
        type->storage = word(s, 2);
        type->pointee = word(s, 3);
        type->holds_address = type->storage == PHYSICAL_STORAGE_BUFFER;
        type->wide = !type->holds_address && operand(s, 3)->as_type.wide;
    } else if (op >= SPV_OP_TYPE_ARRAY && op <= SPV_OP_TYPE_STRUCT) {
        for (size_t i = 2; i < s->in.length; i++)
            type->holds_address |= operand(s, i)->as_type.holds_address;
    }
}

static bool is_local(const scan *s, const id_info *pointer)
{
    return type_of(s, pointer)->storage == FUNCTION || type_of(s, pointer)->storage == PRIVATE;
}

// Only the block's own members are followed, and none within them.
static void select_member(scan *s, id_info *result, id_info *base)
{
    if (is_local(s, base))
        join_if_wide(s, base, result);
    if (type_of(s, base)->storage != PUSH_CONSTANT || !base->is_variable || s->in.length != 5)
        return;
    uint64_t key = (uint64_t)type_of(s, base)->pointee << 32 | operand(s, 4)->constant;
    ptrdiff_t at = hmgeti(s->offsets, key);
    if (at >= 0 && s->offsets[at].value % 8 == 0 && s->offsets[at].value < UF_MAX_PUSH)
        result->place = 1U << s->offsets[at].value / 8;
}

static void load(scan *s, id_info *target, id_info *pointer)
{
    const type_info *loaded = &info_of(s, type_of(s, pointer)->pointee)->as_type;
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

static void convert(scan *s, id_info *result, id_info *source)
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
static void combine(scan *s, id_info *result, size_t first, size_t stride)
{
    for (size_t i = first; type_of(s, result)->wide && i < s->in.length; i += stride)
        join(s, result, operand(s, i));
}

// A function's parameters and its result share one set, with the function itself.
static void compute(scan *s, uint32_t op, id_info *result)
{
    result->type = word(s, 1);
    switch (op) {
    case SPV_OP_CONSTANT:
        result->is_constant = true;
        result->constant = word(s, 3);
        break;
    case SPV_OP_VARIABLE:
        result->is_variable = true;
        break;
    case SPV_OP_FUNCTION:
        s->function = word(s, 2);
        break;
    case SPV_OP_FUNCTION_PARAMETER:
        join_if_wide(s, info_of(s, s->function), result);
        break;
    case SPV_OP_FUNCTION_CALL:
        join_if_wide(s, operand(s, 3), result);
        for (size_t i = 4; i < s->in.length; i++)
            join_if_wide(s, operand(s, 3), operand(s, i));
        break;
    case SPV_OP_ACCESS_CHAIN:
    case SPV_OP_IN_BOUNDS_ACCESS_CHAIN:
        select_member(s, result, operand(s, 3));
        break;
    case SPV_OP_LOAD:
        load(s, result, operand(s, 3));
        break;
    case SPV_OP_CONVERT_PTR_TO_U:
    case SPV_OP_CONVERT_U_TO_PTR:
    case SPV_OP_BITCAST:
        convert(s, result, operand(s, 3));
        break;
    case SPV_OP_COPY_OBJECT:
    case SPV_OP_I_ADD:
    case SPV_OP_I_SUB:
    case SPV_OP_BITWISE_OR:
    case SPV_OP_BITWISE_AND:
        combine(s, result, 3, 1);
        break;
    case SPV_OP_SELECT:
        combine(s, result, 4, 1);
        break;
    case SPV_OP_PHI:
        combine(s, result, 3, 2);
        break;
    default:
        break;
    }
}

static void visit(scan *s, uint32_t op)
{
    if (op == SPV_OP_MEMBER_DECORATE && word(s, 3) == OFFSET) {
        uint64_t key = (uint64_t)word(s, 1) << 32 | word(s, 2);
        hmput(s->offsets, key, word(s, 4));
    } else if (op >= SPV_OP_TYPE_VOID && op <= SPV_OP_TYPE_FORWARD_POINTER) {
        declare_type(s, op);
    } else if (op == SPV_OP_STORE) {
        join_if_wide(s, operand(s, 1), operand(s, 2));
    } else if (op == SPV_OP_COPY_MEMORY) {
        load(s, operand(s, 1), operand(s, 2));
    } else if (op == SPV_OP_RETURN_VALUE) {
        join_if_wide(s, info_of(s, s->function), operand(s, 1));
    } else if (operand(s, 1)->as_type.known || op == SPV_OP_FUNCTION) {
        compute(s, op, operand(s, 2));
    }
}

void uf_follow_addresses(uf_spirv_reader module, uf_spirv_access *access)
{
    scan s = {.ids = uf_alloc(module.id_count, sizeof(id_info)), .in = module, .access = access};
    while (uf_spirv_next(&s.in))
        visit(&s, s.in.op);
    for (id_info *value = s.ids; value < s.ids + module.id_count; value++) {
        if (!value->becomes_address)
            continue;
        origins from = set_of(&s, value)->from;
        access->pushed_addresses |= from.pushed;
        access->other_addresses |= from.memory || !(from.pushed || from.pointer);
    }
    hmfree(s.offsets);
    free(s.ids);
}
