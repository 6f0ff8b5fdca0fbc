#version 450
#extension GL_GOOGLE_include_directive : require
// The gated delta rule. Each head has a matrix M of SIZE by SIZE; for each token, row j does
//     M[j] *= exp(g),  M[j] += beta * (v[j] - M[j] . k) * k,  result[j] = M[j] . q / sqrt(SIZE)
// The matrices after the last tokens go to `saved`: the tail of the result, or a cache.
// PER_CHANNEL gives each column its own g. WITH_SIGMOID applies that function to beta.
#include "common.glsl"
#include "lanes.glsl"
#include "maths.glsl"

layout(push_constant) uniform Push {
    COMMON_PUSH;
    uvec4 ne; // SIZE, heads, tokens, sequences
    // Rows are contiguous, so the first stride of q and k is free to hold their number of heads.
    uvec4 q_nb, k_nb, v_nb;
    uvec2 sharing; // how many sequences use one of q, and one of k
    uint state_stride;
    uint snapshots, newest, older; // where the last state goes, and the step to the one before
} p;

SOURCE(0, q)
SOURCE(1, k)
SOURCE(2, v)
SOURCE(3, g)
SOURCE(4, beta)
SOURCE(5, state)
RESULT(6, result)
RESULT(7, saved)

void main()
{
    uint row = thread_index() / LANES;
    if (thread_index() >= p.count)
        return;
    uvec4 place = coordinates(row, uvec4(p.ne.xy, 1, p.ne.w));
    uint from = state_start() + place.w * p.state_stride + (place.y * SIZE + place.x) * SIZE * 4;

    float m[PER_LANE], key[PER_LANE];
    EACH_VALUE(e, i)
        m[e] = state_load(from + i * 4);

    for (; place.z < p.ne.z; place.z++) {
        uint queries = q_at(uvec4(0, place.y % p.q_nb.x, place.z, place.w / p.sharing.x), p.q_nb);
        uint keys = k_at(uvec4(0, place.y % p.k_nb.x, place.z, place.w / p.sharing.y), p.k_nb);
        uint head = (place.w * p.ne.z + place.z) * p.ne.y + place.y;
        float rate = beta_load(beta_start() + head * 4);
        if (HAS(WITH_SIGMOID))
            rate = sigmoid(rate);

        float gate = HAS(PER_CHANNEL) ? 0 : exp(g_load(g_start() + head * 4)), recalled = 0;
        EACH_VALUE(e, i) {
            m[e] *= HAS(PER_CHANNEL) ? exp(g_load(g_start() + (head * SIZE + i) * 4)) : gate;
            key[e] = k_load(keys + i * 4);
            recalled += m[e] * key[e];
        }
        float delta = rate * (v_load(v_at(place, p.v_nb)) - row_sum(recalled)), answer = 0;
        EACH_VALUE(e, i) {
            m[e] += delta * key[e];
            answer += m[e] * q_load(queries + i * 4);
        }
        answer = row_sum(answer) * inversesqrt(float(SIZE));
        if (THREAD % LANES == 0)
            result_store(result_start() + (head * SIZE + place.x) * 4, answer);

        uint age = p.ne.z - 1 - place.z;
        if (age < p.snapshots) {
            uint to = saved_start() + p.newest + age * p.older + row * SIZE * 4;
            EACH_VALUE(e, i)
                saved_store(to + i * 4, m[e]);
        }
    }
}
