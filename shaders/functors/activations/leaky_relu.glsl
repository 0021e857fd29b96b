vec4 act_leaky_relu(vec4 x, vec4 a) { return mix(R(a * x), x, greaterThan(x, vec4(0.0))); }
