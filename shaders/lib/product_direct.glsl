{# Each invocation reads its own factors: for thin products, and where shared memory is no faster than a buffer. #}
void accumulate(uvec3 corner, uvec2 member) {
{% for name, _, axis, quads, _ in sides %}
{% for i in range(quads) %}
    Lines_{{ name }} {{ name }}_lines{{ i }} = lines_{{ name }}(corner.x, corner.{{ axis }} + {{ 4 * i }}u);
{% endfor %}
{% endfor %}
    for (uint k = k_first; k < k_end; k += DEPTH) {
{% for name, _, _, quads, _ in sides %}
{% for i in range(quads) %}
        highp mat4 {{ name }}{{ i }} = block_{{ name }}({{ name }}_lines{{ i }}, k);
        prepare({{ name }}{{ i }});
{% endfor %}
{% endfor %}
{% for j in range(4) %}
        multiply_add({% for name, _, _, quads, _ in sides %}{{ ", " if not loop.first }}{% for i in range(quads) %}{{ ", " if i }}{{ name }}{{ i }}[{{ j }}]{% endfor %}{% endfor %});
{% endfor %}
        end_step();
    }
}

bool any_in_team(bool own) { return own; }
