{{ use("lib/philox.glsl") }}
{{ use("functors/dropout.glsl") }}
// One counter for each quad, so the mask depends only on the seed and the element's index.
// Comparing 31 bits leaves room for a threshold that drops everything.
vec4 dropout(vec4 x, uint quad, uvec2 key, uint threshold, vec4 gain, out vec4 mask) {
    mask = ones_where(greaterThanEqual(philox(uvec4(quad, 0u, 0u, 0u), key) >> 1, uvec4(threshold)));
    return dropout_backward(x, mask, gain);
}

vec4 dropout(vec4 x, uint quad, uvec2 key, uint threshold, vec4 gain) {
    vec4 mask;
    return dropout(x, quad, key, threshold, gain, mask);
}
