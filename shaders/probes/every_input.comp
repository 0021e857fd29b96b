#version 310 es
// Fills a kernel's input with consecutive F32 bit patterns, which is far quicker than uploading them,
// and its output with NaN, so that nothing is left of the batch before.
layout(local_size_x = 128) in;
layout(std430, binding = 0) writeonly buffer Inputs { uvec4 inputs[]; };
layout(std430, binding = 1) writeonly buffer Outputs { uvec4 outputs[]; };
uniform uint first, quads;

void main() {
    for (uint turn = 0u; turn < 8u; ++turn) {
        uint quad = (gl_WorkGroupID.x * 8u + turn) * 128u + gl_LocalInvocationID.x;
        if (quad >= quads) return;
        inputs[quad] = first + 4u * quad + uvec4(0u, 1u, 2u, 3u);
        outputs[quad] = uvec4(0x7FED7FEDu);
    }
}
