// The summary of a line from its tiles. Each is rebased once, so errors do not pile up along the row.
mat4 join_tiles(uint line) {
    uint partial_count = tile_count * width;  // a line may be several columns wide
    vec4 peak = row_height(vec4(ROW_PADDING)), centre = vec4(0.0);
    for (uint i = LANE; i < partial_count; i += LANES) {
        highp vec4 partial = load_partials(line * partial_count + i);
        highp float count = float(min(tile_length, line_length - i % tile_count * tile_length));
        peak = max(peak, partial.x);
        centre.x = ADD(centre.x, partial.y * (count / float(line_length * width)));
    }
    Anchor anchor = line_anchor(Anchor(peak, centre));

    mat2x4 sums = mat2x4(0.0), lost = mat2x4(0.0);
    for (uint i = LANE; i < partial_count; i += LANES) {
        highp vec4 partial = load_partials(line * partial_count + i);
        highp float count = float(min(tile_length, line_length - i % tile_count * tile_length));
        mat2x4 own = row_rebase(mat2x4(partial.zzzz, partial.wwww), Anchor(partial.xxxx, partial.yyyy), anchor, count);
        accumulate(sums, lost, mat2x4(vec4(own[0].x, vec3(0.0)), vec4(own[1].x, vec3(0.0))));
    }
    return row_summary(line_sums(sums), anchor);
}
