{# Joins the tiles of each line, where they are too many for every tile to do so itself. #}
{{ use("lib/prelude.glsl") }}
{{ use("lib/storage.glsl") }}
{{ use("rows/functor.glsl") }}

uniform uint first_line, end_line, line_length, tile_length, tile_count, width;

{{ use("rows/join_tiles.glsl") }}

void main() {
    uint wanted = first_line + group_index() * SLOTS + SLOT, line = min(wanted, end_line - 1u);
    highp vec4 summary = transpose(join_tiles(line))[0];
    if (LANE == 0u && wanted < end_line) {
        store_summaries(line, summary, bvec4(true));
{% if row.statistics %}
        write_statistics(line, summary);
{% endif %}
    }
}
