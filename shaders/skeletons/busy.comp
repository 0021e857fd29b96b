#version 310 es
// A chain of dependent arithmetic, whose time depends only on the clock.
layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer State { highp uint state; };

void main() {
    highp uint x = state;
    for (int i = 0; i < 4096; ++i) x = x * x + 12345u;
    state = x;
}
