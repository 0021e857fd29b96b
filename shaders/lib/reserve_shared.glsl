// NVIDIA's compiler spills registers into shared memory so that one more group fits on a multiprocessor, and then
// fewer fit than before. It leaves them alone if shared memory already rules that group out.
{% if reserved_quads %}
shared highp vec4 reserved[{{ reserved_quads }}];
{% endif %}
void reserve_shared() {
{% if reserved_quads %}
    if (hidden_zero != 0u) reserved[hidden_zero] = reserved[gl_LocalInvocationIndex % {{ reserved_quads }}u];
{% endif %}
}
