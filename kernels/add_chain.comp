#version 450
#extension GL_GOOGLE_include_directive : require
// result = t0 + t1 + ... + tSIZE, added from the left, a thread per element.
#include "common.glsl"

layout(push_constant) uniform Push {
    COMMON_PUSH;
    uvec4 ne;
    // There is no room for the strides of ten tensors, so those with equal strides share them.
    // A stride of 0 broadcasts.
    uvec4 layouts[CHAIN_LAYOUTS];
    uint choice; // three bits per binding: its layout
} p;

SOURCE(0, t0)
SOURCE(1, t1)
SOURCE(2, t2)
SOURCE(3, t3)
SOURCE(4, t4)
SOURCE(5, t5)
SOURCE(6, t6)
SOURCE(7, t7)
SOURCE(8, t8)
RESULT(9, result)

#define STRIDES(slot) p.layouts[(p.choice >> (3 * slot)) & 7]
#define ADD(slot, t) if (slot <= SIZE) sum += t##_load(t##_at(i, STRIDES(slot)))

void main()
{
    if (thread_index() >= p.count)
        return;
    uvec4 i = coordinates(thread_index(), p.ne);
    precise float sum = t0_load(t0_at(i, STRIDES(0)));
    ADD(1, t1);
    ADD(2, t2);
    ADD(3, t3);
    ADD(4, t4);
    ADD(5, t5);
    ADD(6, t6);
    ADD(7, t7);
    ADD(8, t8);
    result_store(result_at(i, STRIDES(9)), sum);
}
