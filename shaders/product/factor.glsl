{# How one factor arrives, in blocks of 4 lines × 4 values of k. `side` says which. #}
{% set name, factor = side.name, side.factor %}
{% set spread = not side.shared and name == "left" and factor.k_is_fastest %}
// In the tile, an invocation's quads of lines lie a team apart, so that neighbours touch neighbouring memory.
{% if spread %}
// So do the lines of a quad, since each line is a stretch of memory.
{% endif %}
const uint {{ name }}_line_step = {{ side.team if spread else 1 }}u;
uint line_of_{{ name }}(uint quad) {
    return ({{ "turn * %du + quad" % side.quads if side.turns > 1 else "quad" }}) * {{ 4 * side.team }}u + member.{{ side.member }} * {{ 1 if spread else 4 }}u;
}

{% if factor.quads_along %}
#define Part_{{ name }} highp {{ "uvec2" if factor.packed else "vec4" }}
{% elif factor.packed %}
#define Part_{{ name }} Halves
Halves gather_{{ name }}(uvec4 at) {
    return Halves(uvec4({% for i in "xyzw" %}word_{{ factor.port }}(at.{{ i }} >> 1){{ ", " if not loop.last }}{% endfor %}), 16u * (at & 1u));
}
{% else %}
#define Part_{{ name }} highp vec4
highp vec4 gather_{{ name }}(uvec4 at) {
    return vec4({% for i in "xyzw" %}element_{{ factor.port }}(at.{{ i }}){{ ", " if not loop.last }}{% endfor %});
}
{% endif %}

// A block as it lies in memory.
struct Loaded_{{ name }} { Part_{{ name }} part0, part1, part2, part3; };

{% import factor.path as loader %}
{{ loader.functor(name, factor, "box_end." ~ side.axis, k_unit, spread) }}
// A loaded block with one k in each column, and zeros for what is not there. Loads are never skipped and this
// is a step of its own, because a GPU waits for a load at the first branch or instruction that touches it.
highp mat4 ready_{{ name }}(Loaded_{{ name }} loaded, Lines_{{ name }} lines, uint k) {
    highp mat4 block = mat4(unpacked(loaded.part0), unpacked(loaded.part1), unpacked(loaded.part2), unpacked(loaded.part3));
{% if factor.quads_along == "k" %}
    block = transpose(block);
{% endif %}
{% for j in range(4) %}
{% set present = "present_%s(lines, k + %du)" % (name, 0 if factor.quads_along == "k" else j) %}
    block[{{ j }}] = R(mix(vec4(0.0), block[{{ j }}], {{ present if k_unit == "steps" else "both(%s, bvec4(k + %du < k_end))" % (present, j) }}));
{% endfor %}
    return block;
}

{% include "product/shared.glsl" if side.shared else "product/own.glsl" %}
