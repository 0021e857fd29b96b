// Neighbouring invocations share a line, and the four components are parts of it.
#define LANE (INVOCATION % LANES)
#define SLOT (INVOCATION / LANES)
{% if lanes > 1 and not subgroup %}

shared highp vec2 scratch[LOCAL_SIZE];
{% endif %}
{% macro over_lanes(name, join, type) %}
{% set subgroups = lanes // subgroup if subgroup else 0 %}

{% if subgroups > 1 %}
shared highp {{ type }} {{ name }}_scratch[{{ local_size // subgroup }}];
{% endif %}
highp {{ type }} {{ name }}(highp {{ type }} value) {
{% if subgroup %}
{% for reach in (1, 2, 4, 8, 16, 32, 64) if reach < lanes and reach < subgroup %}
    value = {{ join }}(value, subgroupShuffleXor(value, {{ reach }}u));
{% endfor %}
{% if subgroups > 1 %}
    if (gl_SubgroupInvocationID == 0u) {{ name }}_scratch[gl_SubgroupID] = value;
    synchronize();
    value = {{ name }}_scratch[SLOT * {{ subgroups }}u + LANE % {{ subgroups }}u];
{% for reach in (1, 2, 4, 8, 16, 32, 64) if reach < subgroups %}
    value = {{ join }}(value, subgroupShuffleXor(value, {{ reach }}u));
{% endfor %}
{% endif %}
{% elif lanes > 1 %}
{% set part = ".x" if type == "float" else "" %}
    scratch[INVOCATION]{{ part }} = value;
    synchronize();
    for (uint reach = LANES / 2u; reach > 0u; reach /= 2u) {
        if (LANE < reach) {
            value = {{ join }}(value, scratch[INVOCATION + reach]{{ part }});
            scratch[INVOCATION]{{ part }} = value;
        }
        synchronize();
    }
    value = scratch[INVOCATION - LANE]{{ part }};
    synchronize();  // the next reduction reuses the scratch
{% endif %}
    return value;
}
{% endmacro %}
{{ over_lanes("lanes_max", "max", "float") }}
{{ over_lanes("lanes_sum", "ADD", "vec2" if row.two_sums else "float") }}

vec4 line_max(vec4 parts) { return vec4(lanes_max(max_of(parts))); }

mat2x4 line_sums(mat2x4 sums) {
{% if row.two_sums %}
    vec2 totals = lanes_sum(vec2(sum_of(sums[0]), sum_of(sums[1])));
    return mat2x4(totals.xxxx, totals.yyyy);
{% else %}
    return mat2x4(vec4(lanes_sum(sum_of(sums[0]))), vec4(0.0));
{% endif %}
}
{% if row.needs_mean %}
{{ over_lanes("lanes_centre", "ADD", "float") }}
vec4 line_centre(vec4 parts) { return vec4(lanes_centre(sum_of(parts))); }
{% endif %}
