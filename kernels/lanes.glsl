// For kernels that keep a row of SIZE state values in the registers of LANES neighbouring threads.
// LANES is a power of two and no larger than the smallest subgroup.
#extension GL_KHR_shader_subgroup_shuffle : require

const uint PER_LANE = (SIZE + LANES - 1) / LANES;

// Repeats a statement, with `e` counting this thread's values and `i` their place in the row.
#define EACH_VALUE(e, i) \
    [[unroll]] for (uint e = 0, i = THREAD % LANES; e < PER_LANE; e++, i += LANES) \
        if (SIZE % LANES == 0 || i < SIZE)

float row_sum(float value)
{
    [[unroll]] for (uint distance = 1; distance < LANES; distance *= 2)
        value += subgroupShuffleXor(value, distance);
    return value;
}
