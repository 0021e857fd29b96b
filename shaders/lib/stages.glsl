{# Chains the element-wise functors into read_input and write_output, which every skeleton calls. #}
{{ use("lib/storage.glsl") }}
{% for read in broadcasts %}

// {{ read.port }}, broadcast. Each run of axes has its length in the output and its stride in {{ read.port }}.
{% for run in range(read.runs) %}
{% if read.fixed %}
const uvec2 {{ read.port }}_run{{ run }} = uvec2({{ read.fixed[run] | join("u, ") }}u);
{% else %}
uniform uvec2 {{ read.port }}_run{{ run }};
{% endif %}
{% endfor %}

uint index_in_{{ read.port }}(uint index) {
    uint found = 0u;
{% for run in range(read.runs) %}
    found += index % {{ read.port }}_run{{ run }}.x * {{ read.port }}_run{{ run }}.y;
    index /= {{ read.port }}_run{{ run }}.x;
{% endfor %}
    return found;
}

highp vec4 broadcast_{{ read.port }}(uint quad) {
{% if read.access == "quad" %}
    return load_{{ read.port }}(index_in_{{ read.port }}(quad * 4u) >> 2);
{% elif read.access == "splat" %}
    return vec4(element_{{ read.port }}(index_in_{{ read.port }}(quad * 4u)));
{% elif read.access == "two splats" %}
    highp float first = element_{{ read.port }}(index_in_{{ read.port }}(quad * 4u)), last = element_{{ read.port }}(index_in_{{ read.port }}(quad * 4u + 3u));
    return mix(vec4(last), vec4(first), lessThan(uvec4(0u, 1u, 2u, 3u), uvec4({{ read.port }}_run0.x - quad * 4u % {{ read.port }}_run0.x)));
{% else %}
    highp vec4 values;
    for (int i = 0; i < 4; ++i) values[i] = element_{{ read.port }}(index_in_{{ read.port }}(elements_of(quad)[i]));
    return values;
{% endif %}
}
{% endfor %}
{% for call in before + after %}

{{ use(call.path) }}
{% for type, name in call.uniforms %}
uniform {{ type }} {{ name }};
{% endfor %}
{% endfor %}
{% macro apply(calls) %}
{% for call in calls %}
{% if call.side_output %}
    vec4 to_{{ call.side_output }};
{% endif %}
    x = {{ call.function }}({{ (("x",) + call.arguments) | join(", ") }});
{% if call.side_output and writes %}
    store_{{ call.side_output }}(quad, to_{{ call.side_output }}, wanted);
{% endif %}
{% endfor %}
{% endmacro %}
{% if source %}

// `wanted` says for which elements a stage's side output, such as a mask, is written.
vec4 read_input(uint quad, bvec4 wanted) {
    vec4 x = R({{ source }});
{{ apply(before) }}    return x;
}
{% endif %}
{% if writes %}

// No load is moved above a store, which might overwrite it. So a skeleton that has several quads to write
// does best to take them all through the stages first.
vec4 after_stages(uint quad, vec4 x, bvec4 wanted) {
{{ apply(after) }}    return x;
}

void store_output(uint quad, vec4 y, bvec4 wanted) { store_{{ destination }}(quad, y, wanted); }
void write_output(uint quad, vec4 x, bvec4 wanted) { store_output(quad, after_stages(quad, x, wanted), wanted); }
{% endif %}
