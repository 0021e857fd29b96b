// A select, not a product: a dropped element is 0 even where its input is infinite or NaN.
// Ratio 1 comes with a gain of 0 and drops everything.
vec4 dropout_backward(vec4 x, vec4 mask, vec4 gain) {
    return mix(R(x * gain), vec4(0.0), equal(mask * gain, vec4(0.0)));
}
