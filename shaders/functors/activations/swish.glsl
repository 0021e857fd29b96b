{% if math == "careful" %}
{{ use("lib/exact.glsl") }}
{{ use("lib/gate.glsl") }}
vec4 act_swish(vec4 x, vec4 a) {
{% if wide %}
    vec4 high = x, low = vec4(0.0);
    multiply_pair(high, low, a);  // rounding a * x would cost |a * x| ULP in the tail
    return gated(x, high, low);
{% else %}
    return gated(x, a * x, vec4(0.0));
{% endif %}
}
{% else %}
vec4 act_swish(vec4 x, vec4 a) { return R(x / R(1.0 + R(exp(-R(a * x))))); }
{% endif %}
