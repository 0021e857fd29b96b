// An invocation's tile of outputs, and the windows under it.
const uint ROWS = {{ down.outputs }}u, COLUMNS = {{ across.outputs }}u;  // of a tile
const uint TAPS_DOWN = {{ down.taps }}u, TAPS_ACROSS = {{ across.taps }}u, TAPS = TAPS_DOWN * TAPS_ACROSS;
const ivec2 STRIDE = ivec2({{ down.stride }}, {{ across.stride }}), DILATION = ivec2({{ down.dilation }}, {{ across.dilation }}), PADDING = ivec2({{ down.before }}, {{ across.before }});
uint top, left;  // the tile's first output

// The input's row or column at an offset from the tile's start. In the padding it may be negative.
int row_at(int offset) { return int(top) * STRIDE.x + offset; }
int column_at(int offset) { return int(left) * STRIDE.y + offset; }
// A position that is `always_inside` needs neither of these, which the compiler sees.
uint clamped(int position, uint length, bool always_inside) { return uint(always_inside ? position : clamp(position, 0, int(length) - 1)); }
bool inside(int position, uint length, bool always_inside) { return always_inside ? true : uint(position) < length; }
