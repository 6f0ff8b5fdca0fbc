// Turns the launches of a backend whose kernels take pointers into kernel calls. A pointer into
// scratch does not tell how far it reaches, but such a backend finishes each node before it starts
// the next: what comes between two launches that write tensors prepares the second,
// unless it is known to finish the first.
#include "core/attribution/calls.h"

#include "core/backends/profile.h"
#include "core/base/containers.h"

typedef struct launch {
    const uf_kernel *kernel;
    int32_t command;
    uf_argument *arguments;
    int32_t argument_count;
    bool reads_scratch, uses_scratch, reads_tensor, writes_tensor;
} launch;

static launch read_launch(uf_arena *arena, const uf_catalog *catalog, const uf_step *step,
                          const uf_kernel *kernel, int32_t command)
{
    uf_command_accesses accesses;
    uf_accesses_of(catalog, &step->commands[command], kernel, &accesses);
    launch l = {kernel, command, .arguments = UF_NEW(arena, uf_argument, accesses.count)};
    for (const uf_command_access *a = accesses.slots; a < accesses.slots + accesses.count; a++) {
        l.uses_scratch |= a->scratch;
        *(a->scratch ? &l.reads_scratch : &l.reads_tensor) |= a->reads;
        l.writes_tensor |= a->writes && !a->scratch;
        if (!a->scratch && (a->reads || a->writes))
            l.arguments[l.argument_count++] =
                (uf_argument){a->range, a->reads, a->writes, .extent_known = a->extent_known};
    }
    return l;
}

static bool is_helper(const uf_kernel *kernel)
{
    return kernel->known && !kernel->op_count;
}

static bool only_moves(const uf_kernel *kernel)
{
    return is_helper(kernel) || kernel->ops[0] == UF_OP_GET_ROWS || kernel->ops[0] == UF_OP_CPY;
}

// A helper that converts a source may put the result in spare room after the node's own.
static bool writes_result(const launch *l, const launch *before)
{
    if (before && before->kernel->lists_operands && l->kernel->pipeline->uses_addresses)
        return before->writes_tensor;
    return l->writes_tensor && !l->kernel->lists_operands &&
           (!is_helper(l->kernel) || !l->reads_tensor);
}

static uf_argument *argument_at(uf_argument *arguments, int32_t count, uf_range range, bool write)
{
    for (uf_argument *a = arguments; a < arguments + count; a++)
        if (a->range.buffer == range.buffer && a->range.offset == range.offset &&
            (write ? a->writes : a->reads))
            return a;
    return NULL;
}

static bool finishes(const launch *l, const uf_kernel_call *call)
{
    // A batched product without a list of its own can only repeat the last.
    return (l->kernel->adds_remainder && call->kernel->leaves_remainder) ||
           (l->kernel == call->kernel && l->kernel->pipeline->uses_addresses);
}

// Adds what `helper` was given to the call. True if the call reads what it wrote outside scratch.
static bool inherit(uf_kernel_call *call, uf_argument *arguments, const launch *helper)
{
    bool feeds = false;
    for (int32_t i = 0; i < helper->argument_count; i++) {
        uf_argument given = helper->arguments[i];
        uf_argument *same = argument_at(arguments, call->argument_count, given.range, false);
        given.optional = true;
        if (given.writes && !helper->kernel->lists_operands) {
            feeds |= same != NULL;
            if (same)
                same->optional = true;
        } else if (call->argument_count < UF_MAX_ARGUMENTS && !(same && same->optional)) {
            arguments[call->argument_count++] = given;
        }
    }
    return feeds;
}

// `first` becomes the first launch that belongs to the call, which `last` ends.
static uf_kernel_call make_call(uf_arena *arena, const launch **first, const launch *last)
{
    uf_argument arguments[UF_MAX_ARGUMENTS];
    uf_kernel_call call = {.command = last->command,
                           .named_by = last->command,
                           .kernel = last->kernel,
                           .argument_count = last->argument_count,
                           .alignment = 1,
                           .fed_by = UF_NO_CALL,
                           .uses_scratch = last->uses_scratch};
    for (int32_t i = 0; i < last->argument_count; i++)
        arguments[i] = last->arguments[i];
    bool fed = last->uses_scratch;
    for (const launch *l = *first; l < last; l++) {
        fed |= inherit(&call, arguments, l);
        if (only_moves(last->kernel) && last->reads_scratch && !last->reads_tensor &&
            !only_moves(l->kernel)) {
            call.kernel = l->kernel;
            call.named_by = l->command;
        }
    }
    if (!fed) {
        call.argument_count = last->argument_count;
        *first = last;
    }
    call.arguments =
        uf_arena_copy(arena, arguments, (size_t)call.argument_count * sizeof *arguments);
    return call;
}

uf_kernel_calls uf_gather_launches(uf_arena *arena, const uf_catalog *catalog, const uf_step *step,
                                   const uf_kernel *const *kernels, const int32_t *commands,
                                   int32_t count)
{
    uf_kernel_calls result = {UF_NEW(arena, uf_kernel_call, count), 0,
                              UF_NEW(arena, int32_t, step->command_count)};
    for (int32_t i = 0; i < step->command_count; i++)
        result.call_of[i] = UF_NO_CALL;
    struct {
        uint64_t key;
        int32_t value;
    } *latest = NULL;
    hmdefault(latest, UF_NO_CALL);
    launch *end = UF_NEW(arena, launch, count);
    const launch *first = end;
    for (int32_t i = 0; i < count; i++) {
        if (!kernels[commands[i]])
            continue;
        const launch *l = end;
        *end++ = read_launch(arena, catalog, step, kernels[commands[i]], commands[i]);
        if (l == first && result.count && finishes(l, &result.calls[result.count - 1])) {
            result.call_of[first++->command] = result.count - 1;
            continue;
        }
        if (!writes_result(l, l > first ? l - 1 : NULL))
            continue;
        uf_kernel_call call = make_call(arena, &first, l);
        uint64_t hash = uf_hash_dispatch(&step->commands[l->command]);
        call.duplicate = hmget(latest, hash);
        // The parts of one node may repeat with other contents in scratch.
        if (call.kernel->in_parts && l->uses_scratch && call.duplicate != result.count - 1)
            call.duplicate = UF_NO_CALL;
        hmput(latest, hash, result.count);
        for (; first <= l; first++)
            result.call_of[first->command] = result.count;
        result.calls[result.count++] = call;
    }
    hmfree(latest);
    return result;
}
