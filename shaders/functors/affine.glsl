vec4 apply_weight(vec4 x, vec4 weight) { return R(x * weight); }
vec4 apply_bias(vec4 x, vec4 bias) { return R(x + bias); }
