{{ use("lib/product.glsl") }}

// Adds up the slabs into which k was cut. Each invocation finishes four columns of one row.
void main() {
    uint job = group_index() * LOCAL_SIZE + gl_LocalInvocationIndex;
    uvec3 place = box_first, size = box_end - box_first;
    place.z += digit(job, (size.z + 3u) >> 2) * 4u;
    place.y += digit(job, size.y);
    place.x += job;
    if (job >= size.x) return;

{% if careful_sums %}
    vec4 total = vec4(0.0), sum = total, shrunk_total = total, shrunk_sum = total;
    for (uint slab = 0u; slab < slabs; ++slab) {
        sum += load_partials(partial_at(slab, place));
        shrunk_sum += load_partials(partial_at(slab, place) + 1u);
        carry(total, sum);
        carry(shrunk_total, shrunk_sum);
        forget_nan(shrunk_sum);
    }
    deliver(place, total, shrunk_total);
{% else %}
    vec4 sum = vec4(0.0);
    for (uint slab = 0u; slab < slabs; ++slab) {
        vec4 partial = load_partials(partial_at(slab, place));
        sum = S(sum + partial);
    }
    deliver(place, sum);
{% endif %}
}
