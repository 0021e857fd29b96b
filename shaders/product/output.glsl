{# What the two skeletons of a product share: its sizes, careful sums, and the way from a sum to the output. #}
{{ use("lib/prelude.glsl") }}
{{ use("lib/stages.glsl" if delivers else "lib/storage.glsl") }}

// The product is batches × rows × columns. This dispatch computes the box from box_first up to box_end.
{{ use("lib/numbers.glsl") }}
const uvec4 FOUR = uvec4(0u, 1u, 2u, 3u);

// Takes the next digit, in base `count`, off the end of `job`.
uint digit(inout uint job, uint count) {
    uint found = job % count;
    job /= count;
    return found;
}
{% if careful_sums %}

{{ use("lib/shrink.glsl") }}
// Adds the sum of a run, in a way that the compiler may not merge into the run.
void add_run(inout vec4 partial, vec4 run) {
    precise vec4 sum = fence(partial + fence(run));
    partial = sum;
}

// Kahan's summation, many terms at a time: moves `low` into `high`, and leaves in `low` what was rounded off.
void carry(inout vec4 high, inout vec4 low) {
    low = fence(low);
    precise vec4 total = fence(high + low);
    precise vec4 lost = fence(low - fence(total - high));
    high = total;
    low = lost;
}

// After an infinity, what was rounded off is NaN.
void forget_nan(inout vec4 low) { low = mix(vec4(0.0), low, is_finite(low)); }
{% endif %}
{% if slabbed %}

// Where one slab of k keeps its sums for four columns.{{ " The next quad holds the same sums, shrunk." if careful_sums }}
uint partial_at(uint slab, uvec3 place) {
    uvec3 size = box_end - box_first, own = place - box_first;
    return (((slab * size.x + own.x) * size.y + own.y) * ((size.z + 3u) >> 2) + (own.z >> 2)) * {{ 2 if careful_sums else 1 }}u;
}
{% endif %}
{% if delivers %}

{{ "uniform float alpha, beta;" if scales else "const float alpha = 1.0, beta = 1.0;" }}

// Where four columns go in the output, in {{ "elements" if straddles else "quads" }}. Each image's columns are padded to whole quads.
#define ROW_PITCH {{ "positions" if straddles else "(positions >> 2)" }}
uint destination(uvec3 place) {
    uint image = images == 1u ? 0u : place.z / padded_positions, position = place.z - image * padded_positions;
    return ((image * batches + place.x) * rows + place.y) * ROW_PITCH + {{ "position" if straddles else "(position >> 2)" }};
}
{% if straddles %}

{{ use("lib/straddle.glsl") }}
// How many of the four columns exist.
uint columns_at(uvec3 place) {
    return min(4u, min(positions - min(place.z % padded_positions, positions), box_end.z - place.z));
}
{% endif %}

vec4 bias_at(uvec3 place) {
{% if not source %}
    return vec4(0.0);
{% elif bias_by == "column" %}
    return R(load_{{ bias }}(place.z >> 2));
{% elif bias_by %}
    return R(vec4(element_{{ bias }}(place.x * rows + place.y)));
{% elif straddles %}
    uint at = destination(place);
    return shifted(read_input(at >> 2, bvec4(false)), read_input((at + columns_at(place) - 1u) >> 2, bvec4(false)), at & 3u);
{% else %}
    return read_input(destination(place), bvec4(false));
{% endif %}
}
{% if bias_by == "quad of rows" %}
vec4 biases_of_rows(uvec3 place) { return R(load_{{ bias }}((place.x * rows + place.y) >> 2)); }
{% endif %}

// alpha × sum + beta × bias.
vec4 scaled(vec4 sum, vec4 bias) {
    vec4 y = R(R(alpha) * R(sum));
    return {{ "R(y + R(R(beta) * bias))" if source else "y" }};
}
{% if careful_sums %}

// The same, where addends may overflow while their sum does not. They then meet at 2^-32 of their size.
vec4 scaled(vec4 sum, vec4 bias, vec4 shrunk) {
    vec4 y = scaled(sum, bias);
    precise vec4 small = mix(fence(shrunk * opaque(vec4(alpha * TWO_64))) * TWO_64, fence(sum * (1.0 / TWO_32)) * alpha, is_finite(sum));
    precise vec4 large = fence(small{{ " + fence(bias * (1.0 / TWO_32)) * beta" if source }}) * TWO_32;
    return mix(large, y, is_finite(y));
}
{% endif %}

// `at` is the destination of the columns of `place`, in any row.
void deliver(uvec3 place, uint at, vec4 y) {
    {{ "write_elements(at, y, columns_at(place))" if straddles else "write_output(at, y, bvec4(true))" }};
}
{% endif %}
