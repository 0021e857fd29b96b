// Lines along the last axis. A place is a quad of the tensor.
void locate(uint group) {
    uint job = group * SLOTS + SLOT, jobs = box_size.y * box_size.z;
    active_lines = bvec4(SLOTS == 1u || job < jobs);
    begin = locate_tile(min(job, jobs - 1u));
}

{% if unaligned %}
// The first and last quads also hold elements of other rows, which are masked.
uint place_count() { return ((begin + count + 3u) >> 2) - (begin >> 2); }
bvec4 in_tile(uint place) { return lessThan(elements_of(place) - (begin & 3u), uvec4(count)); }
{% else %}
uint place_count() { return count >> 2; }
bvec4 in_tile(uint place) { return bvec4(place < place_count()); }
{% endif %}

vec4 read_place(uint place, bvec4 wanted) { return read_input((begin >> 2) + place, wanted); }
{% if writes %}
vec4 stage_place(uint place, vec4 y, bvec4 wanted) { return after_stages((begin >> 2) + place, y, wanted); }
void write_place(uint place, vec4 y, bvec4 wanted) { store_output((begin >> 2) + place, y, wanted); }
{% endif %}
