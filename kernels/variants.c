#include "kernels/variants.h"

#include "core/base/text.h"
#include "core/trace/spirv_reader.h"
#include "kernels/codes.h"
#include "kernels/kernels.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

// Stops at the first instruction with this opcode whose word `index` is `value`.
static bool find(uf_spirv_reader *in, uint32_t op, size_t index, uint32_t value)
{
    while (uf_spirv_next(in))
        if (in->op == op && uf_spirv_word(in, index) == value)
            return true;
    return false;
}

// The SPIR-V id of a specialisation constant, or 0.
static uint32_t constant(uf_spirv_reader in, uint32_t constant_id)
{
    enum { SPEC_ID = 1 };
    while (find(&in, SPV_OP_DECORATE, 2, SPEC_ID))
        if (uf_spirv_word(&in, 3) == constant_id)
            return uf_spirv_word(&in, 1);
    return 0;
}

static const char *bit_name(uf_arena *arena, uf_spirv_reader in, uint32_t id, uint32_t bit)
{
    bool named = find(&in, SPV_OP_NAME, 1, id);
    const char *text = named ? in.at + 2 * sizeof id : "";
    size_t length = named ? uf_length_within(text, (in.length - 2) * sizeof id) : 0;
    if (!length)
        return uf_arena_printf(arena, "bit%u", bit);
    char *name = uf_text_clean_n(arena, text, length);
    for (char *c = name; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return name;
}

static bool scan(uf_arena *arena, const uf_swap *shader, uf_variants *variants)
{
    uf_spirv_reader module;
    uf_spirv_open(&module, shader->code, shader->code_size);
    uf_spirv_reader value = module;
    uint32_t mask = constant(module, ID_VARIANT);
    if (!mask || !find(&value, SPV_OP_SPEC_CONSTANT, 2, mask) || value.length < 4)
        return false;
    uf_variants found = {.kernel = shader->name, .default_mask = uf_spirv_word(&value, 3)};
    for (uint32_t bit = 0; bit < UF_MAX_VARIANT_BITS; bit++) {
        uint32_t id = constant(module, ID_VARIANT_BIT + bit);
        if (!id)
            break;
        found.bits[found.bit_count++] = bit_name(arena, module, id, bit);
    }
    if (found.bit_count)
        *variants = found;
    return found.bit_count > 0;
}

const uf_variants *uf_list_variants(uf_arena *arena, const uf_swap *swaps)
{
    uf_swap own = {.name = "flash_attn_ext"};
    own.code = uf_comp_code(UF_COMP_FLASH_ATTN_EXT, &own.code_size);
    size_t swap_count = 0, count = 0;
    while (swaps[swap_count].name)
        swap_count++;

    // Of several shaders for one name, the last counts.
    uf_variants *list = UF_NEW(arena, uf_variants, swap_count + 2);
    for (size_t i = 0; i <= swap_count; i++) {
        const uf_swap *shader = i ? &swaps[i - 1] : &own;
        bool replaced = false;
        for (size_t later = i; later < swap_count; later++)
            replaced |= strcmp(swaps[later].name, shader->name) == 0;
        count += !replaced && scan(arena, shader, &list[count]);
    }
    return list;
}

bool uf_variant_parse(uf_arena *arena, const char *text, const uf_swap *swaps, const char **kernel,
                      uint32_t *mask, uf_error *error)
{
    char *name = uf_arena_text(arena, text), *number = strchr(name, '='), *end = NULL;
    unsigned long value =
        number && isdigit((unsigned char)number[1]) ? strtoul(number + 1, &end, 0) : 0;
    if (!end || *end)
        return uf_fail(error, UF_BAD_INPUT, "a variant is NAME=MASK, not '%s'", name);
    *number = '\0';
    const uf_variants *list = uf_list_variants(arena, swaps);
    while (list->kernel && !uf_same_name(list->kernel, name))
        list++;
    if (!list->kernel)
        return uf_fail(error, UF_BAD_INPUT, "no kernel named '%s' has variants", name);
    if (value >> list->bit_count)
        return uf_fail(error, UF_BAD_INPUT, "the masks of %s are 0 to %u", list->kernel,
                       (1U << list->bit_count) - 1);
    *kernel = list->kernel;
    *mask = (uint32_t)value;
    return true;
}
