// One function per struct both writes and reads it, so the two cannot disagree. Values keep their
// form in memory, since unfuse and its worker come from one build, and paths need not be UTF-8.
#include "replay/protocol/encoding.h"

#include "core/base/containers.h"
#include "core/os/file.h"

#include <string.h>

typedef struct codec {
    bool reading, damaged;
    uf_arena *arena;
    char *bytes;      // writing: an stb_ds array; reading: the next one
    size_t remaining; // reading
} codec;

static void code_bytes(codec *c, void *value, size_t size)
{
    if (!c->reading) {
        memcpy(arraddnptr(c->bytes, size), value, size);
    } else if (size > c->remaining) {
        c->damaged = true;
    } else {
        memcpy(value, c->bytes, size);
        c->bytes += size;
        c->remaining -= size;
    }
}

// For a value without pointers.
#define CODE(c, value) code_bytes(c, &(value), sizeof(value))

// Codes the length of an array, and allocates the array when reading. Returns its elements.
static void *code_array(codec *c, void *pointer, size_t *count, size_t size)
{
    void *items;
    CODE(c, *count);
    if (c->reading) {
        c->damaged |= *count > c->remaining;
        *count = c->damaged ? 0 : *count;
        // One more, all zeros, ends a string or a list.
        items = *count ? uf_arena_alloc(c->arena, *count + 1, size) : NULL;
        memcpy(pointer, &items, sizeof items);
    }
    memcpy(&items, pointer, sizeof items);
    return items;
}

#define CODE_ARRAY(c, items, count) code_array(c, (void *)&(items), &(count), sizeof *(items))

// An array of values without pointers.
static void code_values(codec *c, void *pointer, size_t *count, size_t size)
{
    void *items = code_array(c, pointer, count, size);
    if (*count)
        code_bytes(c, items, *count * size);
}

#define CODE_VALUES(c, items, count) code_values(c, (void *)&(items), &(count), sizeof *(items))

static void code_text(codec *c, const char **text)
{
    size_t size = *text ? strlen(*text) + 1 : 0;
    CODE_VALUES(c, *text, size);
}

static void code_list(codec *c, const char *const **list)
{
    size_t count = 0;
    while (*list && (*list)[count])
        count++;
    const char **items = CODE_ARRAY(c, *list, count);
    for (size_t i = 0; i < count; i++)
        code_text(c, &items[i]);
}

// The options that are missing here concern only the parent.
static void code_options(codec *c, uf_replay_options *options)
{
    size_t unfused_nodes = options->unfused_node_count;
    code_text(c, &options->ggml);
    code_text(c, &options->backend);
    code_text(c, &options->device);
    code_text(c, &options->model);
    CODE(c, options->random_weights);
    CODE(c, options->graphs);
    code_list(c, &options->no_fuse);
    code_list(c, &options->kernels);
    code_text(c, &options->variant);
    CODE(c, options->unfused_node_count);
    CODE_VALUES(c, options->unfused_nodes, unfused_nodes);
    CODE(c, options->reschedule);
    CODE(c, options->planned_nodes);
    CODE(c, options->no_validation);
    CODE(c, options->verbose);
}

static void code_setup(codec *c, uf_job *job)
{
    size_t one = 1;
    CODE(c, job->kind);
    code_text(c, &job->trace);
    CODE(c, job->engine);
    CODE(c, job->unfused);
    uf_replay_options *options = CODE_ARRAY(c, job->options, one);
    if (options)
        code_options(c, options);
    c->damaged |= !options || !job->trace || job->kind >= UF_JOB_KINDS;
}

static void code_fetch(codec *c, uf_fetch_arguments *fetch)
{
    CODE(c, fetch->graph);
    uf_wanted_value *values = CODE_ARRAY(c, fetch->values, fetch->value_count);
    for (size_t i = 0; i < fetch->value_count; i++) {
        CODE(c, values[i].range);
        CODE(c, values[i].time);
        code_text(c, &values[i].path);
    }
}

static void code_time(codec *c, uf_time_arguments *time)
{
    CODE_VALUES(c, time->graphs, time->graph_count);
    uf_job *sides = CODE_ARRAY(c, time->sides, time->side_count);
    for (size_t i = 0; i < time->side_count; i++)
        code_setup(c, &sides[i]);
}

static void code_show(codec *c, uf_show_arguments *show)
{
    CODE(c, show->graph);
    CODE(c, show->tensor);
    CODE(c, show->node);
    CODE(c, show->together);
    CODE(c, show->end);
    code_text(c, &show->path);
    CODE(c, show->decode);
}

