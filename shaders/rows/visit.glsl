// A place, and which of its values belong to the tile.
struct Visit {
    uint place;
    bvec4 inside;
};

// A place that is known to be `full` needs no mask and no clamp.
Visit visit(uint place, bool full) {
    return full ? Visit(place, bvec4(true)) : Visit(min(place, place_count() - 1u), in_tile(place));
}

// The stages before the reduction write their side outputs on the last read.
vec4 fetch(Visit at, bool last_read) {
    vec4 x = read_place(at.place, both(bvec4(last_read), both(active_lines, at.inside)));
    return mix(vec4(ROW_PADDING), row_enter(x), at.inside);
}

void include_in_anchor(inout Anchor anchor, vec4 x) {
    anchor.peak = max(anchor.peak, row_height(x));
    highp float share = 1.0 / float(count{{ " * %du" % columns.joined if columns }});
    anchor.centre = {{ "fma(x, vec4(share), anchor.centre)" if math == "careful" else "ADD(anchor.centre, x * share)" }};
}
{% if writes %}

vec4 finish(Visit at, vec4 x, vec4 term, mat4 summary) {
    return stage_place(at.place, row_finish(x, term, summary), both(active_lines, at.inside));
}

void write(Visit at, vec4 y) { write_place(at.place, y, both(active_lines, at.inside)); }
{% endif %}
