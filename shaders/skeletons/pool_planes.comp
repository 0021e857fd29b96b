{{ use("lib/prelude.glsl") }}
{{ use("lib/stages.glsl") }}
{{ use("lib/numbers.glsl") }}
{{ use("lib/pooled.glsl") }}

// Pooling of planes whose rows do not start on quads, tiled like a depthwise convolution.
// The components of a total are the tile's columns, and each line of the input under the tile is totalled once.
{{ use("depthwise/tile.glsl") }}
{{ use("depthwise/planes.glsl") }}

Total line_total(int offset, bool always_inside) {
    load_line(offset, always_inside);
    Total total, lost = Total(0.0);
{% for tap in range(across.taps) %}
    vec4 cells{{ tap }} = vec4({% for column in range(4) %}line[{{ across.index(column % across.outputs, tap) }}]{{ ", " if not loop.last }}{% endfor %});
    {{ ("add(total, lost, term(cells%d));" if tap else "total = term(cells%d);") % tap }}
{% endfor %}
    return settled(total, lost);
}

// How many taps of the windows at these outputs count, along an axis.
vec4 counted_taps(uvec4 outputs, uint axis, uint taps, uint length) {
    uint before = uint(PADDING[axis]), dilation = uint(DILATION[axis]);
    uvec4 start = outputs * uint(STRIDE[axis]);
{% if counted_padding %}
    uint after = uvec2{{ counted_padding }}[axis];
    return vec4(taps_between(0u, before + length + after, start, taps, dilation));
{% else %}
    return vec4(taps_between(before, before + length, start, taps, dilation));
{% endif %}
}

void main() {
    if (!start_tile()) return;
{% for offset in down.offsets %}
    Total line{{ loop.index0 }} = line_total({{ offset }}, {{ "true" if offset in down.inside else "false" }});
{% endfor %}
    vec4 taps_across = counted_taps(left + uvec4(0u, 1u, 2u, 3u), 1u, TAPS_ACROSS, width);
{% for row in range(down.outputs) %}

    Total total{{ row }} = line{{ down.index(row, 0) }}, lost{{ row }} = Total(0.0);
{% for tap in range(1, down.taps) %}
    add(total{{ row }}, lost{{ row }}, line{{ down.index(row, tap) }});
{% endfor %}
    vec4 y{{ row }} = pooled(settled(total{{ row }}, lost{{ row }}), taps_across * counted_taps(uvec4(top + {{ row }}u), 0u, TAPS_DOWN, height));
{% endfor %}

    start_writing();
{% for row in range(down.outputs) %}
    write_row({{ row }}u, Cell[COLUMNS]({% for column in range(across.outputs) %}y{{ row }}[{{ column }}]{{ ", " if not loop.last }}{% endfor %}));
{% endfor %}
    finish_writing();
}
