{# Where a tile's elements lie. The tensor is outer × length × inner, and a tile is a stretch of one line. #}
uniform uint line_length, inner, tile_length, tile_count;
uniform uvec3 box_first, box_size;  // this dispatch's share of (quads of columns, tiles, outer)
uniform uint group_count;

uint group;  // the same for all invocations of a work group
uint line, tile;
uint begin, count;  // the flat index of the tile's first element, and its length
bvec4 real;  // false for spare invocations, which redo the last tile and write nothing

// False for a whole spare group.
bool locate() {
    if (group_index() >= group_count) return false;
    // The last pass walks backwards, to start on what the first left in the cache.
    group = {{ "group_count - 1u - group_index()" if mode == "apply" else "group_index()" }};
    uint job = group * SLOTS + SLOT, jobs = box_size.x * box_size.y * box_size.z;
    real = bvec4(job < jobs);
    job = min(job, jobs - 1u);
{% if across %}
    uint column = (box_first.x + job % box_size.x) * 4u;
    job /= box_size.x;
    real = both(real, {{ "lessThan(column + uvec4(0u, 1u, 2u, 3u), uvec4(inner))" if unaligned else "bvec4(true)" }});
{% endif %}
{% if mode == "whole" %}
    tile = 0u;
{% else %}
    tile = box_first.y + job % box_size.y;
    job /= box_size.y;
{% endif %}
    uint outer = box_first.z + job;
    count = min(tile_length, line_length - tile * tile_length);
    begin = outer * line_length + tile * tile_length;
{% if across %}
    begin = begin * inner + column;
    line = outer * inner + column;
{% else %}
    line = outer;
{% endif %}
    return true;
}

// An invocation visits places LANE, LANE + LANES, ... of its tile. Each place holds four values.
{% if across %}
uint place_count() { return count; }
bvec4 inside(uint place) { return bvec4(place < count); }
uint index_at(uint place) { return begin + min(place, count - 1u) * inner; }
{% if unaligned %}

// Four neighbouring columns straddle two quads. These give the values from `by` places on.
vec4 shifted(vec4 a, vec4 b, uint by) {
    return by == 0u ? a : by == 1u ? vec4(a.yzw, b.x) : by == 2u ? vec4(a.zw, b.xy) : vec4(a.w, b.xyz);
}
bvec4 in_quad(uint quad, uint index, bvec4 wanted) {
    uint columns = uint(dot(vec4(wanted), vec4(1.0)));
    return lessThan(elements_of(quad) - index, uvec4(columns));
}

vec4 read_place(uint place, bvec4 wanted) {
    uint index = index_at(place), quad = index >> 2;
    vec4 first = read_input(quad, in_quad(quad, index, wanted));
    return shifted(first, read_input(quad + 1u, in_quad(quad + 1u, index, wanted)), index & 3u);
}
{% if writes %}

void write_place(uint place, vec4 y, bvec4 wanted) {
    uint index = index_at(place), quad = index >> 2;
    y = shifted(y, y, (4u - index) & 3u);
    write_output(quad, y, in_quad(quad, index, wanted));
    write_output(quad + 1u, y, in_quad(quad + 1u, index, wanted));
}
{% endif %}
{% else %}
uint quad_at(uint place) { return index_at(place) >> 2; }
{% endif %}
{% elif via_shared %}
// Short rows that do not start on quads pass through shared memory, so that every access to the tensor is wide.
shared highp float rows[LOCAL_SIZE * {{ 4 * held }}u + 4u];

bvec4 inside(uint place) { return lessThan(elements_of(place), uvec4(count)); }

uint group_begin() { return (box_first.z + group * SLOTS) * line_length; }
uint group_end() { return (box_first.z + min(box_size.z, (group + 1u) * SLOTS)) * line_length; }

void copy_rows(bool inwards) {
{% for i in range(held) %}
    {
        uint own = {{ i }}u * LOCAL_SIZE + INVOCATION, quad = (group_begin() >> 2) + own;
        bvec4 wanted = lessThan(elements_of(quad), uvec4(group_end()));
        quad = min(quad, (group_end() - 1u) >> 2);
        uvec4 at = elements_of(own);
        if (inwards) {
            vec4 x = read_input(quad, wanted);
            rows[at.x] = x.x, rows[at.y] = x.y, rows[at.z] = x.z, rows[at.w] = x.w;
        } else {
            write_output(quad, vec4(rows[at.x], rows[at.y], rows[at.z], rows[at.w]), wanted);
        }
    }
{% endfor %}
}

vec4 read_place(uint place, bvec4 wanted) {
    uvec4 at = SLOT * line_length + elements_of(place);
    return vec4(rows[at.x], rows[at.y], rows[at.z], rows[at.w]);
}

void write_place(uint place, vec4 y, bvec4 wanted) {
    uvec4 at = SLOT * line_length + elements_of(place);
{% for part in "xyzw" %}
    if (wanted.{{ part }}) rows[at.{{ part }}] = y.{{ part }};
{% endfor %}
}
{% elif unaligned %}
// Loads stay whole quads. The first and last also hold elements of other rows, which are masked.
uint place_count() { return ((begin + count + 3u) >> 2) - (begin >> 2); }
bvec4 inside(uint place) { return lessThan(elements_of(place) - (begin & 3u), uvec4(count)); }
uint quad_at(uint place) { return (begin >> 2) + min(place, place_count() - 1u); }
{% elif full %}
bvec4 inside(uint place) { return bvec4(true); }
uint quad_at(uint place) { return (begin >> 2) + place; }
{% else %}
uint place_count() { return count >> 2; }
bvec4 inside(uint place) { return bvec4(place < place_count()); }
uint quad_at(uint place) { return (begin >> 2) + min(place, place_count() - 1u); }
{% endif %}
{% if not via_shared and not (across and unaligned) %}

vec4 read_place(uint place, bvec4 wanted) { return read_input(quad_at(place), wanted); }
{% if writes %}
void write_place(uint place, vec4 y, bvec4 wanted) { write_output(quad_at(place), y, wanted); }
{% endif %}
{% endif %}
