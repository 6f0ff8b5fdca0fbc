#version 450
#extension GL_GOOGLE_include_directive : require
// Mamba's selective scan. Each channel of each head has a state of SIZE values; for each token
//     step = softplus(dt),  state = state * exp(step * decay) + b * x * step,  y = state . c
// The result holds every y, then the states after the last tokens, newest first.
// PER_CHANNEL gives each state value its own decay. An index outside `states` starts from zeros.
#include "common.glsl"
#include "lanes.glsl"
#include "maths.glsl"

layout(push_constant) uniform Push {
    COMMON_PUSH;
    uvec4 ne; // channels, heads, tokens, sequences
    uvec4 states_nb, x_nb, dt_nb, b_nb, c_nb;
    uint decay_stride, heads_per_group, state_count, snapshots;
} p;

SOURCE(0, states)
SOURCE(1, x)
SOURCE(2, dt)
SOURCE(3, decay)
SOURCE(4, b)
SOURCE(5, c)
SOURCE(6, ids)
RESULT(7, result)

void main()
{
    uint row = thread_index() / LANES;
    if (thread_index() >= p.count)
        return;
    uvec4 place = coordinates(row, uvec4(p.ne.xy, 1, p.ne.w));
    uint rows = p.ne.x * p.ne.y * p.ne.w;
    uint id = ids_index(ids_start() + place.w * 4);
    uint from = states_at(uvec4(0, place.xy, id), p.states_nb);
    uint decays = decay_start() + place.y * p.decay_stride;

    float state[PER_LANE];
    EACH_VALUE(e, i)
        state[e] = id < p.state_count ? states_load(from + i * p.states_nb.x) : 0;

    for (; place.z < p.ne.z; place.z++) {
        float step = softplus(dt_load(dt_at(uvec4(place.yzw, 0), p.dt_nb)));
        float drive = x_load(x_at(place, p.x_nb)) * step, y = 0;
        uvec4 group = uvec4(0, place.y / p.heads_per_group, place.zw);
        EACH_VALUE(e, i) {
            state[e] = state[e] * exp(step * decay_load(decays + (HAS(PER_CHANNEL) ? i * 4 : 0))) +
                       b_load(b_at(group, p.b_nb) + i * p.b_nb.x) * drive;
            y += state[e] * c_load(c_at(group, p.c_nb) + i * p.c_nb.x);
        }
        y = row_sum(y);
        uint index = ((place.w * p.ne.z + place.z) * p.ne.y + place.y) * p.ne.x + place.x;
        if (THREAD % LANES == 0)
            result_store(result_start() + index * 4, y);

        uint age = p.ne.z - 1 - place.z;
        if (age < p.snapshots) {
            uint to = result_start() + (rows * p.ne.z + (age * rows + row) * SIZE) * 4;
            EACH_VALUE(e, i)
                result_store(to + i * 4, state[e]);
        }
    }
}
