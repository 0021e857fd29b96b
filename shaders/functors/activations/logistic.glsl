{% if math == "careful" %}
{{ use("lib/gate.glsl") }}
vec4 act_logistic(vec4 x) { return gated(vec4(1.0), x, vec4(0.0)); }
{% else %}
vec4 act_logistic(vec4 x) { return R(1.0 / R(1.0 + R(exp(-x)))); }
{% endif %}