static void code_diff(codec *c, uf_diff_arguments *diff)
{
    code_text(c, &diff->outputs);
    CODE_VALUES(c, diff->graphs, diff->graph_count);
    code_text(c, &diff->commands[0]);
    code_text(c, &diff->commands[1]);
    code_text(c, &diff->values);
    CODE(c, diff->compare);
}

static void code_job(codec *c, void *value)
{
    uf_job *job = value;
    code_setup(c, job);
    switch (job->kind) {
    case UF_JOB_WHOLE:
        code_text(c, &job->whole.sketches);
        CODE(c, job->whole.skip_repeats);
        break;
    case UF_JOB_COMPARE:
        code_text(c, &job->compare.commands);
        CODE_VALUES(c, job->compare.graphs, job->compare.graph_count);
        CODE(c, job->compare.is_share);
        break;
    case UF_JOB_FETCH:
        code_fetch(c, &job->fetch);
        break;
    case UF_JOB_TIME:
        code_time(c, &job->time);
        break;
    case UF_JOB_SHOW:
        code_show(c, &job->show);
        break;
    case UF_JOB_DIFF:
        code_diff(c, &job->diff);
        break;
    case UF_JOB_PROBE:
        CODE(c, job->probe.graph);
        CODE(c, job->probe.first);
        CODE(c, job->probe.end);
        CODE(c, job->probe.mode);
        code_text(c, &job->probe.commands);
        break;
    case UF_JOB_SCAN:
        CODE(c, job->scan);
        break;
    case UF_JOB_CHECK:
    case UF_JOB_KINDS:
        break;
    }
}

static void code_side_times(codec *c, uf_side_times *side)
{
    CODE(c, side->engine);
    code_text(c, &side->device);
    uf_dispatch_times *dispatches = CODE_ARRAY(c, side->dispatches, side->dispatch_count);
    for (size_t i = 0; i < side->dispatch_count; i++) {
        CODE(c, dispatches[i].graph);
        code_text(c, &dispatches[i].kernel);
        CODE(c, dispatches[i].first);
        CODE(c, dispatches[i].count);
        CODE(c, dispatches[i].seconds);
    }
}

static void code_result(codec *c, void *value)
{
    uf_job_result *result = value;
    code_text(c, &result->whole.device);
    code_text(c, &result->whole.version);
    CODE(c, result->whole.reproduced);
    CODE(c, result->whole.differs_at);
    CODE(c, result->whole.spoiled);
    CODE(c, result->scan);

    CODE(c, result->compare.graphs);
    CODE(c, result->compare.groups);
    CODE(c, result->compare.inconclusive);
    CODE(c, result->compare.spoiled);
    CODE(c, result->compare.hidden);
    CODE_VALUES(c, result->compare.node_errors, result->compare.node_error_count);

    CODE_VALUES(c, result->diff.nodes, result->diff.node_count);

    uf_side_times *sides = CODE_ARRAY(c, result->time.sides, result->time.side_count);
    for (size_t i = 0; i < result->time.side_count; i++)
        code_side_times(c, &sides[i]);
}

typedef void coder(codec *c, void *value);

static bool write_with(coder *code, const void *value, const char *folder, const char *name,
                       uf_error *error)
{
    uf_arena arena = {0};
    codec c = {0};
    code(&c, (void *)value);
    bool ok = uf_write_file(uf_arena_printf(&arena, "%s/%s", folder, name), c.bytes,
                            arrlenu(c.bytes), error);
    arrfree(c.bytes);
    uf_arena_free(&arena);
    return ok;
}

// `value` must be all zeros.
static bool read_with(uf_arena *arena, coder *code, void *value, const char *folder,
                      const char *name, uf_error *error)
{
    const char *path = uf_arena_printf(arena, "%s/%s", folder, name);
    codec c = {.reading = true, .arena = arena};
    c.bytes = uf_read_file(arena, path, &c.remaining, error);
    if (!c.bytes)
        return false;
    code(&c, value);
    return (!c.damaged && !c.remaining) ||
           uf_fail(error, UF_CANNOT_RUN,
                   "cannot decode %s; are unfuse and unfuse-worker from different builds?", path);
}

bool uf_job_write(const char *folder, const uf_job *job, uf_error *error)
{
    return write_with(code_job, job, folder, "job", error);
}

bool uf_job_read(uf_arena *arena, const char *folder, uf_job *job, uf_error *error)
{
    memset(job, 0, sizeof *job);
    return read_with(arena, code_job, job, folder, "job", error);
}

bool uf_result_write(const char *folder, const uf_job_result *result, uf_error *error)
{
    return write_with(code_result, result, folder, "result", error);
}

bool uf_result_read(uf_arena *arena, const char *folder, uf_job_result *result, uf_error *error)
{
    *result = (uf_job_result){0};
    return read_with(arena, code_result, result, folder, "result", error);
}
