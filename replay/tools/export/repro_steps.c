// What a reproducer does with its tensors, and the bytes that it puts in them.
#include "core/attribution/attribution.h"
#include "core/base/containers.h"
#include "core/os/system.h"
#include "core/random/recipe.h"
#include "core/trace/bytes.h"
#include "replay/tools/export/c_text.h"
#include "replay/tools/export/repro.h"

#include <inttypes.h>
#include <string.h>

// Shorter runs of zeros are not worth a statement of their own.
enum { LONG_ZEROS = 256 };

// Whether an action is a write that is made while the graphs run. The scheduler runs them in one
// call.
static bool is_late_write(const uf_repro *e, size_t index)
{
    return e->program.actions[index].kind == UF_ACTION_WRITE && index >= e->program.setup_count &&
           !e->scheduled;
}

static void write_action(uf_repro *e, size_t index)
{
    const uf_action *action = &e->program.actions[index];
    bool async = action->event && action->event->async;
    if (action->kind == UF_ACTION_WAIT || (is_late_write(e, index) && async))
        fputs("    wait_for_gpu(in);\n", e->out);
    if (is_late_write(e, index))
        fprintf(e->out, "    write%zu_%s(in);\n", index, e->ids[action->tensor]);
    else if (action->kind == UF_ACTION_READ)
        fprintf(e->out, "    read_result(in, %s);\n", e->ids[action->tensor]);
    else if (action->kind == UF_ACTION_COPY)
        fprintf(e->out, "    copy(in, %s, %s, %s);\n", e->ids[action->other],
                e->ids[action->tensor], async ? "true" : "false");
    else if (action->kind == UF_ACTION_COMPUTE)
        fprintf(e->out, "    compute(in, %s, %s, %s);\n", uf_repro_place(e, action->tensor),
                e->ids[action->tensor], e->ids[action->other]);
}

void uf_repro_write_steps(uf_repro *e)
{
    for (size_t i = 0; i < arrlenu(e->program.actions); i++)
        if (is_late_write(e, i))
            fprintf(e->out, "static void write%zu_%s(struct instance *in);\n\n", i,
                    e->ids[e->program.actions[i].tensor]);
    fputs("static void steps(struct instance *in)\n{\n", e->out);
    for (size_t i = 0; i < arrlenu(e->program.actions); i++)
        write_action(e, i);
    fputs(e->graph->node_count && uf_first_unreached(e->program.steps) ? "}\n\n"
                                                                       : "    (void)in;\n}\n\n",
          e->out);
}

static size_t count_zeros(const uint8_t *bytes, size_t at, size_t size, size_t unit)
{
    size_t end = at;
    while (end < size && bytes[end] == 0)
        end++;
    return end == size ? end - at : (end - at) / unit * unit;
}

// Writes one statement for each stretch between long runs of zeros; random data only up to where
// it repeats.
static void write_data(uf_repro *e, int32_t tensor, const uf_event *write, const uint8_t *bytes)
{
    const uf_type type = e->graph->tensors[tensor].type;
    size_t size = write->range.size, period = uf_random_period(type) * type.size;
    uint64_t base = write->range.offset - e->graph->tensors[tensor].offset;
    if (count_zeros(bytes, 0, size, 1) || count_zeros(bytes, size - 1, size, 1) ||
        uf_find_bytes(bytes, size, (const uint8_t[LONG_ZEROS]){0}, LONG_ZEROS))
        fprintf(e->out, "    fill(in, %s, %" PRIu64 ", %zu, \"\", 1);\n", e->ids[tensor], base,
                size);
    for (size_t at = 0; (at += count_zeros(bytes, at, size, type.size)) < size;) {
        size_t end = at;
        while (end < size &&
               count_zeros(bytes, end, UF_MIN(size, end + LONG_ZEROS), 1) < LONG_ZEROS)
            end = UF_MIN(size, end + type.size);
        end = UF_MAX(end, UF_MIN(size, at + type.size));
        size_t length = end - at;
        bool repeats =
            length > period && memcmp(bytes + at, bytes + at + period, length - period) == 0;
        const char *name = uf_arena_printf(&e->arena, "data%zu", e->arrays++);
        uf_c_array(e->out, name, type.id, bytes + at, repeats ? period : length);
        fprintf(e->out, "    fill(in, %s, %" PRIu64 ", %zu, %s, sizeof %s);\n", e->ids[tensor],
                base + at, length, name, name);
        at = end;
    }
}

static bool write_fills(uf_repro *e, uf_bytes *store, const uf_action *action, uf_error *error)
{
    const uf_event *write = action->event;
    if (write->data.kind == UF_BYTES_FILL) {
        fprintf(e->out, "    fill(in, %s, %" PRIu64 ", %" PRIu64 ", \"\\%03o\", 1);\n",
                e->ids[action->tensor],
                write->range.offset - e->graph->tensors[action->tensor].offset, write->range.size,
                write->data.fill);
        return true;
    }
    const uint8_t *bytes = uf_bytes_get(store, write, error);
    if (bytes)
        write_data(e, action->tensor, write, bytes);
    return bytes != NULL;
}

bool uf_repro_write_data(uf_repro *e, uf_error *error)
{
    const uf_action *actions = e->program.actions;
    uf_bytes *store = uf_bytes_open(e->trace, NULL);
    bool ok = true, any = false;
    fputs("static void set_inputs(struct instance *in)\n{\n", e->out);
    for (size_t i = 0; ok && i < arrlenu(actions); i++)
        if (actions[i].kind == UF_ACTION_WRITE && !is_late_write(e, i))
            ok = any = write_fills(e, store, &actions[i], error);
    fputs(any ? "}\n" : "    (void)in;\n}\n", e->out);
    for (size_t i = 0; ok && i < arrlenu(actions); i++) {
        if (!is_late_write(e, i))
            continue;
        fprintf(e->out, "\nstatic void write%zu_%s(struct instance *in)\n{\n", i,
                e->ids[actions[i].tensor]);
        ok = write_fills(e, store, &actions[i], error);
        fputs("}\n", e->out);
    }
    uf_bytes_close(store);
    return ok;
}
