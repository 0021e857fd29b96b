{# A factor that is a stack of matrices in a buffer. Its lines are the rows or the columns of the product. #}
{% macro functor(name, factor, end) %}
// Where each of four lines starts, in {{ "quads" if factor.quads_along else "elements" }}. Lines past the box repeat its last.
struct Lines_{{ name }} { uvec4 start; };

Lines_{{ name }} lines_{{ name }}(uint batch, uint line) {
    uint matrix = 0u;
{% for run in range(factor.axes) %}
    matrix += digit(batch, {{ name }}_batch{{ run }}.x) * {{ name }}_batch{{ run }}.y;
{% endfor %}
{% if factor.quads_along == "lines" %}
    uvec4 start = uvec4(matrix + min(line, {{ end }} - 4u));
{% else %}
    uvec4 start = matrix + min(line + FOUR, {{ end }} - 1u) * {{ name }}_line_stride;
{% endif %}
    return Lines_{{ name }}(start{{ " >> 2" if factor.quads_along }});
}

// Four lines from k to k + 3, with zeros from k_end on. Each column is {{ "a line" if factor.quads_along == "k" else "one k" }}.
highp mat4 block_{{ name }}(Lines_{{ name }} lines, uint k) {
    highp mat4 block = mat4(0.0);
    if (k < k_end) {
{% for j in range(4) %}
{% if factor.quads_along == "k" %}
        block[{{ j }}] = load_{{ factor.port }}(lines.start[{{ j }}] + (k >> 2));
{% else %}
        {{ "if (k + %du < k_end) " % j if j and factor.ragged_k }}{
{% if factor.quads_along %}
            block[{{ j }}] = load_{{ factor.port }}(lines.start.x + (k + {{ j }}u) * ({{ name }}_k_stride >> 2));
{% else %}
            uvec4 at = lines.start + (k + {{ j }}u) * {{ name }}_k_stride;
            block[{{ j }}] = vec4({% for i in "xyzw" %}element_{{ factor.port }}(at.{{ i }}){{ ", " if not loop.last }}{% endfor %});
{% endif %}
        }
{% endif %}
{% endfor %}
    }
    return block;
}
{% endmacro %}
