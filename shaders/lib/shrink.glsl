// A sum of products that is not finite is done again with each factor scaled by SHRINK, where nothing can overflow.
const float SHRINK = {{ 2.0 ** -80 }}, TWO_32 = {{ 2.0 ** 32 }}, TWO_64 = {{ 2.0 ** 64 }};

// No value becomes zero, or an infinity times it would be NaN.
vec4 shrink(vec4 x) { return mix(x * SHRINK, clamp(x, -{{ 2.0 ** -126 }}, {{ 2.0 ** -126 }}), lessThan(abs(x), vec4({{ 2.0 ** -46 }}))); }
float shrink(float x) { return shrink(vec4(x)).x; }

// `y` where it is finite, and else the same from a sum of shrunk products and a bias. They meet at 2^-32 of their size.
vec4 finite_sum(vec4 y, vec4 shrunk, vec4 bias) {
    precise vec4 again = fence(fence(shrunk * TWO_64) * TWO_64 + bias * (1.0 / TWO_32)) * TWO_32;
    return mix(again, y, is_finite(y));
}
