vec4 act_square(vec4 x) { return R(x * x); }
