// The corrected two-pass variance: the first sweep's mean is only a centre, and the sum of the
// deviations from it takes out what rounding left. E[x^2] - E[x]^2 would cancel on rows far from zero.
#define ROW_PADDING 0.0

vec4 row_enter(vec4 x) { return x; }
vec4 row_height(vec4 x) { return abs(x); }
{{ use("lib/row_scale.glsl") }}
{{ use("lib/inverse_deviation.glsl") }}

vec4 deviation(vec4 x, vec4 centre, vec4 scale) {
    precise vec4 difference = fence({{ "fence(x * scale) - fence(centre * scale)" if row.needs_max else "fence(x) - fence(centre)" }});
    return R(difference);
}

vec4 row_term(vec4 x, Anchor anchor, bvec4 inside) {
    return mix(vec4(0.0), deviation(x, anchor.centre, row_scale(anchor.peak)), inside);
}

mat2x4 row_sums(vec4 term) { return mat2x4(R(term * term), term); }

mat2x4 row_rebase(mat2x4 sums, Anchor from, Anchor to, float count) {
    vec4 ratio = scale_ratio(from.peak, to.peak), moved = deviation(from.centre, to.centre, row_scale(to.peak));
    precise vec4 first = sums[1] * ratio, second = fence(sums[0] * ratio) * ratio;
    return mat2x4(S(second + moved * (2.0 * first + count * moved)), S(first + count * moved));
}

// The centre, the factor, the scale, and the mean's offset from the centre at that scale.
mat4 row_summary(mat2x4 sums, Anchor anchor) {
    vec4 first_scale = row_scale(anchor.peak), scale = first_scale, offset = R(sums[1] / row_length);
    vec4 variance = sums[0] / row_length - offset * offset;
    vec4 factor = inverse_deviation(keep_nan(variance, max(variance, 0.0)), scale);
    return mat4(anchor.centre, factor, scale, offset * (scale / first_scale));
}

Anchor row_anchor(mat4 summary) { return Anchor(vec4(0.0), summary[0]); }

vec4 row_finish(vec4 x, vec4 term, mat4 summary) {
    precise vec4 centred = fence({{ "deviation(x, summary[0], summary[2])" if row.needs_max else "term" }} - summary[3]);
    return R(R(centred) * summary[1]);
}

// The mean and the inverse deviation.
vec2 row_statistics(highp vec4 summary) {
    return vec2(isinf(summary.x) ? summary.x : summary.x + summary.w / summary.z, summary.y * summary.z);
}
