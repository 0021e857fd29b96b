{# The maximum, sum or sum of squares of many cells, for four outputs. ops/kernels/totals.py has the terms. #}
{% set ranges = range(total.ranges) %}
// Column 0 is the plain total. Careful F32 also sums the cells scaled down (1) and, for squares, scaled up (2).
// Both scalings are exact, and one of the three sums is always well within F32's range.
#define Total mat3x4
{% if total.ranges > 1 %}
const float DOWN = {{ 2.0 ** -90 }}, UP = {{ 2.0 ** 90 }};
{% endif %}
#define NO_CELL {{ "(-INFINITY)" if total.of == "max" else "0.0" }}
#define NO_TOTAL Total(vec4(NO_CELL), vec4(0.0), vec4(0.0))

bvec4 is_finite(vec4 x) { return lessThan(floatBitsToUint(x) & 0x7FFFFFFFu, uvec4(0x7F800000u)); }

Total term(vec4 x) {
    Total terms = NO_TOTAL;
{% for r in ranges %}
{% if r %}
    precise vec4 x{{ r }} = x * {{ "DOWN" if r == 1 else "UP" }};
{% endif %}
{% set x = "x" ~ (r or "") %}
    terms[{{ r }}] = {{ "R(%s * %s)" % (x, x) if total.of == "squares" else x }};
{% endfor %}
    return terms;
}

{% if total.of == "max" %}
// The built-in max may swallow a NaN.
float joined(float a, float b) { return b > a || isnan(b) ? b : a; }
vec4 joined(vec4 a, vec4 b) { return vec4(joined(a.x, b.x), joined(a.y, b.y), joined(a.z, b.z), joined(a.w, b.w)); }
{% else %}
#define joined(a, b) S((a) + (b))
{% endif %}

void add(inout Total total, inout Total lost, Total terms) {
{% for r in ranges %}
{% if total.compensated %}
    precise vec4 sum{{ r }} = total[{{ r }}] + terms[{{ r }}], error{{ r }} = terms[{{ r }}] - (sum{{ r }} - total[{{ r }}]);
    total[{{ r }}] = sum{{ r }};
    lost[{{ r }}] += error{{ r }};
{% else %}
    total[{{ r }}] = joined(total[{{ r }}], terms[{{ r }}]);
{% endif %}
{% endfor %}
}

// Gives back what rounding took from the sums.
Total settled(Total total, Total lost) {
{% for r in ranges if total.compensated %}
    total[{{ r }}] += mix(vec4(0.0), lost[{{ r }}], is_finite(lost[{{ r }}]));
{% endfor %}
    return total;
}

// The sum that is in range, and the power of two by which its cells were divided.
vec4 in_range(Total total, out ivec4 exponent) {
    vec4 sum = total[0];
    exponent = ivec4(0);
{% if total.ranges > 1 %}
    sum = mix(total[1], sum, is_finite(total[0]));
    exponent = mix(ivec4(90), exponent, is_finite(total[0]));
{% endif %}
{% if total.ranges > 2 %}
    bvec4 small = lessThan(total[0], vec4({{ 2.0 ** -64 }}));
    sum = mix(sum, total[2], small);
    exponent = mix(exponent, ivec4(-90), small);
{% endif %}
    return sum;
}
