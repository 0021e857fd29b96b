vec4 act_identity(vec4 x) { return x; }
