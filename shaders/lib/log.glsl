// ln(1 + u) for u in [0, 1], as 2 atanh(u / (2 + u)). The built-in log has only absolute accuracy near 1.
vec4 log1p_unit(vec4 u) {
    precise vec4 s = u / (1.0 + 0.5 * u);  // twice atanh's argument, so that a tiny u does not underflow
    vec4 q = 0.25 * s * s;
    vec4 series = (((((q / 15.0 + 1.0 / 13.0) * q + 1.0 / 11.0) * q + 1.0 / 9.0) * q + 1.0 / 7.0) * q + 0.2) * q;
    return s * q * (series + 1.0 / 3.0) + s;
}

// ln(1 + u) for any finite u >= 0.
vec4 log1p(vec4 u) {
    ivec4 bits = floatBitsToInt(1.0 + u);
    vec4 exponent = vec4((bits >> 23) - 127);
    vec4 fraction = intBitsToFloat((bits & 0x7FFFFF) | 0x3F800000) - 1.0;
    return keep_nan(u, exponent * 0.693147181 + log1p_unit(mix(fraction, u, equal(exponent, vec4(0.0)))));
}
