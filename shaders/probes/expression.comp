#version 310 es
// One expression of a, b and c for each element. They come from memory, so the compiler cannot fold them.
precision highp float;
layout(local_size_x = 64) in;
layout(std430, binding = 0) readonly buffer Operands { vec4 operands[]; };
layout(std430, binding = 1) writeonly buffer Results { float results[]; };
uniform uint count;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    {{ precision }} float a = operands[i].x, b = operands[i].y, c = operands[i].z;
    {{ precision }} float result = {{ expression }};
    results[i] = result;
}
