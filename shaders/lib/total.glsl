{# The maximum, sum or sum of squares of many cells, for four outputs. ops/kernels/totals.py has the terms. #}
{% set ranges = range(total.ranges) %}
// Column 0 is the plain total. Careful F32 also sums the cells times `down`, 2^-90 (1), and for squares times `up` (2).
// Both scalings are exact, and one of the three sums is always well within F32's range.
#define Total mat3x4
#define NO_CELL {{ "(-INFINITY)" if total.of == "max" else "0.0" }}
#define NO_TOTAL Total(vec4(NO_CELL), vec4(0.0), vec4(0.0))

bvec4 is_finite(vec4 x) { return lessThan(floatBitsToUint(x) & 0x7FFFFFFFu, uvec4(0x7F800000u)); }

{% if total.of == "max" %}
// max may swallow a NaN. Column 1 sums the cells' sizes, which gives NaN just where a cell is NaN.
Total term(vec4 x) { return Total(x, abs(x), vec4(0.0)); }

void add(inout Total total, inout Total lost, Total terms) {
    total[0] = max(total[0], terms[0]);
    total[1] += terms[1];
}
{% else %}
Total term(vec4 x) {
    Total terms = NO_TOTAL;
{% for r in ranges %}
{% if r %}
    precise vec4 x{{ r }} = x * {{ "down" if r == 1 else "up" }}, term{{ r }} = x{{ r }}{{ " * x%d" % r if total.of == "squares" }};
    terms[{{ r }}] = term{{ r }};
{% else %}
    terms[0] = {{ "R(x * x)" if total.of == "squares" else "x" }};
{% endif %}
{% endfor %}
    return terms;
}

void add(inout Total total, inout Total lost, Total terms) {
{% for r in ranges %}
{% if total.compensated %}
    precise vec4 sum{{ r }} = total[{{ r }}] + terms[{{ r }}], error{{ r }} = terms[{{ r }}] - (sum{{ r }} - total[{{ r }}]);
    total[{{ r }}] = sum{{ r }};
    lost[{{ r }}] += error{{ r }};
{% else %}
    total[{{ r }}] = S(total[{{ r }}] + terms[{{ r }}]);
{% endif %}
{% endfor %}
}
{% endif %}

// Gives back what rounding took from the sums.
Total settled(Total total, Total lost) {
{% for r in ranges if total.compensated %}
    total[{{ r }}] = mix(total[{{ r }}], total[{{ r }}] + lost[{{ r }}], is_finite(lost[{{ r }}]));
{% endfor %}
    return total;
}

// The sum that is in range, and the power of two by which its cells were divided.
vec4 in_range(Total total, out ivec4 exponent) {
    vec4 sum = {{ "keep_nan(total[1], total[0])" if total.of == "max" else "total[0]" }};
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
