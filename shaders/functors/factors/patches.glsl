{# A factor that is the windows of a stack of images, gathered as they are needed. A line is an output position,
   k counts channels and taps, and the batch is the group. Axes are numbered from the fastest. #}
{% macro functor(name, factor, end, k_unit, spread) %}
{% set axes = range(factor.axes) %}
// The first tap of four windows: its flat index and its coordinates. In the padding these wrap around below zero.
struct Lines_{{ name }} { uvec4 start{% for axis in axes %}, corner{{ axis }}{% endfor %}; };

Lines_{{ name }} lines_{{ name }}(uint batch, uint line) {
    line = min(line, {{ end }} - 1u);
    uint image = line / padded_positions, passed = image * padded_positions;
    uvec4 position = min(line - passed + FOUR, min(positions, {{ end }} - passed) - 1u);
    Lines_{{ name }} lines;
    lines.start = uvec4(image * image_size + batch * group_size);
{% for axis in axes %}
    lines.corner{{ axis }} = {{ "position" if loop.last else "position % outputs" ~ axis }} * stride{{ axis }} - before{{ axis }};
    lines.start += lines.corner{{ axis }} * pitch{{ axis }};
{% if not loop.last %}
    position /= outputs{{ axis }};
{% endif %}
{% endfor %}
    return lines;
}

{% if factor.quads_along %}
// Each window is one cell, so four neighbouring windows are a quad of the input.
Part_{{ name }} taps_{{ name }}(Lines_{{ name }} lines, uint k) {
    return stored_{{ factor.port }}((lines.start.x >> 2) + {{ "k" if k_unit == "steps" else "min(k, k_end - 1u)" }} * (channel_size >> 2));
}
{% else %}
// A tap in the padding loads some other element, which present_{{ name }} then rules out.
Part_{{ name }} taps_{{ name }}(Lines_{{ name }} lines, uint k) {
    uint offset = 0u;
{% for axis in axes %}
    offset += digit(k, taps{{ axis }}) * (dilation{{ axis }} * pitch{{ axis }});
{% endfor %}
    uvec4 at = lines.start + (offset + k * channel_size);
    return gather_{{ name }}({{ "at" if k_unit == "steps" and not factor.padded else "clamp(at, bound.x, bound.y)" }});
}
{% endif %}

// Four lines from k to k + 3. Each column is one k.
Loaded_{{ name }} block_{{ name }}(Lines_{{ name }} lines, uint k) {
    return Loaded_{{ name }}({% for j in range(4) %}taps_{{ name }}(lines, k + {{ j }}u){{ ", " if not loop.last }}{% endfor %});
}

// Padding is a zero that is multiplied like any other value, so an infinite weight makes it NaN.
bvec4 present_{{ name }}(Lines_{{ name }} lines, uint k) {
    bvec4 inside = bvec4(true);
{% for axis in axes if factor.padded %}
    inside = both(inside, lessThan(lines.corner{{ axis }} + digit(k, taps{{ axis }}) * dilation{{ axis }}, uvec4(length{{ axis }})));
{% endfor %}
    return inside;
}
{% endmacro %}
