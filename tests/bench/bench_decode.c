// bench_decode TRACE GGML: the time of a trace's graphs on the builtin engine against a ggml build,
// from the start of each split on the GPU until the host sees its end. The engines take turns graph
// by graph. Exits with 1 if builtin's median is more than twice ggml's.
#include "core/base/containers.h"
#include "core/os/system.h"
#include "replay/engines/common/player.h"
#include "tests/support/median.h"

#include <stdio.h>

typedef struct side {
    const char *label;
    uf_engine_id id;
    bool unfused;
    bool replans; // as ggml does for every graph
    uf_trace *trace;
    uf_report notes;
    uf_engine *engine;
    uf_player *player;
    double *seconds; // per graph
} side;

static bool time_split(void *context, const uf_slice *slice, uf_error *error)
{
    side *s = context;
    uf_graph unhashed = *slice->graph;
    uf_slice own = *slice;
    unhashed.hash = 0;
    own.graph = s->replans ? &unhashed : slice->graph;
    if (!s->engine->calls->wait(s->engine, error))
        return false;
    double start = uf_now();
    bool ok = uf_engine_run(s->engine, &own, error);
    if (!uf_find_backend(uf_trace_catalog(s->trace), slice->backend)->host)
        arrlast(s->seconds) += uf_now() - start;
    return ok;
}

static bool open_side(side *s, const char *trace, const uf_replay_options *options, uf_error *error)
{
    s->trace = uf_trace_open(trace, UF_OPEN_QUICK, error);
    uf_engine_setup setup = {options, s->trace, s->unfused, .report = &s->notes, .repeating = true};
    s->engine = s->trace ? uf_engine_open(s->id, &setup, error) : NULL;
    if (s->engine)
        s->player = uf_player_open(
            &(uf_player_setup){s->engine, s->trace, .hooks = {s, .split = time_split}});
    return s->engine;
}

static bool play(side *sides, size_t count, uf_error *error)
{
    for (uint64_t step = 0; step < uf_trace_catalog(sides->trace)->step_count; step++)
        for (side *s = sides; s < sides + count; s++) {
            arrput(s->seconds, 0);
            if (!uf_player_step(s->player, step, error))
                return false;
        }
    return true;
}

int main(int argc, char **argv)
{
    // ggml comes first: it may need a newer C++ runtime than the one that a driver would load.
    static side sides[] = {
        {"ggml", UF_ENGINE_GGML, .unfused = false},
        {"builtin", UF_ENGINE_BUILTIN, .unfused = false},
        {"builtin, unfused", UF_ENGINE_BUILTIN, .unfused = true},
        {"builtin, planned anew", UF_ENGINE_BUILTIN, .replans = true},
    };
    if (argc != 3) {
        fputs("usage: bench_decode TRACE GGML\n", stderr);
        return UF_BAD_INPUT;
    }
    uf_replay_options options = {.ggml = argv[2]};
    uf_error error = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < UF_COUNT(sides); i++)
        ok = open_side(&sides[i], argv[1], &options, &error);
    if (!ok || !play(sides, UF_COUNT(sides), &error) || !sides->seconds) {
        fprintf(stderr, "bench_decode: %s\n", ok && !error.status ? "no graph" : error.message);
        return UF_CANNOT_RUN;
    }
    double medians[UF_COUNT(sides)];
    printf("%s, median of %zu graphs\n", sides[1].engine->device, arrlenu(sides->seconds));
    for (size_t i = 0; i < UF_COUNT(sides); i++) {
        medians[i] = median(sides[i].seconds, arrlenu(sides[i].seconds));
        printf("%-22s %8.3f ms %6.2fx\n", sides[i].label, medians[i] * 1e3,
               medians[i] / medians[0]);
        uf_player_close(sides[i].player);
        sides[i].engine->calls->close(sides[i].engine);
    }
    return medians[1] > 2 * medians[0];
}
