vec4 binary_add(vec4 x, vec4 y) { return R(x + y); }
vec4 binary_subtract(vec4 x, vec4 y) { return R(x - y); }
vec4 binary_absolute_difference(vec4 x, vec4 y) { return abs(R(x - y)); }
vec4 binary_multiply(vec4 x, vec4 y) { return R(x * y); }

vec4 binary_multiply(vec4 x, vec4 y, vec4 factor) {
{% if math == "careful" %}
    // A small factor meets the larger operand first, and a large one the smaller,
    // so the first product leaves F32's range only where the result does.
    bvec4 x_first = equal(greaterThan(abs(x), abs(y)), lessThan(abs(factor), vec4(1.0)));
    precise vec4 product = mix(y, x, x_first) * factor * mix(x, y, x_first);
    return product;
{% else %}
    return R(R(x * y) * factor);
{% endif %}
}
