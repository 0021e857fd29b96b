{{ use("lib/window.glsl") }}
{{ use("lib/pooled.glsl") }}

// How many taps of the windows at `start` lie before `edge`. Both count from the start of the padding.
uvec4 taps_before(uint edge, uvec4 start, uint size, uint dilation) {
    return min((max(start, edge) - start + dilation - 1u) / dilation, size);
}

vec4 gather(Place place, Total total) {
    highp vec4 cells = vec4(1.0);
{% for axis in axes %}
{% set a = loop.index0 %}
{% if axis.kind == "slide" and total.divides %}
{% set window = "place.at%d * step%d, size%d, dilation%d" % (a, a, a, a) %}
{% if count_padding %}
    uvec4 taps{{ a }} = taps_before(before{{ a }} + length{{ a }} + after{{ a }}, {{ window }});
{% else %}
    uvec4 taps{{ a }} = taps_before(before{{ a }} + length{{ a }}, {{ window }}) - taps_before(before{{ a }}, {{ window }});
{% endif %}
    cells *= vec4(taps{{ a }});
{% endif %}
{% endfor %}
    return pooled(total, cells);
}
