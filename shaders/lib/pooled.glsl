{{ use("lib/total.glsl") }}

// A window's result, from its total and its count of cells. The count may be past F16's range.
vec4 pooled(Total total, highp vec4 cells) {
    ivec4 exponent;
    vec4 y = in_range(total, exponent);
{% if total.divides %}
    y = R(y / cells);
{% endif %}
{% if total.of == "squares" %}
    y = R(sqrt(y));
{% endif %}
    return {{ "y * intBitsToFloat((127 + exponent) << 23)" if total.ranges > 1 else "y" }};
}

// How many taps of the windows at `start` lie from `first` up to `end`. All count from the start of the padding.
uvec4 taps_before(uint end, uvec4 start, uint size, uint dilation) {
    return min((max(start, end) - start + dilation - 1u) / dilation, size);
}
uvec4 taps_between(uint first, uint end, uvec4 start, uint size, uint dilation) {
    return taps_before(end, start, size, dilation) - taps_before(first, start, size, dilation);
}
