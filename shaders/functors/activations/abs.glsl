vec4 act_abs(vec4 x) { return abs(x); }
