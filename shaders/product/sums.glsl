{# An invocation's sums, in up to three levels. `Summation` in ops/kernels/product/tiling.py explains them. #}
{% set has_partials = summation.run and summation.runs_per_carry != 1 %}
// Not arrays: one that is ever indexed by a variable is kept in memory, not in registers.
{% for i in range(count) %}
vec4 sum{{ i }}{{ ", partial%d" % i if has_partials }}{{ ", total%d" % i if summation.runs_per_carry }};
{% endfor %}

void clear_sums() {
{% for i in range(count) %}
    sum{{ i }} = {{ "partial%d = " % i if has_partials }}{{ "total%d = " % i if summation.runs_per_carry }}vec4(0.0);
{% endfor %}
}

// One value of k.
void multiply_add(vec4 left[{{ sides[0].quads }}], vec4 right[{{ sides[1].quads }}]) {
{% for i in range(count) %}
{% set row = i // tiling.quads %}
{% set a, b = "left[%d].%s" % (row // 4, "xyzw"[row % 4]), "right[%d]" % (i % tiling.quads) %}
{% if math == "careful" %}
    sum{{ i }} = fma(vec4({{ a }}), {{ b }}, sum{{ i }});
{% else %}
    sum{{ i }} = S(sum{{ i }} + R({{ a }} * {{ b }}));
{% endif %}
{% endfor %}
}

void start_run() {
{% for i in range(count if has_partials else 0) %}
    sum{{ i }} = vec4(0.0);
{% endfor %}
}

void end_run() {
{% for i in range(count if summation.run else 0) %}
    {{ ("add_run(partial%d, sum%d)" if has_partials else "carry(total%d, sum%d)") % (i, i) }};
{% endfor %}
}

void carry_partials() {
{% for i in range(count if summation.runs_per_carry > 1 else 0) %}
    carry(total{{ i }}, partial{{ i }});
{% endfor %}
}
