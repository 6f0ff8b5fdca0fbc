// Prints the submissions, waits and commands of a CUDA trace, a line of JSON each, with the fields
// that `unfuse dump` leaves out.
#include "core/trace/reader.h"

#include <jansson.h>
#include <string.h>

static json_t *numbers(const uint32_t values[3])
{
    return json_pack("[iii]", (int)values[0], (int)values[1], (int)values[2]);
}

static json_t *command_json(const uf_catalog *catalog, const uf_command *command)
{
    const uf_pipeline *pipeline = uf_find_pipeline(catalog, command->pipeline);
    json_t *ranges = json_array(), *words = json_array(), *kinds = json_array();
    for (const uf_range *r = command->ranges; r < command->ranges + command->range_count; r++)
        json_array_append_new(
            ranges, json_pack("[iII]", (int)r->buffer, (json_int_t)r->offset, (json_int_t)r->size));
    for (json_int_t word, at = 0; at + 8 <= command->push_size; at += 8)
        json_array_append_new(words,
                              json_integer(*(json_int_t *)memcpy(&word, command->push + at, 8)));
    for (uint32_t i = 0; pipeline && i < pipeline->parameter_count; i++)
        json_array_append_new(kinds, json_integer(pipeline->parameters[i].kind));
    return json_pack("{si ss ss si so so so si si so so}", "kind", (int)command->kind, "name",
                     pipeline ? pipeline->name : "", "entry", pipeline ? pipeline->entry : "",
                     "writable", pipeline ? (int)pipeline->writable : 0, "parameters", kinds,
                     "grid", numbers(command->groups), "block", numbers(command->launch.block),
                     "shared", (int)command->launch.shared_bytes, "flags",
                     (int)command->launch.flags, "ranges", ranges, "words", words);
}

static void print(const uf_catalog *catalog, const uf_step *step, const uf_event *event)
{
    json_t *after = json_array(), *commands = json_array();
    for (const uf_submit_id *id = event->after; id < event->after + event->after_count; id++)
        json_array_append_new(after, json_pack("[iI]", (int)id->queue, (json_int_t)id->serial));
    for (int32_t i = 0; event->kind == UF_EVENT_SUBMIT && i < event->count; i++)
        json_array_append_new(commands, command_json(catalog, &step->commands[event->first + i]));
    json_t *line = json_pack("{sI sb s[iI] so so}", "graph", (json_int_t)step->number, "wait",
                             event->kind == UF_EVENT_WAIT, "id", (int)event->queue,
                             (json_int_t)event->serial, "after", after, "commands", commands);
    json_dumpf(line, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(line);
}

int main(int argc, char **argv)
{
    uf_error error = {.message = "usage: launches TRACE"};
    uf_trace *trace = argc == 2 ? uf_trace_open(argv[1], UF_OPEN_VERIFY, &error) : NULL;
    uf_step step = {0};
    bool ok = trace != NULL;
    for (uint64_t i = 0; ok && i < uf_trace_catalog(trace)->step_count; i++) {
        ok = uf_trace_step(trace, i, &step, &error);
        for (const uf_event *e = step.events; ok && e < step.events + step.event_count; e++)
            if (e->kind == UF_EVENT_SUBMIT || e->kind == UF_EVENT_WAIT)
                print(uf_trace_catalog(trace), &step, e);
    }
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    uf_step_free(&step);
    uf_trace_close(trace);
    return !ok;
}
