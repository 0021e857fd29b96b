// Lines along another axis. A place holds one element of each of four neighbouring columns.
void locate(uint group) {
    const uint OWN_SLOTS = SLOTS - {{ columns.halo }}u;  // the others overlap with the neighbouring groups
    uint job = group * OWN_SLOTS + SLOT - {{ columns.halo_before }}u, jobs = box_size.x * box_size.y * box_size.z;
    active_lines = bvec4(job < jobs);
    job = min(job, jobs - 1u);
    uint first_column = box_first.x * 4u, column = job % box_size.x * 4u;
    begin = locate_tile(job / box_size.x) * inner + first_column + column;
{% if columns.stagger %}
    // Columns do not start on quads, but a lane's places are a multiple of 4 apart, so they all start alike.
    // Each lane therefore reads whole quads, and its columns begin STAGGER earlier than the first lane's.
    column -= (begin & 3u) + STAGGER;
    begin &= ~3u;
{% endif %}
{% if columns.sector and columns.halo %}
    // Memory is written in sectors, and one that two groups share costs as much as several. So each lane shifts its
    // share of the slots to the start of a sector. With a stagger, the outermost slots only complete their neighbours.
    uint into_sector = ((begin + LANE * inner) >> 2) % {{ columns.sector }}u;
    active_lines = both(active_lines, bvec4(SLOT - {{ 1 if columns.stagger else 0 }}u - into_sector < OWN_SLOTS));
{% elif columns.halo %}
    // No two groups use the same column, as working in place needs. The last slot only completes the one before it.
    active_lines = both(active_lines, lessThan(elements_of(SLOT) - STAGGER, uvec4(4u * OWN_SLOTS)));
{% endif %}
{% if unaligned %}
    active_lines = both(active_lines, lessThan(column + uvec4(0u, 1u, 2u, 3u), uvec4(column_count)));
{% endif %}
    line = line * inner + first_column + column;
}

uint place_count() { return count; }
bvec4 in_tile(uint place) { return bvec4(place < count); }
uint index_at(uint place) { return begin + place * inner; }

{% if unaligned and not columns.stagger %}
{{ use("lib/straddle.glsl") }}
uint count_of(bvec4 wanted) { return wanted.w ? 4u : wanted.z ? 3u : wanted.y ? 2u : wanted.x ? 1u : 0u; }

vec4 read_place(uint place, bvec4 wanted) {
    uint index = index_at(place), quad = index >> 2;
    vec4 first = read_input(quad, among(quad, index, count_of(wanted)));
    return shifted(first, read_input(quad + 1u, among(quad + 1u, index, count_of(wanted))), index & 3u);
}
{% if writes %}
vec4 stage_place(uint place, vec4 y, bvec4 wanted) { return y; }  // the stages take whole quads
void write_place(uint place, vec4 y, bvec4 wanted) { write_elements(index_at(place), y, count_of(wanted)); }
{% endif %}
{% else %}
vec4 read_place(uint place, bvec4 wanted) { return read_input(index_at(place) >> 2, wanted); }
{% if writes %}
vec4 stage_place(uint place, vec4 y, bvec4 wanted) { return after_stages(index_at(place) >> 2, y, wanted); }
void write_place(uint place, vec4 y, bvec4 wanted) { store_output(index_at(place) >> 2, y, wanted); }
{% endif %}
{% endif %}
