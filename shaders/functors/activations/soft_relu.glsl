// max(x, 0) + ln(1 + exp(-|x|)): the plain ln(1 + exp(x)) is infinite from x = 89.
{% if math == "careful" %}
{{ use("lib/exp.glsl") }}
{{ use("lib/log.glsl") }}
vec4 act_soft_relu(vec4 x) { return max(x, 0.0) + log1p_unit(times_exp(vec4(1.0), -abs(x), vec4(0.0))); }
{% else %}
vec4 act_soft_relu(vec4 x) { return R(max(x, 0.0) + R(log(R(1.0 + R(exp(-abs(x))))))); }
{% endif %}
