vec4 act_bounded_relu(vec4 x, vec4 a) { return keep_nan(x, min(a, max(x, 0.0))); }
