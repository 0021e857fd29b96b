{% if math == "careful" %}
{{ use("lib/exp.glsl") }}
vec4 act_elu(vec4 x, vec4 a) { return mix(x, a * exp_minus_one(x), lessThan(x, vec4(0.0))); }
{% else %}
vec4 act_elu(vec4 x, vec4 a) { return mix(x, R(a * R(R(exp(x)) - 1.0)), lessThan(x, vec4(0.0))); }
{% endif %}
