{# A work group shares a tile's factors. While it multiplies one step from shared memory, it loads the next. #}
{% set k_quads = tiling.depth // 4 %}
{% set loads = namespace(all=[], dealt=0) %}
// Two steps of each factor, as quads of lines at each k. Each four values of k are followed by a gap,
// so that blocks which are stored together fall in different banks.
{% for name, factor, axis, quads, team in sides %}
{% set width = quads * team %}
shared highp vec4 {{ name }}_tile[{{ 2 * k_quads * (4 * width + tiling.gap) }}];
uint {{ name }}_at(uint side, uint k, uint quad) { return (side * {{ k_quads }}u + k / 4u) * {{ 4 * width + tiling.gap }}u + k % 4u * {{ width }}u + quad; }
{% for first in range(0, width * k_quads, local_size) %}
{% set loads.all = loads.all + [(name, name ~ loop.index0, factor, axis, width, first, loads.dealt)] %}
{% endfor %}
{% set loads.dealt = width * k_quads % local_size %}
{% endfor %}
{% if careful_sums %}
shared uint any_failed;
{% endif %}

void synchronize() {
    memoryBarrierShared();
    barrier();
}

void accumulate(uvec3 corner, uvec2 member) {
{% if careful_sums %}
    if (gl_LocalInvocationIndex == 0u && !shrunk) any_failed = 0u;
{% endif %}
    // The blocks of a step are dealt out in turn, in the order in which they lie in memory.
{% for name, id, factor, axis, width, first, dealt in loads.all %}
    uint {{ id }}_number = {{ first }}u + (gl_LocalInvocationIndex + {{ local_size - dealt }}u) % LOCAL_SIZE;
    bool {{ id }}_mine = {{ "true" if first + local_size <= width * k_quads else "%s_number < %du" % (id, width * k_quads) }};
{% if factor.k_is_fastest %}
    uint {{ id }}_quad = {{ id }}_number / {{ k_quads }}u, {{ id }}_k = {{ id }}_number % {{ k_quads }}u * 4u;
{% else %}
    uint {{ id }}_quad = {{ id }}_number % {{ width }}u, {{ id }}_k = {{ id }}_number / {{ width }}u * 4u;
{% endif %}
    Lines_{{ name }} {{ id }}_lines = lines_{{ name }}(corner.x, corner.{{ axis }} + {{ id }}_quad * 4u);
{% endfor %}

    uint side = 0u;
    for (uint k = k_first; k < k_end + DEPTH; k += DEPTH) {
{% for name, id in loads.all | map("batch", 2) | map("first") %}
        highp mat4 {{ id }};
        if ({{ id }}_mine) {{ id }} = block_{{ name }}({{ id }}_lines, k + {{ id }}_k);
{% endfor %}
        if (k > k_first) {
{% for j in range(tiling.depth) %}
            multiply_add({% for name, _, _, quads, team in sides %}{% set own = "member.x" if loop.first else "member.y" %}{{ ", " if not loop.first }}{% for i in range(quads) %}{{ ", " if i }}{{ name }}_tile[{{ name }}_at(side, {{ j }}u, {{ own }} + {{ i * team }}u)]{% endfor %}{% endfor %});
{% endfor %}
            end_step();
        }
        side ^= 1u;
{% for name, id in loads.all | map("batch", 2) | map("first") %}
        if ({{ id }}_mine) {
            prepare({{ id }});
{% for j in range(4) %}
            {{ name }}_tile[{{ name }}_at(side, {{ id }}_k, {{ id }}_quad) + {{ name }}_at(0u, {{ j }}u, 0u)] = {{ id }}[{{ j }}];
{% endfor %}
        }
{% endfor %}
        synchronize();
    }
}
{% if careful_sums %}

bool any_in_team(bool own) {
    if (own) atomicOr(any_failed, 1u);
    synchronize();
    return any_failed != 0u;
}
{% endif %}
