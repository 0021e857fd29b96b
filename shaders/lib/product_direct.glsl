{# Each invocation reads its own factors: for thin products, and where shared memory is no faster than a buffer. #}
void accumulate(uvec3 corner, uvec2 member) {
{% for side in sides %}
{% for i in range(side.quads) %}
    Lines_{{ side.name }} {{ side.name }}_lines{{ i }} = lines_{{ side.name }}(corner.x, corner.{{ side.axis }} + {{ 4 * i }}u);
{% endfor %}
{% endfor %}
{% for side in sides %}
    vec4 {{ side.name }}[{{ side.quads }}];
{% endfor %}
    // All of a step's blocks are asked for before any is used, so that their loads overlap.
    for (uint k = k_first; k < k_end; k += DEPTH / 4u * K_STEP) {
{% for turn in range(tiling.depth // 4) %}
{% for side in sides %}
{% for i in range(side.quads) %}
        highp mat4 {{ side.name }}{{ i }}_{{ turn }} = block_{{ side.name }}({{ side.name }}_lines{{ i }}, k + {{ turn }}u * K_STEP);
{% endfor %}
{% endfor %}
{% endfor %}
{% for turn in range(tiling.depth // 4) %}
{% for side in sides %}
{% for i in range(side.quads) %}
{% set block = side.name ~ i ~ "_" ~ turn %}
        {{ block }} = ready_{{ side.name }}({{ block }}, {{ side.name }}_lines{{ i }}, k + {{ turn }}u * K_STEP);
{% endfor %}
{% endfor %}
{% for j in range(4) %}
{% for side in sides %}
{% for i in range(side.quads) %}
        {{ side.name }}[{{ i }}] = {{ side.name }}{{ i }}_{{ turn }}[{{ j }}];
{% endfor %}
{% endfor %}
        multiply_add(left, right);
{% endfor %}
        end_block();
{% endfor %}
    }
}
