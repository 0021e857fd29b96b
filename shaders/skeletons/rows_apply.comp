{{ use("rows/places.glsl") }}
{% if summarises %}
{{ use("rows/join_tiles.glsl") }}
{% endif %}

// The last pass over lines that are split: writes the outputs of each tile.
void main() {
    if (group_index() >= group_count) return;
    locate(group_count - 1u - group_index());  // backwards, to start on what the first pass left in the cache
    load_tile();
{% if summarises %}
    mat4 summary = join_tiles(line);
{% else %}
    mat4 summary;  // from rows_join.comp
    for (uint i = 0u; i < 4u; ++i) summary[i] = load_summaries(active_lines[i] ? (line + i % LINES) / width : summaries_first);
    summary = transpose(summary);
{% endif %}
    write_tile(row_anchor(summary), summary);
}
