{# A work group shares this factor. Its invocations take turns at loading a step's blocks, in the order in which they lie in memory. #}
{% set name, width = side.name, side.quads * side.team * side.turns %}
{% set loads = range(0, width * tiling.depth // 4, local_size) %}
// One step, as the quads of lines at each k. A gap follows each four values of k, so that blocks which are stored
// together fall in different banks.
const uint {{ name }}_width = {{ width }}u, {{ name }}_pitch = 4u * {{ name }}_width + {{ tiling.gap }}u;
shared highp vec4 {{ name }}_tile[DEPTH / 4u * {{ name }}_pitch];
{% for first in loads %}

Lines_{{ name }} {{ name }}_lines{{ first }};
Loaded_{{ name }} {{ name }}_loaded{{ first }};
uint {{ name }}_quad{{ first }}, {{ name }}_k{{ first }};
bool {{ name }}_mine{{ first }};
{% endfor %}

void start_{{ name }}(uvec3 corner) {
    // The left factor's blocks are dealt out from the first invocation on, and the right's up to the last.
    uint number = (gl_LocalInvocationIndex + {{ "0u" if name == "left" else "right_width * DEPTH / 4u" }}) % LOCAL_SIZE;
{% for first in loads %}
    {{ name }}_mine{{ first }} = number + hidden_zero < {{ name }}_width * DEPTH / 4u;  // even where it always is, a branch keeps the loads early
    {{ name }}_quad{{ first }} = {{ "number / (DEPTH / 4u)" if side.factor.k_is_fastest else "number %% %s_width" % name }};
    {{ name }}_k{{ first }} = {{ "number % (DEPTH / 4u)" if side.factor.k_is_fastest else "number / %s_width" % name }};
    {{ name }}_lines{{ first }} = lines_{{ name }}(corner.x, corner.{{ side.axis }} + {{ name }}_quad{{ first }} * 4u);
    number += LOCAL_SIZE;
{% endfor %}
}

void load_{{ name }}(uint k) {
{% for first in loads %}
    if ({{ name }}_mine{{ first }}) {{ name }}_loaded{{ first }} = block_{{ name }}({{ name }}_lines{{ first }}, k + {{ name }}_k{{ first }} * 4u);
{% endfor %}
}

void advance_{{ name }}(uint k) {
{% for first in loads %}
    if ({{ name }}_mine{{ first }}) {
        highp mat4 block = ready_{{ name }}({{ name }}_loaded{{ first }}, {{ name }}_lines{{ first }}, k + {{ name }}_k{{ first }} * 4u);
        uint at = {{ name }}_k{{ first }} * {{ name }}_pitch + {{ name }}_quad{{ first }};
{% for j in range(4) %}
        {{ name }}_tile[at + {{ j }}u * {{ name }}_width] = block[{{ j }}];
{% endfor %}
    }
{% endfor %}
}
