vec4 act_relu(vec4 x) { return keep_nan(x, max(x, 0.0)); }
