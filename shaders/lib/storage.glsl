{# Declares each port's block, with load_NAME, element_NAME or store_NAME. F16 and F32 differ only here. #}
{% if window_axes %}
// For each axis that the window cuts: its stride and length, then the window's start, span and step.
{% for axis in range(window_axes) %}
uniform uvec2 window_axis{{ axis }};
uniform uvec3 window_slice{{ axis }};
{% endfor %}

bvec4 in_slice(uint quad, uvec2 axis, uvec3 slice) {
    uvec4 offset = elements_of(quad) / axis.x % axis.y - slice.x;
    return both(lessThan(offset, uvec4(slice.y)), equal(offset % slice.z, uvec4(0u)));
}

bvec4 in_window(uint quad) {
    bvec4 inside = bvec4(true);
{% for axis in range(window_axes) %}
    inside = both(inside, in_slice(quad, window_axis{{ axis }}, window_slice{{ axis }}));
{% endfor %}
    return inside;
}
{% endif %}

highp vec4 unpacked(highp vec4 values) { return values; }
highp vec4 unpacked(uvec2 words) {
    highp vec2 low = unpackHalf2x16(words.x), high = unpackHalf2x16(words.y);
    return vec4(low, high);
}
{% for port in ports %}
{% set name, packed = port.name, port.dtype == "float16" %}
{% set width = 2 if packed else 4 %}
{% set item_at, end = ("texelFetch(%s_data, int(" % name, "))." ~ "xyzw"[:1 if port.gathered else width]) if name in buffer_textures else (name ~ "_data[", "]") %}
{% set quad = item_at ~ "quad - " ~ name ~ "_first" ~ end %}

{% set item = ("uint" if packed else "float") if port.gathered else ("uvec2" if packed else "vec4") %}
{% if name in buffer_textures %}
layout(binding = {{ loop.index0 }}) uniform highp {{ "u" if packed }}samplerBuffer {{ name }}_data;
{% else %}
layout(std430, binding = {{ loop.index0 }}) {{ "" if port.writes else "readonly " }}buffer Block_{{ name }} { highp {{ item }} {{ name }}_data[]; };
{% endif %}
{{ ("uniform uint %s_first;" if port.offset else "const uint %s_first = 0u;") % name }}  // the quad at which the bound range starts
{% if port.gathered %}
{# Declared as scalars: picking a component of a vector by a variable compiles to branches on NVIDIA. #}

{% if packed %}
uint word_{{ name }}(uint word) { return {{ item_at }}word - 2u * {{ name }}_first{{ end }}; }
{% endif %}
highp float element_{{ name }}(uint index) {
{% if packed %}
    highp float value = unpackHalf2x16(word_{{ name }}(index >> 1) >> (16u * (index & 1u))).x;
    return value;
{% else %}
    return {{ item_at }}index - 4u * {{ name }}_first{{ end }};
{% endif %}
}
{% endif %}
{% if not port.writes %}

highp {{ "uvec2" if packed else "vec4" }} stored_{{ name }}(uint quad) {
{% if port.gathered %}
    uint at = {{ width }}u * (quad - {{ name }}_first);
    return {{ "uvec2" if packed else "vec4" }}({% for i in range(width) %}{{ item_at }}at + {{ i }}u{{ end }}{{ ", " if not loop.last }}{% endfor %});
{% else %}
    return {{ quad }};
{% endif %}
}
highp vec4 load_{{ name }}(uint quad) { return unpacked(stored_{{ name }}(quad)); }
{% else %}
{% if packed and not pack_rounds %}
{{ use("lib/pack_half.glsl") }}
{% endif %}

void store_{{ name }}(uint quad, highp vec4 y, bvec4 wanted) {
{% if window_axes and port.windowed %}
    wanted = both(wanted, in_window(quad));
{% endif %}
{% if packed %}
    uvec2 words = {{ "uvec2(packHalf2x16(y.xy), packHalf2x16(y.zw))" if pack_rounds else "pack_halves(y)" }};
{% endif %}
{% if not port.masked %}
    if (wanted.x) {{ quad }} = {{ "words" if packed else "y" }};
{% else %}
    if (all(wanted)) {{ quad }} = {{ "words" if packed else "y" }};
    if (any(wanted) != all(wanted)) {  // not an `else`, into which the invocations that write nothing would branch off
{% if packed %}
{% for word, low, high in ("xxy", "yzw") %}
        if (wanted.{{ low }} && wanted.{{ high }}) {
            {{ quad }}.{{ word }} = words.{{ word }};
        } else if (wanted.{{ low }} || wanted.{{ high }}) {
            // The word's other half is not ours, and another invocation may be writing it.
            uint ours = wanted.{{ low }} ? 0xFFFFu : 0xFFFF0000u;
            atomicAnd({{ quad }}.{{ word }}, ~ours);
            atomicOr({{ quad }}.{{ word }}, words.{{ word }} & ours);
        }
{% endfor %}
{% else %}
{% for part in "xyzw" %}
        if (wanted.{{ part }}) {{ quad }}.{{ part }} = y.{{ part }};
{% endfor %}
{% endif %}
    }
{% endif %}
}
{% endif %}
{% endfor %}
