#version 310 es
// Exact arithmetic relies on the compiler not regrouping it, as in folding (a + b) - b to a. `precise` forbids that.
// Bare ES 3.1 lacks it, so each step that matters also goes through `fence`, which there hides it from the optimiser.
#if defined(GL_EXT_gpu_shader5)
#extension GL_EXT_gpu_shader5 : enable
#define fence(x) (x)
#elif defined(GL_OES_gpu_shader5)
#extension GL_OES_gpu_shader5 : enable
#define fence(x) (x)
#else
#define precise
#define fence(x) opaque(x)
#define fma(a, b, c) ((a) * (b) + (c))
#endif
{% if buffer_textures | default(()) %}
#extension GL_EXT_texture_buffer : require
{% endif %}
{% if subgroup | default(0) %}
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_shuffle : require
{% endif %}
precision {{ "mediump" if math == "mediump" else "highp" }} float;
precision highp int;

const uint LOCAL_SIZE = {{ local_size }}u;
layout(local_size_x = {{ local_size }}) in;

#define INFINITY uintBitsToFloat(0x7F800000u)
#define NOT_A_NUMBER uintBitsToFloat(0x7FC00000u)

// Never set. The optimiser cannot know that it is 0, and so cannot see through a value that is XORed with it.
uniform uint hidden_zero;
highp vec4 opaque(highp vec4 x) { return uintBitsToFloat(floatBitsToUint(x) ^ hidden_zero); }

// Groups fill a 2-D grid, because one axis may hold as few as 65,535. The last few may be spare.
uint group_index() { return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x; }

void synchronize() {
{% if target != "desktop" %}
    memoryBarrierShared();  // barrier() implies it, but early versions of the specification said that it did not
{% endif %}
    barrier();
}

// The flat indices of the four elements of a quad, the unit in which tensors are read and written.
uvec4 elements_of(uint quad) { return quad * 4u + uvec4(0u, 1u, 2u, 3u); }

bvec4 both(bvec4 a, bvec4 b) { return mix(bvec4(false), a, b); }

// vec4(bvec4) compiles to a slow conversion on NVIDIA.
vec4 ones_where(bvec4 chosen) { return mix(vec4(0.0), vec4(1.0), chosen); }

bvec4 is_finite(highp vec4 x) { return lessThan(floatBitsToUint(x) & 0x7FFFFFFFu, uvec4(0x7F800000u)); }

// Comparisons, min and max may all swallow a NaN, so functors built on them put it back.
vec4 keep_nan(vec4 x, vec4 y) { return mix(y, x, isnan(x)); }

// y is a built-in function of x. A desktop GPU's keep a NaN, but SwiftShader's exp and log lose it.
vec4 from_built_in(vec4 x, vec4 y) { return {{ "keep_nan(x, y)" if math == "careful" and target != "desktop" else "y" }}; }

{% if math in ("mixed", "half") %}
{{ use("lib/round_to_half.glsl") }}
{% endif %}
// R rounds the result of an operation and S that of a sum, as the math mode "{{ math }}" asks.
#define R(x) {{ "round_to_half(x)" if math in ("mixed", "half") else "(x)" }}
#define S(x) {{ "round_to_half(x)" if math == "half" else "(x)" }}
