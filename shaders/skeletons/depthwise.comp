{{ use("lib/prelude.glsl") }}
{{ use("lib/stages.glsl") }}
{{ use("lib/numbers.glsl") }}
{{ use("lib/reserve_shared.glsl") }}

// Depthwise convolution. An invocation computes a tile of outputs, and loads each line of the input under it once.
// The file for each layout defines Cell, and how a tile is found, read and written.
{{ use("depthwise/tile.glsl") }}
#define NO_CELL 0.0  // what the padding holds

{{ use("depthwise/channels_last.glsl" if channels_last else "depthwise/planes.glsl") }}
{% if guards_overflow %}
{{ use("lib/shrink.glsl") }}

uniform uint tile_rows, window_rows, window_columns;  // not constants, so that the loops below are not unrolled

// Sums the tile again, and also from shrunk factors. Those serve the outputs that only overflowed on the way.
void redo_overflows(Cell bias) {
    Cell y[COLUMNS], line_sums[COLUMNS], shrunk[COLUMNS];
    for (uint row = 0u; row < tile_rows; ++row) {
        for (uint c = 0u; c < COLUMNS; ++c) y[c] = line_sums[c] = shrunk[c] = Cell(0.0);
        for (uint i = 0u; i < window_rows; ++i) {
            for (uint j = 0u; j < window_columns; ++j) {
                Cell weight = weight_at(i * TAPS_ACROSS + j);
                ivec2 offset = ivec2(row, 0) * STRIDE + ivec2(i, j) * DILATION - PADDING;
                for (uint c = 0u; c < COLUMNS; ++c) {
                    Cell x = cell_at(offset + ivec2(0, int(c) * STRIDE.y));
                    line_sums[c] += x * weight;
                    shrunk[c] += shrink(x) * shrink(weight);
                }
            }
            for (uint c = 0u; c < COLUMNS; ++c) {
                y[c] += line_sums[c];
                line_sums[c] = Cell(0.0);
            }
        }
        for (uint c = 0u; c < COLUMNS; ++c) y[c] = Cell(finite_sum(vec4(y[c] + bias), vec4(shrunk[c]), vec4(bias)));
        write_row(row, y);
    }
}
{% endif %}

void main() {
    reserve_shared();
    if (!start_tile()) return;
    Cell weights[TAPS], sum, bias = {{ "load_bias()" if bias else "Cell(0.0)" }};
    Cell[COLUMNS] y{{ range(down.outputs) | join(", y") }};
{% for offset in down.offsets %}

    load_line({{ offset }}, {{ "true" if offset in down.inside else "false" }});
{% for row, tap_row in down.readers(offset) %}
{% for tap in range(tap_row * across.taps, (tap_row + 1) * across.taps) if row == 0 %}
    weights[{{ tap }}] = load_weight({{ tap }}u);
{% endfor %}
{% for column in range(across.outputs) %}
{% set output = "y%d[%d]" % (row, column) %}
    sum = {{ output if tap_row and not sums_by_row else "Cell(0.0)" if guards_overflow else "bias" }};
{% for tap in range(across.taps) %}
{% set cell, weight = "line[%d]" % across.index(column, tap), "weights[%d]" % (tap_row * across.taps + tap) %}
    sum = {{ "fma(%s, %s, sum)" % (cell, weight) if math == "careful" else "sum + %s * %s" % (cell, weight) }};
{% endfor %}
    {{ output }} {{ "+=" if tap_row and sums_by_row else "=" }} sum;
{% endfor %}
{% endfor %}
{% endfor %}

    start_writing();
    Cell all_outputs = Cell(0.0);
{% for row in range(down.outputs) %}
{% for column in range(across.outputs) if guards_overflow %}
    y{{ row }}[{{ column }}] += bias;
    all_outputs += y{{ row }}[{{ column }}];
{% endfor %}
    write_row({{ row }}u, y{{ row }});
{% endfor %}
{% if guards_overflow %}
    if (!all(is_finite(vec4(all_outputs)))) redo_overflows(bias);
{% endif %}
    finish_writing();
}
