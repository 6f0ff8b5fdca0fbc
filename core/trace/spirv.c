#include "core/trace/spirv.h"

#include "core/base/alloc.h"
#include "core/trace/addresses.h"

#include <stdlib.h>

enum { MASK_BITS = 32 };
enum { NON_WRITABLE = 24, NON_READABLE = 25, BINDING = 33, DESCRIPTOR_SET = 34 };
enum { PHYSICAL_STORAGE_BUFFER_ADDRESSES = 5347 };

// What is known of one id. Types pass theirs on to the variables that are made of them.
typedef struct id_info {
    uint16_t unwritable_members, unreadable_members;
    uint8_t binding;
    bool bound, other_set, array, unwritable, unreadable;
} id_info;

typedef struct scan {
    id_info *ids; // ids[0] stands for every id that is out of range
    uint32_t id_count;
    uf_spirv_access *access;
    bool has_addresses;
} scan;

static id_info *info_of(const scan *s, uint32_t id)
{
    return &s->ids[id < s->id_count ? id : 0];
}

static void inherit(id_info *to, const id_info *from)
{
    to->array |= from->array;
    to->unwritable |= from->unwritable;
    to->unreadable |= from->unreadable;
}

static void decorate(id_info *target, uint32_t decoration, uint32_t value)
{
    target->unwritable |= decoration == NON_WRITABLE;
    target->unreadable |= decoration == NON_READABLE;
    target->other_set |= decoration == DESCRIPTOR_SET && value != 0;
    if (decoration == BINDING) {
        target->bound = true;
        target->binding = (uint8_t)UF_MIN(value, MASK_BITS);
    }
}

// Several variables may alias one binding; it allows what any of them does.
static void declare(uf_spirv_access *access, const id_info *variable)
{
    if (variable->other_set || variable->binding == MASK_BITS) {
        access->other_bindings = true;
        return;
    }
    uint32_t bits = (variable->array ? UINT32_MAX : 1U) << variable->binding;
    access->declared |= bits;
    access->readable |= variable->unreadable ? 0 : bits;
    access->writable |= variable->unwritable ? 0 : bits;
}

// A module lists decorations before types and types before variables, so one pass is enough.
static void visit(scan *s, const uf_spirv_reader *in)
{
    uint32_t word[] = {0, uf_spirv_word(in, 1), uf_spirv_word(in, 2), uf_spirv_word(in, 3)};
    id_info *first = info_of(s, word[1]), *second = info_of(s, word[2]);
    switch (in->op) {
    case SPV_OP_CAPABILITY:
        s->has_addresses |= word[1] == PHYSICAL_STORAGE_BUFFER_ADDRESSES;
        break;
    case SPV_OP_DECORATE:
        decorate(first, word[2], word[3]);
        break;
    case SPV_OP_MEMBER_DECORATE:
        first->unwritable_members += word[3] == NON_WRITABLE;
        first->unreadable_members += word[3] == NON_READABLE;
        break;
    case SPV_OP_TYPE_STRUCT:
        first->unwritable |= first->unwritable_members + 2U >= in->length;
        first->unreadable |= first->unreadable_members + 2U >= in->length;
        break;
    case SPV_OP_TYPE_ARRAY:
    case SPV_OP_TYPE_RUNTIME_ARRAY:
        inherit(first, second);
        first->array = true;
        break;
    case SPV_OP_TYPE_POINTER:
        inherit(first, info_of(s, word[3]));
        break;
    case SPV_OP_VARIABLE:
        inherit(second, first);
        if (second->bound)
            declare(s->access, second);
        break;
    default:
        break;
    }
}

bool uf_spirv_scan(const void *code, size_t size, uf_spirv_access *access)
{
    *access = (uf_spirv_access){0};
    uf_spirv_reader start;
    if (!uf_spirv_open(&start, code, size))
        return false;

    scan s = {uf_alloc(start.id_count, sizeof(id_info)), start.id_count, .access = access};
    uf_spirv_reader in = start;
    while (uf_spirv_next(&in))
        visit(&s, &in);
    free(s.ids);
    if (!in.malformed && s.has_addresses)
        uf_follow_addresses(start, access);
    return !in.malformed;
}
