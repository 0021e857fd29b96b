{{ use("product/output.glsl") }}
{{ use("lib/reserve_shared.glsl") }}
{% set count = tiling.rows * tiling.quads %}
{% set loads_ahead = tiling.via_shared or target != "software" %}
{% set sides = (
    {"name": "left", "factor": left, "axis": "y", "member": "x", "quads": (tiling.rows + 3) // 4, "team": tiling.down,
     "shared": tiling.shares_left, "turns": tiling.turns if tiling.shares_left else 1},
    {"name": "right", "factor": right, "axis": "z", "member": "y", "quads": tiling.quads, "team": tiling.across,
     "shared": tiling.shares_right, "turns": 1 if tiling.shares_left else tiling.turns},
) %}

// A matrix product. Each invocation keeps {{ tiling.rows }} × {{ 4 * tiling.quads }} sums.{{ " While it multiplies one step, it loads the next." if loads_ahead }}
const uint DEPTH = {{ tiling.depth }}u;  // values of k in one step
const uvec2 TEAM = uvec2({{ tiling.down }}u, {{ tiling.across }}u);  // invocations that share a tile, down and across
const uvec2 TILE = uvec2({{ tiling.shape[0] }}u, {{ tiling.shape[1] }}u);
{% if interleaved %}
// The slabs of k are dealt out in turn, four values each, so that neighbouring invocations read neighbouring memory.
{% endif %}
#define K_STEP {{ "(4u * slabs)" if interleaved else "4u" }}  // from one block to the next
uint k_first, k_end;
uvec2 member;  // of its team
uint turn = 0u;

// Four F16 elements, each still in its word.
struct Halves { uvec4 words, shifts; };
highp vec4 unpacked(Halves halves) {
    uvec4 bits = halves.words >> halves.shifts;
    return vec4(unpacked(bits.xy).xz, unpacked(bits.zw).xz);
}
{% for side in sides %}

{% include "product/factor.glsl" %}
{% endfor %}

{% include "product/sums.glsl" %}

void load_step(uint k) {
    load_left(k);
    load_right(k);
}

// These make the loaded step the one that is multiplied.
{% for route, shared in (("own", false), ("shared", true)) %}
void advance_{{ route }}(uint k) {
{% for side in sides if side.shared == shared %}
    advance_{{ side.name }}(k);
{% endfor %}
}
{% endfor %}

void multiply_step() {
    vec4 left[{{ sides[0].quads }}], right[{{ sides[1].quads }}];
{% for side in sides if side.shared %}
    uint {{ side.name }}_start = member.{{ side.member }}{{ " + turn * %du" % (side.quads * side.team) if side.turns > 1 }};
{% endfor %}
{% for k in range(tiling.depth) %}
{% if summation.steps_per_run == 1 and k % summation.run == 0 %}
    start_run();
{% endif %}
{% for side in sides %}
{% for i in range(side.quads) %}
{% set name = side.name %}
{% if side.shared %}
    {{ name }}[{{ i }}] = {{ name }}_tile[{{ name }}_start + ({{ k // 4 }}u * {{ name }}_pitch + {{ k % 4 }}u * {{ name }}_width + {{ i * side.team }}u)];
{% else %}
    {{ name }}[{{ i }}] = {{ name }}_block{{ i }}_{{ k // 4 }}[{{ k % 4 }}];
{% endif %}
{% endfor %}
{% endfor %}
    multiply_add(left, right);
{% if summation.steps_per_run == 1 and (loop.last or loop.index % summation.run == 0) %}
    end_run();
{% endif %}
{% endfor %}
}

void take_step(inout uint k) {
{% if not loads_ahead %}
    load_step(k);
{% endif %}
    advance_own(k);
    k += DEPTH / 4u * K_STEP;
{% if loads_ahead %}
    if (k < k_end) load_step(k);
{% endif %}
    multiply_step();
{% if tiling.via_shared %}
    synchronize();
    if (k < k_end) advance_shared(k);
    synchronize();
{% endif %}
}

void take_run(inout uint k) {
{% if summation.steps_per_run > 1 %}
    start_run();
    for (uint i = 0u; i < {{ summation.steps_per_run }}u + hidden_zero && k < k_end; ++i) take_step(k);
    end_run();
{% else %}
    take_step(k);
{% endif %}
}

{% include "product/finish.glsl" %}

void main() {
    reserve_shared();
    uint job = {{ "group_index()" if tiling.via_shared else "group_index() * LOCAL_SIZE + gl_LocalInvocationIndex" }};
{% if interleaved %}
    uint slab = digit(job, slabs);
{% endif %}
    uvec3 corner = box_first;
    corner.z += digit(job, tiles.z) * TILE.y;
    corner.y += digit(job, tiles.y) * TILE.x;
    corner.x += digit(job, tiles.x);
{% if interleaved %}
    if (job > 0u) return;
    k_first = k_range.x + 4u * slab;
    k_end = k_range.y;
{% else %}
    uint slab = job;
    if (slab >= slabs) return;
    k_first = {{ "k_range.x + slab * slab_length" if slabbed else "0u" }};
    k_end = {{ "min(k_range.y, k_first + slab_length)" if slabbed else "k_range.y" }};
{% endif %}
{% if tiling.down % 2 == 0 and tiling.across % 2 == 0 %}
    // Each four invocations form a square: pairs that read the same quad halve the traffic of shared memory.
    uint own = gl_LocalInvocationIndex;
    member = uvec2(own / (2u * TEAM.y), own / 4u % (TEAM.y / 2u)) * 2u + (uvec2(own >> 1, own) & 1u);
{% else %}
    member = uvec2(gl_LocalInvocationIndex / TEAM.y, gl_LocalInvocationIndex) % TEAM;
{% endif %}
    start_left(corner);
    start_right(corner);
{% if loads_ahead %}
    if (k_first < k_end) {
        load_step(k_first);
        advance_shared(k_first);
    }
{% endif %}
{% if tiling.via_shared %}
    synchronize();
{% endif %}

{% if one_step %}
    // One step holds every term, so the factors that it loaded serve several tiles of sums.
    advance_own(k_first);
    for (; turn < {{ tiling.turns }}u{{ " + hidden_zero" if tiling.turns > 1 }}; ++turn) {
        clear_sums();
        multiply_step();
        finish(first_slab + slab, corner);
    }
{% else %}
    clear_sums();
    for (uint k = k_first; k < k_end{{ " + hidden_zero" if tiling.via_shared }};) {
{% if summation.runs_per_carry > 1 %}
        for (uint i = 0u; i < {{ summation.runs_per_carry }}u + hidden_zero && k < k_end; ++i) take_run(k);
        carry_partials();
{% else %}
        take_run(k);
{% endif %}
    }
    finish(first_slab + slab, corner);
{% endif %}
}
