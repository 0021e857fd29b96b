{# Each invocation reads this factor itself, and keeps one step of it in registers. #}
{% set name = side.name %}
{% for i in range(side.quads) %}
Lines_{{ name }} {{ name }}_lines{{ i }};
{% for j in range(tiling.depth // 4) %}
Loaded_{{ name }} {{ name }}_loaded{{ i }}_{{ j }};
highp mat4 {{ name }}_block{{ i }}_{{ j }};
{% endfor %}
{% endfor %}

void start_{{ name }}(uvec3 corner) {
{% for i in range(side.quads) %}
    {{ name }}_lines{{ i }} = lines_{{ name }}(corner.x, corner.{{ side.axis }} + line_of_{{ name }}({{ i }}u));
{% endfor %}
}

void load_{{ name }}(uint k) {
{% for j in range(tiling.depth // 4) %}
{% for i in range(side.quads) %}
    {{ name }}_loaded{{ i }}_{{ j }} = block_{{ name }}({{ name }}_lines{{ i }}, k + {{ j }}u * K_STEP);
{% endfor %}
{% endfor %}
}

void advance_{{ name }}(uint k) {
{% for j in range(tiling.depth // 4) %}
{% for i in range(side.quads) %}
    {{ name }}_block{{ i }}_{{ j }} = ready_{{ name }}({{ name }}_loaded{{ i }}_{{ j }}, {{ name }}_lines{{ i }}, k + {{ j }}u * K_STEP);
{% endfor %}
{% endfor %}
}
