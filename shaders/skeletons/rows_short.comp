{{ use("rows/tile.glsl") }}

// Short rows that do not start on quads pass through shared memory, so that every access to the tensor is a whole quad.
// The rows that a group works on at once are one stretch of the tensor. The lanes of a row take its elements in turn.
const uint LENGTH = {{ shared_length }}u, QUADS = SLOTS * LENGTH / 4u;
shared highp float cells[4u * QUADS];

// The slots that run side by side take rows LANES apart. With an odd length, their lanes then never meet in a bank.
#define ROW (SLOT * LANES % SLOTS + SLOT * LANES / SLOTS)

// Here a place is four of a lane's elements. The compiler knows which lie inside the row, but for the row's last few.
uint place_count() { return {{ held }}u; }
uvec4 in_row(uint place) { return elements_of(place) * LANES + LANE; }
bvec4 in_tile(uint place) {
    bvec4 last = equal(elements_of(place), uvec4(LENGTH / LANES));
    return mix(lessThan(elements_of(place), uvec4(LENGTH / LANES)), bvec4({{ "LANE < LENGTH % LANES" if shared_length % lanes else "false" }}), last);
}

vec4 read_cells(uvec4 at, bvec4 wanted) {
    vec4 x = vec4(0.0);
{% for component in "xyzw" %}
    if (wanted.{{ component }}) x.{{ component }} = cells[at.{{ component }}];
{% endfor %}
    return x;
}

void write_cells(uvec4 at, vec4 x, bvec4 wanted) {
{% for component in "xyzw" %}
    if (wanted.{{ component }}) cells[at.{{ component }}] = x.{{ component }};
{% endfor %}
}

vec4 read_place(uint place, bvec4 wanted) { return read_cells(ROW * LENGTH + in_row(place), in_tile(place)); }
vec4 stage_place(uint place, vec4 y, bvec4 wanted) { return y; }  // the stages take whole quads
void write_place(uint place, vec4 y, bvec4 wanted) { write_cells(ROW * LENGTH + in_row(place), y, in_tile(place)); }

{{ use("rows/kept.glsl") }}
{{ use("rows/whole_line.glsl") }}

{% set quads = local_size // lanes * shared_length // 4 %}
{% set copies = range(0, quads, local_size) %}
uint first_row, end;  // of the group's first stretch, and of the dispatch's elements

// The quad that an invocation copies at some point of a stretch, and which of its elements it is there to write.
uint quad_at(uint stretch, uint start) {
    return min((first_row * LENGTH >> 2) + stretch * QUADS + min(start + INVOCATION, QUADS - 1u), (end - 1u) >> 2);
}
bvec4 wanted_at(uint stretch, uint start) {
    uint quad = (first_row * LENGTH >> 2) + stretch * QUADS + start + INVOCATION;
    return both(bvec4(start + INVOCATION < QUADS), {{ "lessThan(elements_of(quad), uvec4(end))" if partial_quads else "bvec4(quad * 4u < end)" }});
}

// Shared memory limits how many groups run at once. So a group loads several stretches, and passes them through in turn.
void main() {
    if (group_index() >= group_count) return;
    first_row = box_first.z + group_index() * {{ stretches }}u * SLOTS;
    end = (box_first.z + box_size.z) * LENGTH;
    count = LENGTH;
    uvec4 own_cells = elements_of(INVOCATION);
{% for stretch in range(stretches) %}
{% for start in copies %}
    vec4 x{{ stretch }}_{{ loop.index0 }} = read_input(quad_at({{ stretch }}u, {{ start }}u), wanted_at({{ stretch }}u, {{ start }}u));
{% endfor %}
{% endfor %}
{% for stretch in range(stretches) %}

{% for start in copies %}
    if ({{ start }}u + INVOCATION < QUADS) write_cells(own_cells + {{ 4 * start }}u, x{{ stretch }}_{{ loop.index0 }}, bvec4(true));
{% endfor %}
    synchronize();
    line = first_row + {{ stretch }}u * SLOTS + ROW;
    active_lines = bvec4(line * LENGTH < end);
    work_on_whole_line();
    synchronize();
{% for start in copies %}
{% set y = "x%d_%d" % (stretch, loop.index0) %}
    if ({{ start }}u + INVOCATION < QUADS) {{ y }} = read_cells(own_cells + {{ 4 * start }}u, bvec4(true));
    {{ y }} = after_stages(quad_at({{ stretch }}u, {{ start }}u), {{ y }}, wanted_at({{ stretch }}u, {{ start }}u));
{% endfor %}
{% for start in copies %}
    store_output(quad_at({{ stretch }}u, {{ start }}u), x{{ stretch }}_{{ loop.index0 }}, wanted_at({{ stretch }}u, {{ start }}u));
{% endfor %}
{% endfor %}
}
