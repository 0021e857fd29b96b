vec4 act_lu_bounded_relu(vec4 x, vec4 a, vec4 b) { return keep_nan(x, min(a, max(x, b))); }
