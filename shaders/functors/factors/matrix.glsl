{# A factor that is a stack of matrices in a buffer. Its lines are the rows or the columns of the product. #}
{% macro functor(name, factor, end, k_unit, spread) %}
// Where each of four lines starts, in {{ "quads" if factor.quads_along else "elements" }}. Lines past the box repeat its last.
struct Lines_{{ name }} { uvec4 start; };

Lines_{{ name }} lines_{{ name }}(uint batch, uint line) {
    uint matrix = 0u;
{% for run in range(factor.axes) %}
    matrix += digit(batch, {{ name }}_batch{{ run }}.x) * {{ name }}_batch{{ run }}.y;
{% endfor %}
{% set stride = "(%s_line_stride >> 2)" % name if factor.quads_along else name ~ "_line_stride" %}
{% if factor.quads_along == "lines" %}
    return Lines_{{ name }}(uvec4((matrix + min(line, {{ end }} - 4u)) >> 2));
{% elif factor.lines_on_quads and not spread %}
    return Lines_{{ name }}((matrix{{ " >> 2" if factor.quads_along }}) + min(line, {{ end }} - 4u) * {{ stride }} + FOUR * {{ stride }});
{% else %}
    return Lines_{{ name }}((matrix{{ " >> 2" if factor.quads_along }}) + min(line + FOUR * {{ name }}_line_step, {{ end }} - 1u) * {{ stride }});
{% endif %}
}

// Four lines from k to k + 3. Each column is {{ "a line" if factor.quads_along == "k" else "one k" }}.
Loaded_{{ name }} block_{{ name }}(Lines_{{ name }} lines, uint k) {
    uvec4 ks = {{ {"steps": "k + FOUR", "quads": "min(k, k_end - 4u) + FOUR", "terms": "min(k + FOUR, k_end - 1u)"}[k_unit] }};
    Loaded_{{ name }} block;
{% for j in range(4) %}
{% if factor.quads_along == "k" %}
    block.part{{ j }} = stored_{{ factor.port }}(lines.start[{{ j }}] + (ks.x >> 2));
{% elif factor.quads_along %}
    block.part{{ j }} = stored_{{ factor.port }}(lines.start.x + ks[{{ j }}] * ({{ name }}_k_stride >> 2));
{% else %}
    block.part{{ j }} = gather_{{ name }}(lines.start + ks[{{ j }}] * {{ name }}_k_stride);
{% endif %}
{% endfor %}
    return block;
}

bvec4 present_{{ name }}(Lines_{{ name }} lines, uint k) { return bvec4(true); }
{% endmacro %}
