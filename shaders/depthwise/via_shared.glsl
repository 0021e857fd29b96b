// Rows that do not start on quads pass through shared memory, so that every access to the tensors is a whole quad.
// A group takes neighbouring strips, whose inputs are one stretch of the tensor, and so are their outputs.
const uint STRIPS = {{ strips }}u, MARGIN = {{ (3 - across.offsets[0]) // 4 }}u;  // the quads before the first row, for its padding
shared highp float cells[{{ 4 * shared_quads }}];  // the inputs, and later the outputs
{% if weights %}
shared highp float shared_weights[{{ shared_planes }}u * TAPS];
{% endif %}
uint first_plane, first_input, first_output, end_output;
bool has_tile;
{{ use("lib/straddle.glsl") }}
bool start_tile() {
    uint strip = first * tiles_down + group_index() * STRIPS, last_strip = min(strip + STRIPS, end * tiles_down) - 1u;
    if (strip > last_strip) return false;
    locate(last_strip, 0u);
    uint last_quad = ((input_row(row_at({{ down.offsets[-1] }}), false) + 1u) * width - 1u) >> 2, own = gl_LocalInvocationIndex;
    end_output = output_start(ROWS);
    locate(strip, 0u);
    uint first_quad = input_row(row_at({{ down.offsets[0] }}), false) * width >> 2;
    first_plane = plane;
    first_input = 4u * (first_quad - MARGIN);
    first_output = output_start(0u);

{% set copies = range(0, shared_quads, local_size) %}
{% for i in copies %}
    vec4 quad{{ i }} = load_{{ port }}(min(first_quad + max({{ i }}u + own, MARGIN) - MARGIN, last_quad));
{% endfor %}
{% if weights %}
{% set weight_copies = range(0, shared_planes * down.taps * across.taps, local_size) %}
    uint first_weight = first_plane % channels * TAPS + own;
{% for i in weight_copies %}
    float weight{{ i }} = element_{{ weights }}((first_weight + {{ i }}u) % (channels * TAPS));
{% endfor %}
{% for i in weight_copies %}
    if ({{ i }}u + own < {{ shared_planes }}u * TAPS) shared_weights[{{ i }}u + own] = weight{{ i }};
{% endfor %}
{% endif %}
{% for i in copies %}
    if ({{ i }}u + own < {{ shared_quads }}u)
        for (uint j = 0u; j < 4u; ++j) cells[4u * ({{ i }}u + own) + j] = quad{{ i }}[j];
{% endfor %}
    synchronize();

    // Neighbouring invocations take neighbouring strips, which spreads them over the banks.
    has_tile = strip + own % STRIPS <= last_strip && own / STRIPS < tiles_across;
    locate(min(strip + own % STRIPS, last_strip), min(own / STRIPS, tiles_across - 1u));
    return true;
}

{% if weights %}
Cell load_weight(uint tap) { return shared_weights[(plane - first_plane) * TAPS + tap]; }
{% endif %}

void load_line(int offset, bool always_inside) {
    int row = row_at(offset);
    int start = int(input_row(row, always_inside) * width - first_input) + column_at(0);
    bool row_inside = inside(row, height, always_inside);
{% for offset in across.offsets %}
    line[{{ loop.index0 }}] = or_padding(cells[start + {{ offset }}], row_inside, inside(column_at({{ offset }}), width, {{ "true" if offset in across.inside else "false" }}));
{% endfor %}
}

void start_writing() { synchronize(); }

void write_row(uint row, Cell y[COLUMNS]) {
    if (!has_tile || (out_height % ROWS != 0u && top + row >= out_height)) return;
    uint start = output_start(0u) - (first_output & ~3u) + left + row * out_width;
{% for column in range(across.outputs) %}
    if (out_width % COLUMNS == 0u || left + {{ column }}u < out_width) cells[start + {{ column }}u] = y[{{ column }}];
{% endfor %}
}

void copy_out(uint i) {
    uint quad = (first_output >> 2) + i;
    if (4u * quad >= end_output) return;
    vec4 y = vec4(cells[4u * i], cells[4u * i + 1u], cells[4u * i + 2u], cells[4u * i + 3u]);
    write_output(quad, y, {{ "among(quad, first_output, end_output - first_output)" if partial_quads else "bvec4(true)" }});
}

void finish_writing() {
    synchronize();
{% for first in range(0, output_quads, local_size) %}
    copy_out({{ first }}u + gl_LocalInvocationIndex);
{% endfor %}
}
