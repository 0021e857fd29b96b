void work_on_whole_line() {
    load_tile();
    Anchor anchor = find_anchor();
    mat4 summary = row_summary(sum_terms(anchor), anchor);
{% if row.statistics %}
    for (uint i = 0u; i < LINES; ++i)
        if (LANE == 0u && active_lines[i]) write_statistics(line + i, transpose(summary)[i]);
{% endif %}
{% if columns and stores_f32 and held >= 8 %}
    begin += hidden_zero;  // or every load's address is kept for its store, in registers that the tile needs
{% endif %}
    write_tile(anchor, summary);
}
