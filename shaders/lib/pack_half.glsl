// The nearest F16, ties to even, for a driver whose packHalf2x16 is slow or was not seen to round so.
// Some truncate, and some garble what overflows.
uvec2 pack_halves(highp vec4 x) {
    ivec4 size = floatBitsToInt(x) & 0x7FFFFFFF;
    ivec4 bits = min((size - 0x38000000 + 0xFFF + ((size >> 13) & 1)) >> 13, 0x7C00);  // the greatest is infinity
    highp vec4 subnormal = roundEven(intBitsToFloat(size) * 16777216.0);
    bits = mix(bits, ivec4(subnormal), lessThan(size, ivec4(0x38800000)));  // below 2^-14
    bits = mix(bits, ivec4(0x7E00), greaterThan(size, ivec4(0x7F800000)));  // NaN
    uvec4 halves = uvec4(bits) | ((floatBitsToUint(x) >> 16) & 0x8000u);
    return halves.xz | (halves.yw << 16);
}
