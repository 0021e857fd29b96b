// GLSL leaves the root of a negative number undefined.
vec4 act_sqrt(vec4 x) { return mix(R(sqrt(x)), vec4(NOT_A_NUMBER), lessThan(x, vec4(0.0))); }
