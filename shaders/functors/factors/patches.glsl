{# A factor that is the windows of a stack of images, gathered as they are needed. A line is an output position, and
   axes are numbered from the fastest. With channels first, k counts the taps of each channel and the batch is the
   group. With channels last, k counts the channels of each tap. #}
{% macro functor(name, factor, end, k_unit, spread) %}
{% set axes = range(factor.axes) %}
{% set channels_last = factor.channels_last %}
// The first tap of four windows: its flat index and its coordinates. In the padding these wrap around below zero.
struct Lines_{{ name }} { uvec4 start{% for axis in axes %}, corner{{ axis }}{% endfor %}; };

Lines_{{ name }} lines_{{ name }}(uint batch, uint line) {
    Lines_{{ name }} lines;
{% if channels_last %}
    uvec4 position = min(line + FOUR * {{ name }}_line_step, {{ end }} - 1u);
    lines.start = position / image_positions * image_size;
    position %= image_positions;
{% else %}
    line = min(line, {{ end }} - 1u);
    uint image = line / padded_positions, passed = image * padded_positions;
    uvec4 position = min(line - passed + FOUR, min(positions, {{ end }} - passed) - 1u);
    lines.start = uvec4(image * image_size + batch * group_size);
{% endif %}
{% for axis in axes %}
    lines.corner{{ axis }} = {{ "position" if loop.last else "position % outputs" ~ axis }} * stride{{ axis }} - before{{ axis }};
    lines.start += lines.corner{{ axis }} * pitch{{ axis }};
{% if not loop.last %}
    position /= outputs{{ axis }};
{% endif %}
{% endfor %}
    return lines;
}

// The flat indices of four lines at k. A tap in the padding has some other element's, which present_{{ name }} rules out.
uvec4 indices_{{ name }}(Lines_{{ name }} lines, uint k) {
    uint offset = {{ "digit(k, channels)" if channels_last else "0u" }};
{% for axis in axes %}
    offset += digit(k, taps{{ axis }}) * (dilation{{ axis }} * pitch{{ axis }});
{% endfor %}
    uvec4 at = lines.start + (offset{{ " + k * channel_size" if not channels_last }});
    return {{ "at" if k_unit == "steps" and not factor.padded else "clamp(at, %s_bound.x, %s_bound.y)" % (name, name) }};
}

// Four lines from k to k + 3. Each column is {{ "a line" if factor.quads_along == "k" else "one k" }}.
Loaded_{{ name }} block_{{ name }}(Lines_{{ name }} lines, uint k) {
    Loaded_{{ name }} block;
{% for j in range(4) %}
{% if factor.quads_along == "k" %}
    block.part{{ j }} = stored_{{ factor.port }}(indices_{{ name }}(lines, k)[{{ j }}] >> 2);
{% elif factor.quads_along %}
{# Each window is one cell, so four neighbouring windows are a quad of the input. #}
    block.part{{ j }} = stored_{{ factor.port }}((lines.start.x >> 2) + {{ ("(k + %du)" if k_unit == "steps" else "min(k + %du, k_end - 1u)") % j }} * (channel_size >> 2));
{% else %}
    block.part{{ j }} = gather_{{ name }}(indices_{{ name }}(lines, k + {{ j }}u));
{% endif %}
{% endfor %}
    return block;
}

// Padding is a zero that is multiplied like any other value, so an infinite weight makes it NaN.
bvec4 present_{{ name }}(Lines_{{ name }} lines, uint k) {
    bvec4 inside = bvec4(true);
{% if channels_last %}
    k /= channels;
{% endif %}
{% for axis in axes if factor.padded %}
    inside = both(inside, lessThan(lines.corner{{ axis }} + digit(k, taps{{ axis }}) * dilation{{ axis }}, uvec4(length{{ axis }})));
{% endfor %}
    return inside;
}
{% endmacro %}
