{{ use("lib/window.glsl") }}
{{ use("lib/pooled.glsl") }}

vec4 gather(Place place, Total total) {
    highp vec4 cells = vec4(1.0);
{% for axis in axes %}
{% set a = loop.index0 %}
{% if axis.kind == "slide" and total.divides %}
{% set counted = "0u, before{0} + length{0} + after{0}" if count_padding else "before{0}, before{0} + length{0}" %}
    cells *= vec4(taps_between({{ counted.format(a) }}, place.at{{ a }} * step{{ a }}, size{{ a }}, dilation{{ a }}));
{% endif %}
{% endfor %}
    return pooled(total, cells);
}
