{#
What the row skeletons share. The tensor is outer × length × inner. A line runs along its length, and a tile is a
stretch of one line. An invocation visits places LANE, LANE + LANES, ... of its tile, and each place holds four values.
A skeleton adds one file that finds the places in the tensor, and one that sweeps over them.
#}
{{ use("lib/prelude.glsl") }}
{{ use("lib/stages.glsl") }}
{{ use("rows/functor.glsl") }}

// The box is this dispatch's share of (quads of columns, tiles, outer), and has column_count columns.
{{ use("lib/numbers.glsl") }}

const uint LINES = {{ 4 if columns else 1 }}u;  // that an invocation works on at once
uint line, tile;
uint begin, count;  // the flat index of the tile's first element, and its length
bvec4 active_lines;  // false for spare invocations, which redo the last tile and write nothing
