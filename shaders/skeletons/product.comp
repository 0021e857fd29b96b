{{ use("lib/product.glsl") }}
{% set t = tiling %}
{% set row_quads, count = (t.rows + 3) // 4, t.rows * t.quads %}
{% set sides = (("left", left, "y", row_quads, t.down), ("right", right, "z", t.quads, t.across)) %}

// A matrix product. Each invocation keeps {{ t.rows }} × {{ 4 * t.quads }} sums, and each factor arrives in blocks of 4 lines × 4 values of k.
const uint DEPTH = {{ t.depth }}u;  // values of k in one step
const uvec2 TEAM = uvec2({{ t.down }}u, {{ t.across }}u);  // invocations that share a tile, down and across
uint k_first, k_end;
{% for name, factor, axis, _, _ in sides %}

{% import factor.path as loader %}
{{ loader.functor(name, factor, "box_end." ~ axis) }}
{% endfor %}

{{ "highp " if math != "mediump" }}vec4 sums[{{ count }}];
{% if careful_sums %}
vec4 totals[{{ count }}];
bool shrunk;

// No value becomes zero, or an infinity times it would be NaN.
vec4 shrink(vec4 x) { return mix(x * SHRINK, sign(x) * {{ 2.0 ** -126 }}, lessThan(abs(x), vec4({{ 2.0 ** -46 }}))); }
{% endif %}

void prepare(inout highp mat4 block) {
{% if careful_sums %}
    if (shrunk) block = mat4(shrink(block[0]), shrink(block[1]), shrink(block[2]), shrink(block[3]));
{% else %}
    block = mat4(R(block[0]), R(block[1]), R(block[2]), R(block[3]));
{% endif %}
}

// One value of k.
void multiply_add({% for name, _, _, quads, _ in sides %}{{ ", " if not loop.first }}{% for i in range(quads) %}{{ ", " if i }}vec4 {{ name }}{{ i }}{% endfor %}{% endfor %}) {
{% for i in range(count) %}
{% set sum, a, b = "sums[%d]" % i, "left%d.%s" % (i // t.quads // 4, "xyzw"[i // t.quads % 4]), "right%d" % (i % t.quads) %}
{% if math == "careful" %}
    {{ sum }} = fma(vec4({{ a }}), {{ b }}, {{ sum }});
{% else %}
    {{ sum }} = S({{ sum }} + R({{ a }} * {{ b }}));
{% endif %}
{% endfor %}
}

void end_step() {
{% if careful_sums %}
{% for i in range(count) %}
    carry(totals[{{ i }}], sums[{{ i }}]);
{% endfor %}
    if (shrunk) {
{% for i in range(count) %}
        forget_nan(sums[{{ i }}]);
{% endfor %}
    }
{% endif %}
}

{{ use("lib/product_shared.glsl" if t.via_shared else "lib/product_direct.glsl", sides=sides) }}

void keep(uint slab, uvec3 place, vec4 sum, bvec4 wanted) {
{% if delivers %}
    deliver(place, sum, bvec4({{ "shrunk" if careful_sums else "false" }}), wanted);
{% elif careful_sums %}
    precise vec4 small = sum * SHRINK * SHRINK;
    store_partials(partial_at(slab, place), sum, wanted);
    store_partials(partial_at(slab, place) + 1u, shrunk ? sum : small, wanted);
    if (shrunk) store_partials(partial_at(slab, place), vec4(NOT_A_NUMBER), wanted);
{% else %}
    store_partials(partial_at(slab, place), sum, wanted);
{% endif %}
}

uniform uint sum_count;  // not a constant, so that the loop over it is not unrolled with every fused stage inside

void main() {
    uint job = {{ "group_index()" if t.via_shared else "group_index() * LOCAL_SIZE + gl_LocalInvocationIndex" }};
    uvec3 corner = box_first;
    corner.z += digit(job, tiles.z) * {{ 4 * t.quads }}u * TEAM.y;
    corner.y += digit(job, tiles.y) * {{ t.rows }}u * TEAM.x;
    corner.x += digit(job, tiles.x);
    if (job >= slabs) return;
{% if slabbed %}
    k_first = k_range.x + job * slab_length;
    k_end = min(k_range.y, k_first + slab_length);
{% else %}
    k_first = 0u;
    k_end = k_range.y;
{% endif %}
    // An invocation's quads of rows and of columns lie a team apart, so that neighbours touch neighbouring memory.
    uvec2 member = {{ "uvec2(gl_LocalInvocationIndex / TEAM.y, gl_LocalInvocationIndex % TEAM.y)" if t.via_shared else "uvec2(0u)" }};

{% if careful_sums %}
    uvec4 pending = uvec4(~0u);  // bit i: that column of sums[i] is still to be written
    for (shrunk = false; ; shrunk = true) {
{% else %}
    {
{% endif %}
{% for i in range(count) %}
        {{ "totals[%d] = " % i if careful_sums }}sums[{{ i }}] = vec4(0.0);
{% endfor %}
        accumulate(corner, member);
        // A copy, because an array that is indexed by a variable is not kept in registers.
        highp vec4 results[{{ count }}] = {{ "totals" if careful_sums else "sums" }};
{% if careful_sums %}
        uvec4 failed = uvec4(0u);
{% endif %}
        for (uint i = 0u; i < {{ "sum_count" if count > 1 else "1u" }}; ++i) {
            uvec2 own = uvec2(i / {{ t.quads }}u, i % {{ t.quads }}u);
            uvec3 place = corner + uvec3(0u, (uvec2(own.x / 4u, own.y) * TEAM + member) * 4u + uvec2(own.x % 4u, 0u));
            if (place.y >= box_end.y || place.z >= box_end.z) continue;
{% if careful_sums %}
            bvec4 wanted = shrunk ? bvec4(pending >> i & 1u) : finite(results[i]);
            failed |= uvec4(not(wanted)) << i;
            keep(first_slab + job, place, results[i], wanted);
{% else %}
            keep(first_slab + job, place, results[i], bvec4(true));
{% endif %}
        }
{% if careful_sums %}
        if (shrunk) break;
        if (!any_in_team(failed != uvec4(0u))) break;
        pending = failed;
{% endif %}
    }
}
