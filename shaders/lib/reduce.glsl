{# Reductions over the LANES invocations that share a line. A group works on SLOTS lines at once. #}
const uint LANES = {{ lanes }}u, SLOTS = LOCAL_SIZE / LANES;
{% if subgroup %}
#define INVOCATION (gl_SubgroupID * {{ subgroup }}u + gl_SubgroupInvocationID)
{% else %}
#define INVOCATION gl_LocalInvocationIndex
{% endif %}
{% if across %}
// Neighbouring invocations take neighbouring columns, and each component is a line of its own.
#define LANE (INVOCATION / SLOTS)
#define SLOT (INVOCATION % SLOTS)
{% else %}
#define LANE (INVOCATION % LANES)
#define SLOT (INVOCATION / LANES)
{% endif %}
#define ADD(a, b) S((a) + (b))

void synchronize() {
    memoryBarrierShared();
    barrier();
}
{% set type = "vec4" if across else "float" %}
{% if lanes > 1 and not subgroup %}

const uint LANE_STRIDE = {{ "SLOTS" if across else "1u" }};
shared highp {{ type }} scratch[LOCAL_SIZE];
{% endif %}
{% for name, join in reductions %}

{% if subgroup and lanes > subgroup %}
shared highp float {{ name }}_scratch[{{ local_size // subgroup }}];
{% endif %}
vec4 {{ name }}(vec4 parts) {
{% if across %}
    highp vec4 value = parts;
{% else %}
    highp float value = {{ join }}({{ join }}(parts.x, parts.y), {{ join }}(parts.z, parts.w));
{% endif %}
{% if subgroup %}
{% for reach in (1, 2, 4, 8, 16, 32, 64) if reach < lanes and reach < subgroup %}
    value = {{ join }}(value, subgroupShuffleXor(value, {{ reach }}u));
{% endfor %}
{% if lanes > subgroup %}
{% set teams = lanes // subgroup %}
    if (gl_SubgroupInvocationID == 0u) {{ name }}_scratch[gl_SubgroupID] = value;
    synchronize();
    value = {{ name }}_scratch[SLOT * {{ teams }}u + LANE % {{ teams }}u];
{% for reach in (1, 2, 4, 8, 16, 32, 64) if reach < teams %}
    value = {{ join }}(value, subgroupShuffleXor(value, {{ reach }}u));
{% endfor %}
{% endif %}
{% elif lanes > 1 %}
    scratch[INVOCATION] = value;
    synchronize();
    for (uint reach = LANES / 2u; reach > 0u; reach /= 2u) {
        if (LANE < reach) {
            value = {{ join }}(value, scratch[INVOCATION + reach * LANE_STRIDE]);
            scratch[INVOCATION] = value;
        }
        synchronize();
    }
    value = scratch[INVOCATION - LANE * LANE_STRIDE];
    synchronize();  // the next reduction reuses the scratch
{% endif %}
    return vec4(value);
}
{% endfor %}

// A row functor has two sums, one in each column.
mat2x4 add_sums(mat2x4 a, mat2x4 b) { return mat2x4(ADD(a[0], b[0]), ADD(a[1], b[1])); }

mat2x4 line_sums(mat2x4 sums) { return mat2x4(line_sum(sums[0]), {{ "line_second_sum(sums[1])" if row.two_sums else "vec4(0.0)" }}); }

// One more step of a sum that may be long.
void accumulate(inout mat2x4 sums, inout mat2x4 lost, mat2x4 terms) {
{% if math == "careful" %}
    for (int i = 0; i < {{ 2 if row.two_sums else 1 }}; ++i) {  // Kahan's compensation
        precise vec4 term = terms[i] - lost[i], sum = sums[i] + term, error = (sum - sums[i]) - term;
        lost[i] = mix(error, vec4(0.0), isinf(sum));
        sums[i] = sum;
    }
{% else %}
    sums = add_sums(sums, terms);
{% endif %}
}
