// The nearest F16, ties to even, in integer arithmetic. packHalf2x16 would not do: its rounding is
// not specified, and some compilers remove a pack that is followed by an unpack.
highp vec4 round_to_half(highp vec4 x) {
    uvec4 bits = floatBitsToUint(x), size = bits & 0x7FFFFFFFu;
    highp vec4 y = uintBitsToFloat((size + 0xFFFu + ((size >> 13) & 1u)) & 0xFFFFE000u);
    highp vec4 subnormal = roundEven(uintBitsToFloat(size) * 16777216.0) * 5.9604644775390625e-8;
    y = mix(y, subnormal, lessThan(size, uvec4(0x38800000u)));  // below 2^-14
    y = mix(y, vec4(INFINITY), greaterThanEqual(size, uvec4(0x477FF000u)));  // from 65520
    y = uintBitsToFloat(floatBitsToUint(y) | (bits & 0x80000000u));
    return mix(y, x, greaterThan(size, uvec4(0x7F800000u)));  // NaN
}
highp vec2 round_to_half(highp vec2 x) { return round_to_half(x.xyxy).xy; }
highp float round_to_half(highp float x) { return round_to_half(vec4(x)).x; }
