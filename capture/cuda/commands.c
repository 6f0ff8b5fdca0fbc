// Commands are kept as they were issued, which is quick. Their addresses are looked up only for a
// list that a trace has not seen.
#include "capture/cuda/observer.h"
#include "core/base/hash.h"

enum { HEAD_WORDS = sizeof(cuda_command) / 8, LEAST_ALIGNMENT = 128 };

_Static_assert(sizeof(cuda_command) == 48, "padding would spoil the hash");

static size_t words_of(const cuda_command *command)
{
    return HEAD_WORDS + (command->size + 7) / 8;
}

void *cuda_list_add(cuda_list *list, const cuda_command *command)
{
    uint64_t *words = arraddnptr(list->words, words_of(command));
    memset(words, 0, 8 * words_of(command));
    memcpy(words, command, sizeof *command);
    list->count++;
    return words + HEAD_WORDS;
}

typedef struct bindings {
    uf_range ranges[UF_MAX_BINDINGS];
    uf_address addresses[UF_MAX_BINDINGS];
    uint32_t count, address_count;
    uint64_t push[UF_MAX_PUSH / 8];
    bool too_many;
} bindings;

static void bind(bindings *made, uint32_t word, uint64_t address)
{
    made->too_many |= made->count == UF_MAX_BINDINGS;
    if (made->too_many)
        return;
    uf_range range = cuda_locate(address, 1);
    if (word < UF_COUNT(made->push)) {
        made->push[word] = range.buffer || !address ? 0 : UINT64_MAX;
        if (range.buffer)
            made->addresses[made->address_count++] = (uf_address){word, made->count, 0};
    }
    made->ranges[made->count++] = range;
}

// A small integer with padding after it, where the upper half of an old pointer may lie, is not an
// address: no tensor starts so near a multiple of 2^32.
static bool is_address(uint64_t word)
{
    return (uint32_t)word - 1 >= LEAST_ALIGNMENT - 1 && cuda_locate(word, 1).buffer;
}

static void bind_parameters(bindings *made, const cuda_kernel *kernel, const uint64_t *words)
{
    const uf_parameter *end = kernel->parameters + kernel->parameter_count;
    for (const uf_parameter *p = kernel->parameters; p < end; p++)
        if (p->kind == UF_PARAMETER_POINTER || p->kind == UF_PARAMETER_CONST_POINTER)
            bind(made, p->offset / 8, words[p->offset / 8]);
    for (const uf_parameter *p = kernel->parameters; p < end; p++)
        for (uint32_t word = p->offset / 8;
             p->kind == UF_PARAMETER_STRUCT && word < (p->offset + p->size) / 8; word++)
            if (is_address(words[word]))
                bind(made, word, words[word]);
}

static uf_command dispatch_of(uf_arena *arena, const cuda_command *issued, const uint64_t *words)
{
    const cuda_kernel *kernel = issued->kernel;
    bindings made = {0};
    uint32_t push_size = UF_MIN(kernel->size - 8 * kernel->operands, (uint32_t)UF_MAX_PUSH);
    memcpy(made.push, words + kernel->operands, push_size);
    for (uint32_t i = 0; i < kernel->operands; i++)
        bind(&made, UINT32_MAX, words[i]);
    if (kernel->parameters)
        bind_parameters(&made, kernel, words);
    if (made.too_many) {
        rec_note("a kernel has more pointer arguments than a trace can hold");
        return (uf_command){.kind = UF_COMMAND_OTHER};
    }
    return (uf_command){
        .kind = UF_COMMAND_DISPATCH,
        .ranges = uf_arena_copy(arena, made.ranges, made.count * sizeof(uf_range)),
        .range_count = made.count,
        .pipeline = kernel->pipeline,
        .groups = {issued->grid[0], issued->grid[1], issued->grid[2]},
        .push = uf_arena_copy(arena, made.push, push_size),
        .push_size = push_size,
        .addresses = uf_arena_copy(arena, made.addresses, made.address_count * sizeof(uf_address)),
        .address_count = made.address_count,
        .launch = issued->shape};
}

static uf_command transfer_of(uf_arena *arena, uf_command_kind kind, const cuda_transfer *transfer)
{
    bool copy = kind == UF_COMMAND_COPY;
    uf_range *ranges = UF_NEW(arena, uf_range, 2);
    if (copy)
        ranges[0] = cuda_locate(transfer->source, transfer->size);
    ranges[copy] = cuda_locate(transfer->target, transfer->size);
    return (uf_command){.kind = kind,
                        .ranges = ranges,
                        .range_count = 1 + copy,
                        .fill = copy ? 0 : (uint8_t)transfer->source * 0x01010101U};
}

static uf_command *resolve(void *context, uf_arena *arena)
{
    const cuda_list *list = context;
    uf_command *commands = UF_NEW(arena, uf_command, list->count);
    const uint64_t *words = list->words;
    for (size_t i = 0; i < list->count; i++) {
        const cuda_command *issued = (const cuda_command *)words;
        if (issued->kind == UF_COMMAND_DISPATCH)
            commands[i] = dispatch_of(arena, issued, words + HEAD_WORDS);
        else if (issued->kind == UF_COMMAND_OTHER)
            commands[i].kind = UF_COMMAND_OTHER;
        else
            commands[i] = transfer_of(arena, issued->kind, (const void *)(words + HEAD_WORDS));
        words += words_of(issued);
    }
    return commands;
}

void cuda_list_submit(uf_event *event, const cuda_list *list)
{
    uint64_t version = cuda_memory_version();
    rec_submit(event, &(rec_commands){.hash = uf_hash_more(list->hash, &version, sizeof version),
                                      .count = list->count,
                                      .list = resolve,
                                      .context = (void *)list,
                                      .copies_pageable = true});
}
