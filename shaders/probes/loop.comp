#version 310 es
// Asks for operands[0].x iterations and reports how many ran. The hash keeps the loop from becoming a formula.
layout(local_size_x = 1) in;
layout(std430, binding = 0) readonly buffer Operands { highp vec4 operands[]; };
layout(std430, binding = 1) writeonly buffer Results { highp float results[]; };

void main() {
    uint asked = uint(operands[0].x), ran = 0u, hash = 1u;
    for (; ran < asked && hash != 0u; ++ran) hash = hash * (2u * hash + 1u) + 2u;  // stays odd
    results[0] = float(ran);
}
