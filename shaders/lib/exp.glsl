// exp to about 1 ULP. The built-in may be off by 3 + 2|x| ULP.

vec4 power_of_two(ivec4 k) { return intBitsToFloat((k + 127) << 23); }  // for k from -126 to 127

// x < limit, for a negative limit. On NVIDIA, comparing floats is slow wherever the result reaches a `precise` value.
bvec4 below(vec4 x, float limit) {
    uint first = floatBitsToUint(limit) + 1u;
    return lessThanEqual(floatBitsToUint(x) - first, uvec4(floatBitsToUint(-INFINITY) - first));
}

// Splits exp(high + low) into (1 + p) * 2^k and returns p, which keeps its relative accuracy near 0.
vec4 exp_parts(vec4 high, vec4 low, out ivec4 k) {
    vec4 whole = roundEven((high + low) * 1.44269504);
    k = floatBitsToInt(whole + 12582912.0) - 0x4B400000;  // ivec4(whole), without the slow conversion
    // ln 2 in two pieces. The first has 9 bits, so its product and the difference are exact.
    precise vec4 reduced = fence(fma(whole, vec4(-0.693359375), high));
    precise vec4 r = fence(reduced + fence(fma(whole, vec4(2.12194440e-4), low)));
    // A minimax fit of exp(r) - 1 on |r| < 0.348, with relative error 1.4e-8.
    vec4 tail = vec4(0.00138824702);
{% for coefficient in (0.00836678803, 0.0416672085, 0.166665416, 0.499999981) %}
    tail = fma(tail, r, vec4({{ coefficient }}));
{% endfor %}
    return fma(r * r, tail, r);
}

// factor * exp(high + low), for high <= 0. The result may be normal where the exponential alone is not.
vec4 times_exp(vec4 factor, vec4 high, vec4 low) {
{% if stores_f32 %}
    ivec4 k;
    vec4 mantissa = 1.0 + exp_parts(high, low, k);
    precise vec4 product = fence(fence(factor * power_of_two(k >> 1)) * mantissa) * power_of_two(k - (k >> 1));
    // Not factor * 0.0, which compilers fold to 0 even where the factor is NaN.
    return mix(product, keep_nan(factor, vec4(0.0)), lessThan(high, vec4(-174.0)));
{% else %}
    return factor * from_built_in(high, exp(high + low));  // the built-in's error is far below an F16 ULP
{% endif %}
}

// exp(x) - 1 for x <= 0.
vec4 exp_minus_one(vec4 x) {
{% if stores_f32 %}
    ivec4 k;
    vec4 p = exp_parts(x, vec4(0.0), k);
    precise vec4 scale = power_of_two(k), offset = fence(scale - 1.0), result = fma(scale, p, offset);
    return mix(result, vec4(-1.0), lessThan(x, vec4(-20.0)));
{% else %}
    return mix(exp(x) - 1.0, x * (1.0 + 0.5 * x), greaterThan(x, vec4(-0.01)));  // both within 5e-5
{% endif %}
}
