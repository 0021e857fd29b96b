{#
Reductions over the LANES invocations that share a line: line_max, line_centre and line_sums.
A group works on SLOTS lines, or quads of columns, at once.
#}
const uint LANES = {{ lanes }}u, SLOTS = LOCAL_SIZE / LANES;
{% if subgroup %}
#define INVOCATION (gl_SubgroupID * {{ subgroup }}u + gl_SubgroupInvocationID)
{% else %}
#define INVOCATION gl_LocalInvocationIndex
{% endif %}
#define ADD(a, b) S((a) + (b))
float max_of(vec4 x) { return max(max(x.x, x.y), max(x.z, x.w)); }
float sum_of(vec4 x) { return ADD(ADD(x.x, x.y), ADD(x.z, x.w)); }

{{ use("lib/reduce_columns.glsl" if columns else "lib/reduce_rows.glsl") }}

// A row functor has two sums, one in each column.
mat2x4 add_sums(mat2x4 a, mat2x4 b) { return mat2x4(ADD(a[0], b[0]), ADD(a[1], b[1])); }

// One more step of a sum that may be long.
void accumulate(inout mat2x4 sums, inout mat2x4 lost, mat2x4 terms) {
{% if math == "careful" %}
    for (int i = 0; i < {{ 2 if row.two_sums else 1 }}; ++i) {  // Kahan's compensation
        precise vec4 term = fence(terms[i] - lost[i]), sum = fence(sums[i] + term), error = fence(sum - sums[i]) - term;
        lost[i] = mix(error, vec4(0.0), isinf(sum));
        sums[i] = sum;
    }
{% else %}
    sums = add_sums(sums, terms);
{% endif %}
}
