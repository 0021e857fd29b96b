{# A factor that is a stack of matrices in a buffer. Its lines are the rows or the columns of the product. #}
{% macro functor(name, factor, end) %}
// Where each of four lines starts. Lines past the box repeat its last.
struct Lines_{{ name }} { uvec4 start; };

Lines_{{ name }} lines_{{ name }}(uint batch, uint line) {
    uint matrix = 0u;
{% for run in range(factor.axes) %}
    matrix += batch % {{ name }}_batch{{ run }}.x * {{ name }}_batch{{ run }}.y;
    batch /= {{ name }}_batch{{ run }}.x;
{% endfor %}
{% if factor.quads_along == "lines" %}
    return Lines_{{ name }}(uvec4(matrix + min(line, {{ end }} - 4u)));
{% else %}
    return Lines_{{ name }}(matrix + min(line + FOUR, {{ end }} - 1u) * {{ name }}_line_stride);
{% endif %}
}

// Column j holds the four lines at k + j, or zeros from k_end on.
highp mat4 block_{{ name }}(Lines_{{ name }} lines, uint k) {
    highp mat4 block = mat4(0.0);
{% if factor.quads_along == "k" %}
    if (k < k_end) {
{% for i in range(4) %}
        block[{{ i }}] = load_{{ factor.port }}((lines.start[{{ i }}] >> 2) + (k >> 2));
{% endfor %}
    }
    return transpose(block);
{% else %}
{% for j in range(4) %}
    if (k + {{ j }}u < k_end) {
        uvec4 at = lines.start + (k + {{ j }}u) * {{ name }}_k_stride;
{% if factor.quads_along == "lines" %}
        block[{{ j }}] = load_{{ factor.port }}(at.x >> 2);
{% else %}
        block[{{ j }}] = vec4({% for i in "xyzw" %}element_{{ factor.port }}(at.{{ i }}){{ ", " if not loop.last }}{% endfor %});
{% endif %}
    }
{% endfor %}
    return block;
{% endif %}
}
{% endmacro %}
