// Channels are last, so a cell is a quad of channels, and neighbouring invocations take neighbouring quads.
#define Cell vec4
Cell line[{{ across.offsets | length }}];
uint image, quad;
const uint RUN = {{ run }}u;  // quads before the next tile, so that a group's tiles share inputs and weights in the cache

bool start_tile() {
    uint job = group_index() * LOCAL_SIZE + gl_LocalInvocationIndex, tile = job / RUN, run = tile / (tiles_across * tiles_down);
    quad = run % (channel_quads / RUN) * RUN + job % RUN;
    left = tiles_across == 1u ? 0u : tile % tiles_across * COLUMNS;
    top = tiles_down == 1u ? 0u : tile / tiles_across % tiles_down * ROWS;
    image = first + run / (channel_quads / RUN);
    return image < end;
}

// The weights of a quad of channels are TAPS whole quads, with each channel's taps side by side.
float stored_weight(uint index) { return load_{{ weights }}(quad * TAPS + index / 4u)[index % 4u]; }
Cell weight_at(uint tap) {
    return vec4(stored_weight(tap), stored_weight(TAPS + tap), stored_weight(2u * TAPS + tap), stored_weight(3u * TAPS + tap));
}
#define load_weight weight_at
{% if bias %}
Cell load_bias() { return load_{{ bias }}(quad); }
{% endif %}

// The zeros of the padding replace F16 while it is still packed, which halves the work.
vec4 or_zero(highp vec4 stored, bool wanted) { return mix(vec4(0.0), stored, bvec4(wanted)); }
vec4 or_zero(uvec2 stored, bool wanted) { return unpacked(mix(uvec2(0u), stored, bvec2(wanted))); }

// At an offset from the tile's start. In the padding, it loads some other cell of the image.
Cell cell_at(ivec2 offset, bvec2 always_inside) {
    uint start = (uint(row_at(0)) * width + uint(column_at(0))) * channel_quads + quad;
    uint at = start + uint(offset.x * int(width) + offset.y) * channel_quads, image_quads = height * width * channel_quads;
    bool in_image = mix(false, inside(row_at(offset.x), height, always_inside.x), inside(column_at(offset.y), width, always_inside.y));
    return or_zero(stored_{{ port }}(image * image_quads + (all(always_inside) ? at : min(at, image_quads - 1u))), in_image);
}
Cell cell_at(ivec2 offset) { return cell_at(offset, bvec2(false)); }

void load_line(int offset, bool always_inside) {
{% for offset in across.offsets %}
    line[{{ loop.index0 }}] = cell_at(ivec2(offset, {{ offset }}), bvec2(always_inside, {{ "true" if offset in across.inside else "false" }}));
{% endfor %}
}

void write_row(uint row, Cell y[COLUMNS]) {
    if (out_height % ROWS != 0u && top + row >= out_height) return;
    uint start = ((image * out_height + top + row) * out_width + left) * channel_quads + quad;
{% for column in range(across.outputs) %}
    if (out_width % COLUMNS == 0u || left + {{ column }}u < out_width) write_output(start + {{ column }}u * channel_quads, y[{{ column }}], bvec4(true));
{% endfor %}
}

void start_writing() {}
void finish_writing() {}
