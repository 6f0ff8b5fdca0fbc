#include "replay/protocol/protocol.h"

#include "core/base/containers.h"

#include <inttypes.h>
#include <string.h>

typedef struct parcel {
    uf_job job;
    uf_replay_options options;
} parcel;

typedef enum field_kind { TEXT, FLAG, NUMBER, LIST, NODES, ENGINE } field_kind;

#define FIELD(kind, member)                                                                        \
    {                                                                                              \
#member, kind, offsetof(parcel, member)                                                    \
    }

// What the worker needs; the rest of a job concerns only its parent.
static const struct {
    const char *name;
    field_kind kind;
    size_t offset;
} fields[] = {
    FIELD(TEXT, job.task),
    FIELD(TEXT, job.trace),
    FIELD(ENGINE, job.engine),
    FIELD(FLAG, job.unfused),
    FIELD(TEXT, job.folder),
    FIELD(TEXT, job.companion),
    FIELD(TEXT, options.ggml),
    FIELD(TEXT, options.backend),
    FIELD(TEXT, options.device),
    FIELD(TEXT, options.model),
    FIELD(FLAG, options.graphs.limited),
    FIELD(NUMBER, options.graphs.first),
    FIELD(NUMBER, options.graphs.last),
    FIELD(LIST, options.no_fuse),
    FIELD(LIST, options.kernels),
    FIELD(TEXT, options.variant),
    FIELD(NODES, options.unfused_nodes),
    FIELD(FLAG, options.reschedule),
    FIELD(FLAG, options.no_validation),
    FIELD(FLAG, options.verbose),
};

char *uf_job_arguments_path(uf_arena *arena, const uf_job *job)
{
    return uf_arena_printf(arena, "%s/arguments.json", job->folder);
}

void uf_job_to_words(uf_arena *arena, const uf_job *job, const char ***words)
{
    const parcel p = {*job, *job->options};
    for (size_t i = 0; i < UF_COUNT(fields); i++) {
        const char *name = fields[i].name;
        const void *field = (const char *)&p + fields[i].offset;
        switch (fields[i].kind) {
        case TEXT:
            if (*(const char *const *)field)
                arrput(*words, uf_arena_printf(arena, "%s=%s", name, *(const char *const *)field));
            break;
        case FLAG:
            if (*(const bool *)field)
                arrput(*words, uf_arena_printf(arena, "%s=1", name));
            break;
        case NUMBER:
            arrput(*words, uf_arena_printf(arena, "%s=%" PRIu64, name, *(const uint64_t *)field));
            break;
        case LIST:
            for (const char *const *item = *(const char *const *const *)field; item && *item;
                 item++)
                arrput(*words, uf_arena_printf(arena, "%s=%s", name, *item));
            break;
        case ENGINE:
            arrput(*words,
                   uf_arena_printf(arena, "%s=%d", name, (int)*(const uf_engine_id *)field));
            break;
        case NODES:
            for (uint32_t n = 0; n < p.options.unfused_node_count; n++)
                arrput(*words, uf_arena_printf(arena, "%s=%d", name, p.options.unfused_nodes[n]));
            break;
        }
    }
}

static const char *value_for(const char *word, const char *name)
{
    size_t length = strlen(name);
    return strncmp(word, name, length) == 0 && word[length] == '=' ? word + length + 1 : NULL;
}

bool uf_job_from_words(uf_arena *arena, char **words, uf_job *job, uf_error *error)
{
    size_t word_count = 0;
    while (words[word_count])
        word_count++;
    parcel *p = UF_NEW(arena, parcel, 1);
    for (size_t i = 0; i < UF_COUNT(fields); i++) {
        const char **values = UF_NEW(arena, const char *, word_count + 1);
        size_t count = 0;
        for (size_t w = 0; w < word_count; w++)
            if ((values[count] = value_for(words[w], fields[i].name)))
                count++;
        if (count == 0)
            continue;
        void *field = (char *)p + fields[i].offset;
        switch (fields[i].kind) {
        case TEXT:
            *(const char **)field = values[0];
            break;
        case FLAG:
            *(bool *)field = true;
            break;
        case NUMBER:
            *(uint64_t *)field = strtoull(values[0], NULL, 10);
            break;
        case LIST:
            *(const char *const **)field = values;
            break;
        case ENGINE:
            *(uf_engine_id *)field = (uf_engine_id)strtol(values[0], NULL, 10);
            break;
        case NODES: {
            int32_t *nodes = UF_NEW(arena, int32_t, count);
            for (size_t n = 0; n < count; n++)
                nodes[n] = (int32_t)strtol(values[n], NULL, 10);
            p->options.unfused_nodes = nodes;
            p->options.unfused_node_count = (uint32_t)count;
            break;
        }
        }
    }
    *job = p->job;
    job->options = &p->options;
    return (job->task && job->trace && job->folder) ||
           uf_fail(error, UF_BAD_INPUT, "this program is started by unfuse, not by hand");
}
