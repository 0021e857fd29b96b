// Each invocation reads and writes the tensors itself.
bool start_tile() {
    uint job = group_index() * LOCAL_SIZE + gl_LocalInvocationIndex;
    locate(first * tiles_down + job / tiles_across, job % tiles_across);
    return plane < end;
}

{% if weights and packed_weights %}
// Whole words, each of which serves two taps.
Cell load_weight(uint tap) {
    uint start = plane % channels * TAPS;
    highp vec2 word = unpackHalf2x16(word_{{ weights }}((start >> 1) + tap / 2u));
    if (TAPS % 2u == 0u) return word[tap % 2u];
    highp vec2 next = unpackHalf2x16(word_{{ weights }}((start >> 1) + (tap + 1u) / 2u));
    return mix(word[tap % 2u], next[(tap + 1u) % 2u], (start & 1u) != 0u);
}
{% elif weights %}
#define load_weight weight_at
{% endif %}

void load_line(int offset, bool always_inside) {
    int row = row_at(offset);
    uint start = input_row(row, always_inside);
    bool row_inside = inside(row, height, always_inside);
    vec4 quad;
{% for offset in across.offsets %}
{% set column = "column_at(%d), width, %s" % (offset // 4 * 4 if reads_quads else offset, "true" if offset in across.inside else "false") %}
{% if reads_quads and loop.changed(offset // 4) %}
    quad = load_{{ port }}(start * (width >> 2) + (clamped({{ column }}) >> 2));
{% endif %}
{% set value = "quad[%d]" % (offset % 4) if reads_quads else "element_%s(start * width + clamped(%s))" % (port, column) %}
    line[{{ loop.index0 }}] = or_padding({{ value }}, row_inside, inside({{ column }}));
{% endfor %}
}

{% if partial_quads %}
{{ use("lib/straddle.glsl") }}
{% endif %}
void write_row(uint row, Cell y[COLUMNS]) {
    if (out_height % ROWS != 0u && top + row >= out_height) return;
{% if partial_quads %}
    write_elements(output_start(row) + left, vec4(y[0], y[1], y[2], y[3]), min(4u, out_width - left));
{% else %}
    write_output((plane * out_height + top + row) * (out_width >> 2) + (left >> 2), vec4(y[0], y[1], y[2], y[3]), bvec4(true));
{% endif %}
}

void start_writing() {}
void finish_writing() {}
