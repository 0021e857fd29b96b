{# Each invocation reads its own factors: for thin products, and where shared memory is no faster than a buffer. #}
void accumulate(uvec3 corner, uvec2 member) {
{% for side in sides %}
{% for i in range(side.quads) %}
    Lines_{{ side.name }} {{ side.name }}_lines{{ i }} = lines_{{ side.name }}(corner.x, corner.{{ side.axis }} + {{ 4 * i }}u);
{% endfor %}
{% endfor %}
    for (uint k = k_first; k < k_end; k += DEPTH) {
{% for side in sides %}
{% for i in range(side.quads) %}
{% set lines = side.name ~ "_lines" ~ i %}
        highp mat4 {{ side.name }}{{ i }} = ready_{{ side.name }}(block_{{ side.name }}({{ lines }}, k), {{ lines }}, k);
{% endfor %}
        vec4 {{ side.name }}[{{ side.quads }}];
{% endfor %}
{% for j in range(4) %}
{% for side in sides %}
{% for i in range(side.quads) %}
        {{ side.name }}[{{ i }}] = {{ side.name }}{{ i }}[{{ j }}];
{% endfor %}
{% endfor %}
        multiply_add(left, right);
{% endfor %}
        end_block();
    }
}
