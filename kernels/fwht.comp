#version 450
#extension GL_GOOGLE_include_directive : require
// The orthonormal Hadamard transform of contiguous rows, as butterflies in shared memory. A
// workgroup takes FWHT_ELEMENTS elements: a whole number of rows. WITH_FACTOR first multiplies by
// `signs`, which repeats.
#include "common.glsl"

layout(push_constant) uniform Push {
    COMMON_PUSH;
    uint elements, width, sign_count;
    float scale;
} p;

SOURCE(0, a)
RESULT(1, result)
SOURCE(2, signs)

shared float values[FWHT_ELEMENTS];

void main()
{
    if (group_index() >= p.count)
        return;
    uint first = group_index() * FWHT_ELEMENTS, count = min(FWHT_ELEMENTS, p.elements - first);
    for (uint k = THREAD; k < count; k += THREADS) {
        float x = a_load(a_start() + (first + k) * 4);
        if (HAS(WITH_FACTOR))
            x *= signs_load(signs_start() + (first + k) % p.sign_count * 4);
        values[k] = x;
    }
    barrier();
    for (uint distance = 1; distance < p.width; distance *= 2) {
        for (uint pair = THREAD; pair < count / 2; pair += THREADS) {
            uint k = 2 * pair - (pair & (distance - 1));
            float x = values[k], y = values[k + distance];
            values[k] = x + y;
            values[k + distance] = x - y;
        }
        barrier();
    }
    for (uint k = THREAD; k < count; k += THREADS)
        result_store(result_start() + (first + k) * 4, values[k] * p.scale);
}
