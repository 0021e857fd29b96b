// A select, not a product: a dropped element is 0 even where its input is infinite or NaN.
// Ratio 1 comes with a gain of 0 and drops everything.
vec4 dropout_backward(vec4 x, vec4 mask, vec4 gain) {
    return mix(vec4(0.0), R(x * gain), both(notEqual(mask, vec4(0.0)), notEqual(gain, vec4(0.0))));
}
