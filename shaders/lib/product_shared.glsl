{# A work group shares a tile's factors. While it multiplies one step from shared memory, it loads the next. #}
{% set k_quads = tiling.depth // 4 %}
{% set deal = namespace(loads=[], dealt=0) %}
// Two steps of each factor, as the quads of lines at each k. A gap follows each four values of k,
// so that blocks which are stored together fall in different banks.
{% for side in sides %}
{% set name, width = side.name, side.quads * side.team %}
const uint {{ name }}_width = {{ width }}u, {{ name }}_pitch = {{ 4 * width + tiling.gap }}u, {{ name }}_step = DEPTH / 4u * {{ name }}_pitch;
shared highp vec4 {{ name }}_tile[2u * {{ name }}_step];
{% for first in range(0, width * k_quads, local_size) %}
{% set load = {"id": name ~ loop.index0, "first": first, "turn": deal.dealt, "all": first + local_size <= width * k_quads} %}
{% set deal.loads = deal.loads + [dict(side, **load)] %}
{% endfor %}
{% set deal.dealt = width * k_quads % local_size %}
{% endfor %}

// One value of k, from the tiles at `at`.
void multiply_from(uvec2 at) {
{% for side in sides %}
    vec4 {{ side.name }}[{{ side.quads }}];
{% for i in range(side.quads) %}
    {{ side.name }}[{{ i }}] = {{ side.name }}_tile[at.{{ side.member }} + {{ i * side.team }}u];
{% endfor %}
{% endfor %}
    multiply_add(left, right);
}

void accumulate(uvec3 corner, uvec2 member) {
    // The blocks of a step are dealt out in turn, in the order in which they lie in memory.
{% for load in deal.loads %}
{% set id, name = load.id, load.name %}
    uint {{ id }}_number = {{ load.first }}u + (gl_LocalInvocationIndex + LOCAL_SIZE - {{ load.turn }}u) % LOCAL_SIZE;
    bool {{ id }}_mine = {{ "true" if load.all else "%s_number < %s_width * DEPTH / 4u" % (id, name) }};
{% if load.factor.k_is_fastest %}
    uint {{ id }}_quad = {{ id }}_number / (DEPTH / 4u), {{ id }}_k = {{ id }}_number % (DEPTH / 4u);
{% else %}
    uint {{ id }}_quad = {{ id }}_number % {{ name }}_width, {{ id }}_k = {{ id }}_number / {{ name }}_width;
{% endif %}
    Lines_{{ name }} {{ id }}_lines = lines_{{ name }}(corner.x, corner.{{ load.axis }} + {{ id }}_quad * 4u);
{% endfor %}

    const uvec2 WIDTH = uvec2(left_width, right_width), PITCH = uvec2(left_pitch, right_pitch);
    uvec2 side = uvec2(0u);  // where the step that is being multiplied starts in each tile
    for (uint k = k_first; k < k_end + DEPTH; k += DEPTH) {
{% for load in deal.loads %}
        highp mat4 {{ load.id }};
        if ({{ load.id }}_mine) {{ load.id }} = block_{{ load.name }}({{ load.id }}_lines, k + {{ load.id }}_k * 4u);
{% endfor %}
        if (k > k_first) {
            uvec2 at = side + member;
{% for j in range(tiling.depth) %}
            multiply_from(at + ({{ j // 4 }}u * PITCH + {{ j % 4 }}u * WIDTH));
{% if loop.last or loop.index % carry_every == 0 %}
            end_block();
{% endif %}
{% endfor %}
        }
        side = uvec2(left_step, right_step) - side;
{% for load in deal.loads %}
{% set id, name = load.id, load.name %}
        if ({{ id }}_mine) {
            {{ id }} = ready_{{ name }}({{ id }}, {{ id }}_lines, k + {{ id }}_k * 4u);
            uint at = side.{{ load.member }} + {{ id }}_k * {{ name }}_pitch + {{ id }}_quad;
{% for j in range(4) %}
            {{ name }}_tile[at + {{ j }}u * {{ name }}_width] = {{ id }}[{{ j }}];
{% endfor %}
        }
{% endfor %}
        memoryBarrierShared();
        barrier();
    }
}
