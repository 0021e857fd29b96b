{{ use("rows/visit.glsl") }}

// Nothing is kept: each sweep reads the tile again.
void load_tile() {}

Anchor find_anchor() {
    Anchor anchor = empty_anchor();
{% if row.needs_max or row.needs_mean %}
    for (uint place = LANE; place < place_count(); place += LANES)
        include_in_anchor(anchor, fetch(visit(place, false), false));
{% endif %}
    return line_anchor(anchor);
}

mat2x4 sum_terms(Anchor anchor) {
    mat2x4 sums = mat2x4(0.0), lost = mat2x4(0.0);
    for (uint place = LANE; place < place_count(); place += LANES) {
        Visit at = visit(place, false);
        accumulate(sums, lost, row_sums(row_term(fetch(at, false), anchor, at.inside)));
    }
    return line_sums(sums);
}
{% if writes %}

void write_tile(Anchor anchor, mat4 summary) {
    for (uint place = LANE; place < place_count(); place += LANES) {
        Visit at = visit(place, false);
        vec4 x = fetch(at, true);
        write(at, finish(at, x, row_term(x, anchor, at.inside), summary));
    }
}
{% endif %}
