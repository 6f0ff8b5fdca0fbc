// Follows values through scratch. A kernel may read there what its own group prepared, what the
// group before handed on, or a conversion of one of its sources that an earlier group left.
#include "core/base/hash.h"
#include "core/memory/builder.h"

// Two conversions, the product, and one back; and for a batch, the list of its operands.
enum { MOST_WHOLE_LAUNCHES = 5 };

typedef struct slot {
    uint64_t key;
    int32_t value; // the touch that wrote it last, or UF_NO_INDEX if that is still to come
} slot;

static uint64_t slot_key(const uf_touch *touch)
{
    return uf_hash_more(touch->span.buffer, &touch->span.offset, sizeof touch->span.offset);
}

// Whether the action has the bytes of `read` as a source, unchanged since they were read.
static bool has_source(uf_builder *b, const uf_action *action, const uf_access *read)
{
    b->budget -= action->access_count;
    for (int32_t i = action->first_access; i < action->first_access + action->access_count; i++) {
        const uf_access *source = &b->accesses[i];
        if (!source->write && source->value == read->value && b->changed_by[i] < read->action &&
            uf_footprint_equal(&read->bytes, &source->bytes))
            return true;
    }
    return false;
}

// Whether the command that made touch `writer` read sources of the action, and nothing else.
static bool is_conversion_for(uf_builder *b, int32_t writer, const uf_action *action)
{
    bool converts = false;
    for (int32_t t = writer - 1; t >= 0 && b->touches[t].command == b->touches[writer].command;
         t--) {
        if (b->touches[t].scratch || b->touches[t].write)
            continue;
        if (!has_source(b, action, &b->accesses[b->touches[t].access]))
            return false;
        converts = true;
    }
    return converts;
}

// Whether the action's kernels point at the start of each block that they take from a pool.
static bool takes_whole_blocks(const uf_builder *b, const uf_action *action)
{
    const uf_group *group = &b->attribution->groups[action->group];
    for (int32_t k = 0; k < group->command_count; k++) {
        const uf_kernel *kernel = b->memory->kernels[group->commands[k]];
        bool in_slices = group->command_count > MOST_WHOLE_LAUNCHES && kernel && kernel->in_parts;
        if (kernel &&
            (!kernel->profile->pointer_arguments || !kernel->known || kernel->updates || in_slices))
            return false;
    }
    return true;
}

static bool may_keep_conversions(const uf_builder *b, const uf_touch *read)
{
    const char *since = b->memory->kernels[read->command]->profile->may_keep_scratch_since;
    return !since || uf_is_ggml_since(&b->catalog->build, since);
}

static bool is_valid_read(uf_builder *b, const uf_touch *read, const slot *found)
{
    const uf_action *action = &b->actions[read->action];
    int32_t writer = found ? found->value : UF_NO_INDEX;
    if (writer != UF_NO_INDEX) {
        int32_t group = b->actions[b->touches[writer].action].group;
        return group == action->group ||
               (group + 1 == action->group && b->attribution->groups[group].feeds_next) ||
               (may_keep_conversions(b, read) && is_conversion_for(b, writer, action));
    }
    bool lacks_source = false;
    for (int32_t i = 0; i < action->access_count; i++)
        lacks_source |= b->accesses[action->first_access + i].unbound;
    // Scratch that no kernel of the graph writes may hold a table from an earlier time.
    return !found && !lacks_source && !takes_whole_blocks(b, action);
}

void uf_follow_scratch(uf_builder *b)
{
    // An unexplained command may have written any scratch, and one that was cut off still could.
    if (b->attribution->unattributed || !b->step->finished)
        return;
    slot *slots = NULL;
    int32_t *filler = uf_no_index_array(b, (int32_t)arrlen(b->actions)); // the buffer last filled
    for (int32_t t = 0; t < arrlen(b->touches); t++)
        if (b->touches[t].scratch && b->touches[t].write) {
            uint64_t key = slot_key(&b->touches[t]);
            hmput(slots, key, UF_NO_INDEX);
        }
    for (int32_t t = 0; t < arrlen(b->touches) && b->budget >= 0; t++) {
        const uf_touch *touch = &b->touches[t];
        if (!touch->scratch)
            continue;
        uint64_t key = slot_key(touch);
        if (touch->write) {
            hmput(slots, key, t);
            filler[touch->action] = (int32_t)touch->span.buffer;
            continue;
        }
        const slot *found = hmgetp_null(slots, key);
        // A batched product gets its two lists of operands in one block.
        bool own_part = touch->span.offset &&
                        filler[touch->action] == (int32_t)touch->span.buffer &&
                        (b->memory->kernels[touch->command]->pipeline->uses_addresses ||
                         !takes_whole_blocks(b, &b->actions[touch->action]));
        if (!own_part && !is_valid_read(b, touch, found))
            uf_add_hazard(b, (uf_hazard){UF_HAZARD_SCRATCH, found ? found->value : UF_NO_INDEX, t,
                                         .bytes = {touch->span.size, .span = touch->span}});
    }
    hmfree(slots);
}
