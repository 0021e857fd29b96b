{# Each invocation reads its own factors: for thin products, and where shared memory is no faster than a buffer. #}
void accumulate(uvec3 corner, uvec2 member) {
{% for side in sides %}
{% for i in range(side.quads) %}
    Lines_{{ side.name }} {{ side.name }}_lines{{ i }} = lines_{{ side.name }}(corner.x, corner.{{ side.axis }} + {{ 4 * i }}u);
{% endfor %}
{% endfor %}
    for (uint k = k_first; k < k_end; k += DEPTH) {
{% for k in range(0, tiling.depth, 4) %}
{% for side in sides %}
{% for i in range(side.quads) %}
        highp mat4 {{ side.name }}{{ i }}_{{ k }} = ready_{{ side.name }}(block_{{ side.name }}({{ side.name }}_lines{{ i }}, k + {{ k }}u));
{% endfor %}
{% endfor %}
{% endfor %}
{% for side in sides %}
        vec4 {{ side.name }}[{{ side.quads }}];
{% endfor %}
{% for k in range(tiling.depth) %}
{% for side in sides %}
{% for i in range(side.quads) %}
        {{ side.name }}[{{ i }}] = {{ side.name }}{{ i }}_{{ k - k % 4 }}[{{ k % 4 }}];
{% endfor %}
{% endfor %}
        multiply_add(left, right);
{% endfor %}
        end_step();
    }
}
