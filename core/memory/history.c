#include "core/memory/history.h"

#include "core/base/containers.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

typedef struct builder {
    const uf_memory *memory;
    int32_t *stay_of;  // per value: one more than the index of its stay, or 0
    uf_visit **visits; // per stay, an stb_ds array
} builder;

static void add_visit(builder *b, int32_t value, uf_visit visit)
{
    int32_t owner = b->memory->value_of[b->memory->values[value].owner];
    if (owner == UF_NO_VALUE || !b->stay_of[owner])
        return;
    uf_visit **visits = &b->visits[b->stay_of[owner] - 1];
    const uf_visit *last = *visits ? &arrlast(*visits) : NULL;
    if (!last || last->action != visit.action || last->node != visit.node ||
        last->write != visit.write)
        arrput(*visits, visit);
}

static void add_action(builder *b, int32_t index, uf_range byte)
{
    const uf_memory *memory = b->memory;
    const uf_action *action = &memory->actions[index];
    // A store through a pointer is a transfer without accesses.
    if (action->actor == UF_BY_TRANSFER && !action->access_count) {
        const uf_transfer *transfer = &memory->transfers[action->transfer];
        if (transfer->target_value != UF_NO_VALUE && uf_ranges_meet(transfer->target, byte))
            add_visit(b, transfer->target_value,
                      (uf_visit){index, UF_NO_INDEX, UF_NO_TENSOR, .write = true});
    }
    for (int32_t i = 0; i < action->access_count; i++) {
        const uf_access *access = &memory->accesses[action->first_access + i];
        uf_range run;
        if (access->bytes.buffer == byte.buffer &&
            uf_footprint_next(&access->bytes, byte.offset, &run) && run.offset <= byte.offset)
            add_visit(b, access->value,
                      (uf_visit){index, action->first_access + i, access->node, access->write,
                                 access->partial || access->picks});
    }
}

uf_history uf_history_at(uf_arena *arena, const uf_memory *memory, const uf_occupancies *all,
                         uint32_t buffer, uint64_t offset)
{
    const uf_occupancy *occupancy = uf_find_occupancy(all, buffer);
    if (!occupancy)
        return (uf_history){0};
    uf_range byte = {buffer, offset, 1};
    uf_stay *stays = UF_NEW(arena, uf_stay, occupancy->tenant_count);
    builder b = {memory, .stay_of = UF_NEW(arena, int32_t, memory->value_count)};
    int32_t count = 0;
    for (int32_t i = 0; i < occupancy->tenant_count; i++) {
        if (uf_ranges_meet(occupancy->tenants[i].bytes, byte)) {
            stays[count++].tenant = &occupancy->tenants[i];
            b.stay_of[occupancy->tenants[i].value] = count;
        }
    }
    b.visits = UF_NEW(arena, uf_visit *, count);
    for (int32_t i = 0; i < memory->action_count; i++)
        if (memory->actions[i].actor != UF_BY_PROGRAM &&
            memory->actions[i].actor != UF_BY_NO_COMMAND)
            add_action(&b, i, byte);
    for (int32_t i = 0; i < count; i++) {
        stays[i].visit_count = (int32_t)arrlen(b.visits[i]);
        if (b.visits[i])
            stays[i].visits =
                uf_arena_copy(arena, b.visits[i], arrlenu(b.visits[i]) * sizeof(uf_visit));
        arrfree(b.visits[i]);
    }
    return (uf_history){stays, count};
}

const char *uf_describe_unwritten(const uf_memory *memory, const uf_tenant *tenant)
{
    uf_value_state state = memory->values[tenant->value].state;
    return state == UF_VALUE_UNWRITTEN ? "never written: inside a fusion"
           : state == UF_VALUE_MISSING ? "never written: no command did its work"
                                       : "";
}

// Decimal, or hexadecimal after "0x". Leaves `text` after the digits.
static bool take_number(const char **text, uint64_t *value)
{
    char *end;
    bool starts = isdigit((unsigned char)**text);
    errno = 0;
    *value = strtoull(*text, &end, starts && tolower((unsigned char)(*text)[1]) == 'x' ? 16 : 10);
    *text = end;
    return starts && errno == 0;
}

bool uf_parse_address(const uf_catalog *catalog, const char *text, uf_range *address,
                      uf_error *error)
{
    const char *at = text;
    uint64_t id, offset = 0, size;
    bool ok = take_number(&at, &id) && *at++ == ':' && take_number(&at, &offset);
    if (ok && *at == '+') {
        at++;
        ok = take_number(&at, &size);
    }
    if (!ok || *at)
        return uf_fail(error, UF_BAD_INPUT,
                       "--at takes a buffer's number and an offset, such as 3:4096 or 3:0x1000, "
                       "not '%s'",
                       text);
    const uf_buffer *buffer = id <= UINT32_MAX ? uf_find_buffer(catalog, (uint32_t)id) : NULL;
    if (!buffer)
        return uf_fail(
            error, UF_BAD_INPUT,
            "the trace has no buffer %" PRIu64 "; 'unfuse memory' without --at lists them", id);
    if (offset >= buffer->size)
        return uf_fail(error, UF_BAD_INPUT,
                       "offset %" PRIu64 " is outside buffer %" PRIu64 ", which has %" PRIu64
                       " bytes",
                       offset, id, buffer->size);
    *address = (uf_range){buffer->id, offset, 1};
    return true;
}
