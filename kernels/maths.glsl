// Functions that GLSL lacks, or that Vulkan lets a device compute too coarsely for checking other kernels.

float expm1(float x)
{
    float series = x * (1 + x / 2 * (1 + x / 3 * (1 + x / 4 * (1 + x / 5 * (1 + x / 6)))));
    return abs(x) < 0.2 ? series : exp(x) - 1;
}

float precise_tanh(float x)
{
    float e = expm1(2 * min(abs(x), 20));
    return isnan(x) ? x : sign(x) * e / (e + 2);
}

float sigmoid(float x)
{
    return 1 / (1 + exp(-x));
}

float softplus(float x)
{
    // log(1 + e) = 2 atanh(s), which keeps the digits of a small e.
    float e = exp(-abs(x)), s = e / (2 + e), s2 = s * s;
    float series = 2 * s * (1 + s2 * (1.0 / 3 + s2 * (1.0 / 5 + s2 / 7)));
    return (x < 0 ? 0 : x) + (e < 0.3 ? series : log(1 + e));
}

// The normal distribution's integral up to x, by Abramowitz and Stegun 7.1.26.
float normal_cdf(float x)
{
    float z = abs(x) * 0.70710678, t = 1 / (1 + 0.3275911 * z);
    float series = 0.254829592 +
                   t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
    float tail = 0.5 * t * series * exp(-z * z);
    return x < 0 ? tail : 1 - tail;
}

// sin and cos are only accurate in [-pi, pi]. The first part of 2 pi has few bits, so its product
// is exact.
float wrap_angle(float angle)
{
    float turns = round(angle * 0.15915494309);
    precise float rest = (angle - turns * 6.28125) - turns * 0.0019353071796;
    return rest;
}

// The factor on the mask that gives each attention head its own bias with distance.
float alibi_slope(float max_bias, uint head, uint heads)
{
    uint power = 1u << findMSB(heads);
    float steps = head < power ? float(head + 1) : float(head - power) + 0.5;
    return max_bias > 0 ? exp2(-max_bias * steps / float(power)) : 1;
}
