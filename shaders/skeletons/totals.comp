{#
Global pooling and reductions. The input is outer × length × inner, and LANES invocations total a tile of a line along
its length. Where a line has several tiles, a pass that is not `final` stores their totals for a pass that `combines` them.
#}
{{ use("lib/prelude.glsl") }}
{{ use("lib/stages.glsl" if final else "lib/storage.glsl") }}
{{ use("lib/numbers.glsl") }}
{{ use("lib/pooled.glsl") }}
{{ use("lib/reduce.glsl") }}

uint begin, count;  // the flat index of the tile's first cell, and its length

{% if columns %}
{{ use("lib/straddle.glsl") }}
// A place holds one cell of each of four neighbouring lines.
Total terms_at(uint place) {
    uint index = begin + min(place, count - 1u) * inner, quad = index >> 2;
    vec4 x = {{ "shifted(load_%s(quad), load_%s(quad + 1u), index & 3u)" % (port, port) if unaligned and not columns.stagger else "load_%s(quad)" % port }};
    return term(mix(vec4(NO_CELL), R(x), bvec4(place < count)));
}
{% else %}
// A place is a quad of the input.
Total terms_at(uint place) {
    uint quad = (begin >> 2) + place;
    bvec4 inside = {{ "lessThan(elements_of(quad) - begin, uvec4(count))" if unaligned else "bvec4(place * 4u < count)" }};
    vec4 x = load_{{ port }}(min(quad, (begin + count - 1u) >> 2));
{% if combines %}
    bvec4 first = bvec4(inside.x, false, false, false);
    return Total(mix(vec4(NO_CELL), x.xxxx, first), mix(vec4(0.0), x.yyyy, first), mix(vec4(0.0), x.zzzz, first));
{% else %}
    return term(mix(vec4(NO_CELL), R(x), inside));
{% endif %}
}
{% endif %}

void main() {
    const uint OWN_SLOTS = SLOTS - {{ columns.halo if columns else 0 }}u;  // a further one only completes staggered columns
    uint wanted = group_index() * OWN_SLOTS + SLOT, job = min(wanted, jobs - 1u);
    uint column = {{ "4u * (job % column_quads)" if columns else "0u" }};
    job /= {{ "column_quads" if columns else "1u" }};
    uint outer = box_first.x + job / tiles, tile = box_first.y + job % tiles;
    begin = (outer * line_length + tile * tile_length) * inner + 4u * box_first.z + column;
    // As in rows/strided.glsl, staggered lanes read whole quads, which may start some columns early.
    uint early = {{ "begin & 3u" if columns and columns.stagger else "0u" }};
    begin -= early;
    count = min(tile_length, line_length - tile * tile_length);

    Total total = NO_TOTAL, lost = Total(0.0);
    for (uint turn = 0u; turn < turns; ++turn) {
{% for i in range(held) %}
        Total terms{{ i }} = terms_at((turn * {{ held }}u + {{ i }}u) * LANES + LANE);
{% endfor %}
{% for i in range(held) %}
        add(total, lost, terms{{ i }});
{% endfor %}
    }
    total = settled(total, lost);
{% if total.of == "max" %}
    total[0] = line_max(total[0]);
    total[1] = line_sums(mat2x4(total[1], vec4(0.0)))[0];
{% else %}
{% for r in range(total.ranges) %}
{% if r and subgroup and lanes > subgroup %}
    synchronize();  // the reductions share their scratch
{% endif %}
    total[{{ r }}] = line_sums(mat2x4(total[{{ r }}], vec4(0.0)))[0];
{% endfor %}
{% endif %}

    if (LANE != 0u || SLOT >= OWN_SLOTS || wanted >= jobs) return;
    uint line = outer * inner + 4u * box_first.z + column - early;
    bvec4 in_box = lessThan(column - early + uvec4(0u, 1u, 2u, 3u), uvec4(column_count));
{% if not final %}
{% for i in range(4 if columns else 1) %}
    store_tile_totals((line + {{ i }}u) * tile_count + tile, vec4(transpose(total)[{{ i }}], 0.0), bvec4(in_box[{{ i }}]));
{% endfor %}
{% elif not columns %}
    write_output(line >> 2, pooled(total, vec4(uvec4(cells))), equal(elements_of(line >> 2), uvec4(line)));
{% elif unaligned %}
    vec4 y = pooled(total, vec4(uvec4(cells)));
    uint skipped = column == 0u ? early : 0u;
    if (any(in_box)) write_elements(line + skipped, shifted(y, y, skipped), min(4u, column_count + early - column) - skipped);
{% else %}
    write_output(line >> 2, pooled(total, vec4(uvec4(cells))), bvec4(true));
{% endif %}
}
