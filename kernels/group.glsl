// Reductions over a workgroup, for subgroups of any size. Every thread must call them, and every
// thread gets the result. Each is also a barrier.
#extension GL_KHR_shader_subgroup_arithmetic : require

shared float partials[THREADS];

void share_partial(float value)
{
    barrier();
    if (subgroupElect())
        partials[gl_SubgroupID] = value;
    barrier();
}

float group_sum(float value)
{
    share_partial(subgroupAdd(value));
    float sum = 0;
    [[dont_unroll]] for (uint i = 0; i < gl_NumSubgroups; i++)
        sum += partials[i];
    return sum;
}

float group_max(float value)
{
    share_partial(subgroupMax(value));
    float most = -INFINITY;
    [[dont_unroll]] for (uint i = 0; i < gl_NumSubgroups; i++)
        most = max(most, partials[i]);
    return most;
}
