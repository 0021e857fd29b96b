{{ use("product/output.glsl") }}

// Adds up the slabs into which k was cut. Each invocation finishes four columns of one row.
void main() {
    uint job = group_index() * LOCAL_SIZE + gl_LocalInvocationIndex;
    uvec3 place = box_first, size = box_end - box_first;
    place.z += digit(job, (size.z + 3u) >> 2) * 4u;
    place.y += digit(job, size.y);
    place.x += job;
    if (job >= size.x) return;

    vec4 sum = vec4(0.0){{ ", total = sum, shrunk_total = sum, shrunk_sum = sum" if careful_sums }};
    // Several slabs are asked for at once, so that their loads overlap.
    for (uint first = 0u; first < slabs; first += {{ at_once }}u) {
{% for i in range(at_once) %}
        uint at{{ i }} = partial_at(min(first + {{ i }}u, slabs - 1u), place);
        vec4 part{{ i }} = load_partials(at{{ i }}){{ ", shrunk%d = load_partials(at%d + 1u)" % (i, i) if careful_sums }};
{% endfor %}
{% for i in range(at_once) %}
        bvec4 real{{ i }} = bvec4(first + {{ i }}u < slabs);
        sum = S(sum + mix(vec4(0.0), part{{ i }}, real{{ i }}));
{% if careful_sums %}
        shrunk_sum += mix(vec4(0.0), shrunk{{ i }}, real{{ i }});
        carry(total, sum);
        carry(shrunk_total, shrunk_sum);
        forget_nan(shrunk_sum);
{% endif %}
{% endfor %}
    }
    deliver(place, destination(place), scaled({{ "total, bias_at(place), shrunk_total" if careful_sums else "sum, bias_at(place)" }}));
}
