// Each channel is a plane of its own. A strip is a row of tiles, and strips are counted through all the planes.
#define Cell float
Cell line[{{ across.offsets | length }}];
uint plane;

void locate(uint strip, uint tile_in_strip) {
    plane = strip / tiles_down;
    top = tiles_down == 1u ? 0u : strip % tiles_down * ROWS;
    left = tile_in_strip * COLUMNS;
}

// Counted through all the planes.
uint input_row(int row, bool always_inside) { return plane * height + clamped(row, height, always_inside); }
// The flat index at which a row of the tile's outputs starts.
uint output_start(uint row) { return (plane * out_height + min(top + row, out_height)) * out_width; }

Cell or_padding(Cell value, bool row_inside, bool column_inside) { return mix(NO_CELL, value, mix(false, row_inside, column_inside)); }

// One cell on its own, from the tensor.
Cell cell_at(ivec2 offset) {
    int row = row_at(offset.x), column = column_at(offset.y);
    uint index = input_row(row, false) * width + clamped(column, width, false);
    return or_padding(load_{{ port }}(index >> 2)[index & 3u], inside(row, height, false), inside(column, width, false));
}
{% if weights %}
Cell weight_at(uint tap) { return element_{{ weights }}(plane % channels * TAPS + tap); }
{% endif %}
{% if bias %}
Cell load_bias() { return element_{{ bias }}(plane % channels); }
{% endif %}

{{ use("depthwise/via_shared.glsl" if strips else "depthwise/direct.glsl") }}
