#version 450
#extension GL_GOOGLE_include_directive : require
// result = OP(a, b), a thread per element. b repeats to fill the result's shape.
// WITH_FACTOR makes a function of one value a gated unit: OP(a) * b.
#include "common.glsl"
#include "maths.glsl"

layout(push_constant) uniform Push {
    COMMON_PUSH;
    uvec4 ne, result_nb, a_nb, b_ne, b_nb;
    uvec4 params;        // the op's own, as bits
    uint a_skip, b_skip; // a gated unit with one source finds a and b in the halves of its rows
} p;

SOURCE(0, a)
SOURCE(1, b)
RESULT(2, result)

float hard_sigmoid(float x)
{
    return clamp((x + 3) / 6, 0, 1);
}

// ggml numbers the triangles: upper with the diagonal, upper, lower with the diagonal, lower.
bool in_triangle(uint kind, uint column, uint row)
{
    return column == row ? kind % 2 == 0 : (column > row) == (kind < 2);
}

float apply(float x, float y, uvec4 i)
{
    vec4 f = uintBitsToFloat(p.params);
    // Specialisation removes the branches of an if before a driver compiles them.
    if (OP == OP_ADD) return x + y;
    if (OP == OP_SUB) return x - y;
    if (OP == OP_MUL) return x * y;
    if (OP == OP_DIV) return x / y;
    if (OP == OP_SQR) return x * x;
    if (OP == OP_SQRT) return sqrt(x);
    if (OP == OP_LOG) return log(x);
    if (OP == OP_SIN) return sin(wrap_angle(x));
    if (OP == OP_COS) return cos(wrap_angle(x));
    if (OP == OP_SCALE) return x * f.x + f.y;
    if (OP == OP_CLAMP) return max(min(x, f.y), f.x);
    if (OP == OP_LEAKY_RELU) return x > 0 ? x : x * f.x;
    if (OP == OP_ABS) return abs(x);
    if (OP == OP_SGN) return x > 0 ? 1 : x < 0 ? -1 : 0;
    if (OP == OP_NEG) return -x;
    if (OP == OP_STEP) return x > 0 ? 1 : 0;
    if (OP == OP_TANH) return precise_tanh(x);
    if (OP == OP_ELU) return x > 0 ? x : expm1(x);
    if (OP == OP_RELU) return x > 0 ? x : 0;
    if (OP == OP_SIGMOID) return sigmoid(x);
    if (OP == OP_GELU) return x * sigmoid(1.5957691216 * x * (1 + 0.044715 * x * x));
    if (OP == OP_GELU_QUICK) return x * sigmoid(1.702 * x);
    if (OP == OP_GELU_ERF) return x * normal_cdf(x);
    if (OP == OP_SILU) return x * sigmoid(x);
    if (OP == OP_HARDSWISH) return x * hard_sigmoid(x);
    if (OP == OP_HARDSIGMOID) return hard_sigmoid(x);
    if (OP == OP_EXP) return exp(x);
    if (OP == OP_EXPM1) return expm1(x);
    if (OP == OP_SOFTPLUS) return softplus(x);
    if (OP == OP_XIELU) return f.z * x + (x > 0 ? f.y * x * x : f.x * (expm1(min(x, f.w)) - x));
    if (OP == OP_FLOOR) return floor(x);
    if (OP == OP_CEIL) return ceil(x);
    if (OP == OP_ROUND) return trunc(x) + (abs(x - trunc(x)) >= 0.5 ? sign(x) : 0);
    if (OP == OP_TRUNC) return trunc(x);
    if (OP == OP_FILL) return f.x;
    if (OP == OP_TRI) return in_triangle(p.params.x, i.x, i.y) ? x : 0;
    if (OP == OP_DIAG_MASK_INF) return i.x > p.params.x + i.y ? -INFINITY : x;
    if (OP == OP_SWIGLU_OAI)
        return min(x, f.z) * sigmoid(f.y * min(x, f.z)) * (min(max(y, -f.z), f.z) + 1);
    if (OP == OP_SWIGLU_CLAMP) return min(x, f.z) * sigmoid(min(x, f.z)) * min(max(y, -f.z), f.z);
    return x;
}

void main()
{
    if (thread_index() >= p.count)
        return;
    uvec4 i = coordinates(thread_index(), p.ne);
    float x = 0, y = 0;
    if (OP != OP_FILL)
        x = a_load(a_at(i, p.a_nb) + p.a_skip);
    if (OP >= OP_ADD || HAS(WITH_FACTOR))
        y = b_load(b_at(i % p.b_ne, p.b_nb) + p.b_skip);
    result_store(result_at(i, p.result_nb), apply(x, y, i) * (HAS(WITH_FACTOR) ? y : 1));
}
