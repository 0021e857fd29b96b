{# Each output is one cell of the input: transpose, concatenate, pad and nearest resize. #}
{% if axes | selectattr("kind", "==", "ramp") | list %}
{{ use("lib/ramp.glsl") }}
{% endif %}
vec4 gather(Place place) {
    uvec4 index = copied_index(place);
    bvec4 inside = bvec4(true);
{% for axis in axes %}
{% set a = loop.index0 %}
{% if axis.kind != "plain" %}
    uvec4 position{{ a }} = {{ "cell_at(coordinate%d(place), 0u)" % a if axis.kind == "ramp" else "place.at%d - before%d" % (a, a) }};
    index += clamped(position{{ a }}, last{{ a }}) * stride{{ a }};
    inside = both(inside, lessThan(position{{ a }}, uvec4(length{{ a }})));
{% endif %}
{% endfor %}
    return {{ "mix(R(vec4(fill)), fetch(index), inside)" if fills | default(false) else "fetch(index)" }};
}
