#include "replay/engines/builtin/variants.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "replay/engines/builtin/fusions.h"
#include "replay/engines/gpu/shader.h"

#include <ctype.h>
#include <string.h>

enum { HEADER_WORDS = 5, SPV_NAME = 5, SPV_SPEC_CONSTANT = 50, SPV_DECORATE = 71, SPV_SPEC_ID = 1 };

const char *const *uf_builtin_kernel_names(uf_arena *arena)
{
    const char **names = NULL;
    char name[32];
    uf_fused_kernel_names(&names);
    arrput(names, "fwht_f32");
    for (int op = 0; op < UF_OP_UNKNOWN; op++)
        if (uf_op_kernel_name((uf_op)op, name))
            arrput(names, uf_arena_text(arena, name));
    arrput(names, NULL);
    const char *const *kept = uf_arena_copy(arena, names, arrlenu(names) * sizeof *names);
    arrfree(names);
    return kept;
}

// The first instruction with this opcode that has the `count` words of `match` from word `from` on,
// and one more; or NULL.
static const uint32_t *find(const uf_swap *shader, uint32_t opcode, uint32_t from,
                            const uint32_t *match, uint32_t count)
{
    const uint32_t *code = shader->code;
    size_t words = shader->code_size / sizeof *code;
    for (size_t at = HEADER_WORDS; at < words && code[at] >> 16; at += code[at] >> 16) {
        size_t length = code[at] >> 16;
        if ((code[at] & 0xffff) == opcode && length <= words - at && length >= from + count &&
            memcmp(&code[at + from], match, count * sizeof *match) == 0)
            return &code[at];
    }
    return NULL;
}

// The SPIR-V id of a specialisation constant, or 0.
static uint32_t constant(const uf_swap *shader, uint32_t id)
{
    const uint32_t *found = find(shader, SPV_DECORATE, 2, (uint32_t[]){SPV_SPEC_ID, id}, 2);
    return found ? found[1] : 0;
}

static const char *bit_name(uf_arena *arena, const uf_swap *shader, uint32_t id, uint32_t bit)
{
    const uint32_t *found = find(shader, SPV_NAME, 1, &id, 1);
    const char *text = found ? (const char *)&found[2] : "";
    size_t length = found ? uf_length_within(text, ((found[0] >> 16) - 2) * sizeof *found) : 0;
    if (!length)
        return uf_arena_printf(arena, "bit%u", bit);
    char *name = uf_text_clean_n(arena, text, length);
    for (char *c = name; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return name;
}

static bool scan(uf_arena *arena, const uf_swap *shader, uf_variants *variants)
{
    uint32_t mask = constant(shader, ID_VARIANT);
    const uint32_t *value = mask ? find(shader, SPV_SPEC_CONSTANT, 2, &mask, 1) : NULL;
    if (!value || value[0] >> 16 < 4)
        return false;
    uf_variants found = {.kernel = shader->name, .default_mask = value[3]};
    for (uint32_t bit = 0; bit < UF_MAX_VARIANT_BITS; bit++) {
        uint32_t id = constant(shader, ID_VARIANT_BIT + bit);
        if (!id)
            break;
        found.bits[found.bit_count++] = bit_name(arena, shader, id, bit);
    }
    if (found.bit_count)
        *variants = found;
    return found.bit_count > 0;
}

const uf_variants *uf_builtin_variants(uf_arena *arena, const uf_replay_options *options,
                                       uf_error *error)
{
    uf_gpu_setup setup = {.options = options, .kernel_names = uf_builtin_kernel_names(arena)};
    uf_swap *swaps, own = {.name = "flash_attn_ext"};
    if (!uf_load_swaps(arena, &setup, &swaps, error))
        return NULL;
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

bool uf_variant_parse(uf_arena *arena, const uf_replay_options *options, const char **kernel,
                      uint32_t *mask, uf_error *error)
{
    char *name = uf_arena_text(arena, options->variant), *number = strchr(name, '='), *end = NULL;
    unsigned long value =
        number && isdigit((unsigned char)number[1]) ? strtoul(number + 1, &end, 0) : 0;
    if (!end || *end)
        return uf_fail(error, UF_BAD_INPUT, "a variant is NAME=MASK, not '%s'", name);
    *number = '\0';
    const uf_variants *list = uf_builtin_variants(arena, options, error);
    if (!list)
        return false;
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
