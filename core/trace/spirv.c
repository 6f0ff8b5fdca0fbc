#include "core/trace/spirv.h"

#include "core/base/alloc.h"
#include "core/trace/addresses.h"

#include <stdlib.h>
#include <string.h>

enum { MAGIC = 0x07230203, HEADER_WORDS = 5, MAX_IDS = 4194304, MASK_BITS = 32 };

enum {
    OP_CAPABILITY = 17,
    OP_TYPE_ARRAY = 28,
    OP_TYPE_RUNTIME_ARRAY = 29,
    OP_TYPE_STRUCT = 30,
    OP_TYPE_POINTER = 32,
    OP_VARIABLE = 59,
    OP_DECORATE = 71,
    OP_MEMBER_DECORATE = 72,
};
enum { NON_WRITABLE = 24, NON_READABLE = 25, BINDING = 33, DESCRIPTOR_SET = 34 };
enum { PHYSICAL_STORAGE_BUFFER_ADDRESSES = 5347 };

// What is known of one id. Types pass theirs on to the variables that are made of them.
typedef struct facts {
    uint16_t unwritable_members, unreadable_members;
    uint8_t binding;
    bool bound, other_set, array, unwritable, unreadable;
} facts;

typedef struct scan {
    facts *ids; // ids[0] stands for every id that is out of range
    uint32_t id_count;
    uf_spirv_access *access;
} scan;

static facts *facts_of(const scan *s, uint32_t id)
{
    return &s->ids[id < s->id_count ? id : 0];
}

static void inherit(facts *to, const facts *from)
{
    to->array |= from->array;
    to->unwritable |= from->unwritable;
    to->unreadable |= from->unreadable;
}

static void decorate(facts *target, uint32_t decoration, uint32_t value)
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
static void declare(uf_spirv_access *access, const facts *variable)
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

// `word` holds the instruction's first four words, padded with zeros. A module lists decorations
// before types and types before variables, so one pass is enough.
static void take(scan *s, const uint32_t word[4])
{
    uint32_t op = word[0] & 0xffff, length = word[0] >> 16;
    facts *first = facts_of(s, word[1]), *second = facts_of(s, word[2]);
    switch (op) {
    case OP_DECORATE:
        decorate(first, word[2], word[3]);
        break;
    case OP_MEMBER_DECORATE:
        first->unwritable_members += word[3] == NON_WRITABLE;
        first->unreadable_members += word[3] == NON_READABLE;
        break;
    case OP_TYPE_STRUCT:
        first->unwritable |= first->unwritable_members + 2U >= length;
        first->unreadable |= first->unreadable_members + 2U >= length;
        break;
    case OP_TYPE_ARRAY:
    case OP_TYPE_RUNTIME_ARRAY:
        inherit(first, second);
        first->array = true;
        break;
    case OP_TYPE_POINTER:
        inherit(first, facts_of(s, word[3]));
        break;
    case OP_VARIABLE:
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
    uint32_t word[4];
    size_t count = size / 4;
    if (size % 4 || count < HEADER_WORDS)
        return false;
    memcpy(word, code, sizeof word);
    if (word[0] != MAGIC || word[3] == 0 || word[3] > MAX_IDS)
        return false;

    scan s = {uf_alloc(word[3], sizeof(facts)), word[3], access};
    bool ok = true, has_addresses = false;
    for (size_t at = HEADER_WORDS, length; ok && at < count; at += length) {
        memset(word, 0, sizeof word);
        memcpy(word, (const char *)code + at * 4, 4);
        length = word[0] >> 16;
        ok = length > 0 && length <= count - at;
        if (!ok)
            break;
        memcpy(word, (const char *)code + at * 4, UF_MIN(length * 4, sizeof word));
        take(&s, word);
        has_addresses |=
            (word[0] & 0xffff) == OP_CAPABILITY && word[1] == PHYSICAL_STORAGE_BUFFER_ADDRESSES;
    }
    free(s.ids);
    if (ok && has_addresses)
        uf_follow_addresses((const char *)code + HEADER_WORDS * sizeof *word, count - HEADER_WORDS,
                            s.id_count, access);
    return ok;
}
