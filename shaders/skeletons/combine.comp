{# Joins the tiles of each line. Every tile is rebased once, so errors do not pile up along the row. #}
{{ use("lib/prelude.glsl") }}
{{ use("lib/storage.glsl") }}
{{ use("lib/row_functor.glsl") }}

uniform uint first_line, end_line, line_length, tile_length, tile_count;

void main() {
    uint wanted = first_line + group_index() * SLOTS + SLOT, line = min(wanted, end_line - 1u);

    vec4 peak = row_height(vec4(ROW_PADDING)), centre = vec4(0.0);
    for (uint tile = LANE; tile < tile_count; tile += LANES) {
        highp vec4 partial = load_partials(line * tile_count + tile);
        highp float count = float(min(tile_length, line_length - tile * tile_length));
        peak = max(peak, partial.x);
        centre.x = ADD(centre.x, partial.y * (count / float(line_length)));
    }
    Anchor anchor = Anchor(line_max(peak), {{ "R(line_centre(centre))" if row.centred else "vec4(0.0)" }});

    mat2x4 sums = mat2x4(0.0), lost = mat2x4(0.0);
    for (uint tile = LANE; tile < tile_count; tile += LANES) {
        highp vec4 partial = load_partials(line * tile_count + tile);
        highp float count = float(min(tile_length, line_length - tile * tile_length));
        mat2x4 own = row_rebase(mat2x4(partial.zzzz, partial.wwww), Anchor(partial.xxxx, partial.yyyy), anchor, count);
        accumulate(sums, lost, mat2x4(vec4(own[0].x, vec3(0.0)), vec4(own[1].x, vec3(0.0))));
    }
    highp vec4 summary = transpose(row_summary(line_sums(sums), anchor))[0];
    if (LANE == 0u && wanted < end_line) {
        store_summaries(line, summary, bvec4(true));
{% if row.statistics %}
        write_statistics(line, summary);
{% endif %}
    }
}
