// Neighbouring invocations take neighbouring columns, and each component is a column of its own.
#define LANE (INVOCATION / SLOTS)
#define SLOT (INVOCATION % SLOTS)
#define STAGGER (LANE * {{ columns.stagger }}u % 4u)
{# Where a quad's columns all belong to one line, they are joined before they are shared. #}
{% set whole_quads = columns.joined % 4 == 0 and columns.period == 1 %}
{% set parts_in_lane = columns.joined // 4 if whole_quads else columns.joined %}
{% set parts = lanes * parts_in_lane %}
{% set lines = 4 * local_size // lanes // columns.joined %}
{% if lanes * columns.joined == 1 %}
vec4 line_max(vec4 own) { return own; }
vec4 line_sum(vec4 own) { return own; }
{% else %}

// Each of the group's lines is reduced from {{ parts }} parts, which pass through shared memory.
const uint GROUP_LINES = {{ lines }}u;
shared highp float parts[{{ parts }}u * GROUP_LINES], results[GROUP_LINES];

// The line of each of an invocation's columns, and which of that line's parts it is.
{% if whole_quads %}
uvec4 own_lines() { return uvec4(SLOT / {{ parts_in_lane }}u); }
uvec4 own_parts() { return uvec4(LANE * {{ parts_in_lane }}u + SLOT % {{ parts_in_lane }}u); }
{% elif columns.stagger %}
// Those that are staggered past the first column wrap round to the last slot's, which are not used.
uvec4 own_lines() {
    uvec4 column = (elements_of(SLOT + SLOTS) - STAGGER) % GROUP_LINES;
    return column % 4u * SLOTS + column / 4u;  // in this order, neighbouring slots use neighbouring banks
}
uvec4 own_parts() { return uvec4(LANE); }
{% else %}
// In every SPAN columns, those that lie PERIOD apart belong to one line.
const uint SPAN = {{ columns.joined * columns.period }}u, PERIOD = {{ columns.period }}u;
uvec4 own_lines() { return elements_of(SLOT) / SPAN * PERIOD + elements_of(SLOT) % PERIOD; }
uvec4 own_parts() { return LANE * {{ parts_in_lane }}u + elements_of(SLOT) % SPAN / PERIOD; }
{% endif %}
{# Joins the `count` parts of each line, a few at a time and pairwise, until one is left. #}
{% macro fold(join, count) %}
{% set left = 1 if count <= 16 else (count + 7) // 8 %}
{% set taken = (count + left - 1) // left %}
{% for first in range(0, left * lines, local_size) %}
    if ({{ first }}u + INVOCATION < {{ left }}u * GROUP_LINES) {
        uint i = {{ first }}u + INVOCATION;
{% for j in range(taken) %}
{% set part = "parts[i + %du * GROUP_LINES]" % (j * left) %}
{% set nothing = "part0" if join == "max" else "0.0" %}
        highp float part{{ j }} = {{ part if (j + 1) * left <= count else "i < %du * GROUP_LINES ? %s : %s" % (count - j * left, part, nothing) }};
{% endfor %}
{% for reach in (1, 2, 4, 8) %}
{% for j in range(0, taken - reach, 2 * reach) %}
        part{{ j }} = {{ join }}(part{{ j }}, part{{ j + reach }});
{% endfor %}
{% endfor %}
        {{ "parts" if left > 1 else "results" }}[i] = part0;
    }
{% endfor %}
    synchronize();
{{ fold(join, left) if left > 1 -}}
{% endmacro %}
{% for name, join in (("max", "max"), ("sum", "ADD")) %}

vec4 line_{{ name }}(vec4 own) {
    uvec4 line = own_lines(), to = own_parts() * GROUP_LINES + line;
{% if whole_quads %}
    parts[to.x] = {{ name }}_of(own);
{% else %}
{% for component in "xyzw" %}
    parts[to.{{ component }}] = own.{{ component }};
{% endfor %}
{% endif %}
    synchronize();
{{ fold(join, parts) }}    return {{ "vec4(results[line.x])" if whole_quads else "vec4(results[line.x], results[line.y], results[line.z], results[line.w])" }};
}
{% endfor %}
{% endif %}

vec4 line_centre(vec4 own) { return line_sum(own); }

mat2x4 line_sums(mat2x4 sums) {
    vec4 first = line_sum(sums[0]);
    return mat2x4(first, {{ "line_sum(sums[1])" if row.two_sums else "vec4(0.0)" }});
}
