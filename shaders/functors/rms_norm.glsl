{{ use("lib/squares.glsl") }}
{{ use("lib/inverse_deviation.glsl") }}

mat4 row_summary(mat2x4 sums, Anchor anchor) {
    vec4 scale = row_scale(anchor.peak);
    vec4 factor = inverse_deviation((sums[0] + sums[1]) / row_length, scale);
    return mat4(anchor.peak, factor, scale, vec4(0.0));
}
