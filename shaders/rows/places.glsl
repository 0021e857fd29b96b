{# Finds an invocation's tile, for lines that are read straight from the tensor. #}
{{ use("rows/tile.glsl") }}

// The job counts tiles, then positions along outer. Gives the tile's start, as a position in outer × length.
uint locate_tile(uint job) {
    tile = {{ "box_first.y + job % box_size.y" if split else "0u" }};
    line = box_first.z + job{{ " / box_size.y" if split }};
    count = min(tile_length, line_length - tile * tile_length);
    return line * line_length + tile * tile_length;
}

{{ use("rows/strided.glsl" if columns else "rows/contiguous.glsl") }}
{{ use("rows/kept.glsl" if held + parked else "rows/streamed.glsl") }}
