{# Takes an invocation's sums to the output, or to the partial sums of its slab. #}
{% if careful_sums %}
{% set in_quads = left.quads_along == "lines" or (left.lines_on_quads and (tiling.shares_left or not left.k_is_fastest)) %}
// Four sums again, of shrunk factors. Slow, and only for sums that met an infinity or overflowed on the way.
vec4 shrunk_sums(uvec3 place) {
    Lines_left row = lines_left(place.x, place.y{{ " & ~3u" if in_quads }});
    Lines_right columns = lines_right(place.x, place.z);
    vec4 total = vec4(0.0), sum = total;
    for (uint k = k_first; k < k_end; k += K_STEP) {
        mat4 a = transpose(ready_left(block_left(row, k), row, k)), b = ready_right(block_right(columns, k), columns, k);
{% if in_quads %}
        if ((place.y & 2u) != 0u) a = mat4(a[2], a[3], a[0], a[1]);
        if ((place.y & 1u) != 0u) a[0] = a[1];
{% endif %}
        a[0] = shrink(a[0]);
{% for j in range(4) %}
        sum = fma(vec4(a[0][{{ j }}]), shrink(b[{{ j }}]), sum);
{% endfor %}
        carry(total, sum);
        forget_nan(sum);
    }
    return total;
}
{% endif %}

void keep(uint slab, uvec3 place, vec4 sum) {
{% if careful_sums %}
    precise vec4 shrunk = fence(sum * SHRINK) * SHRINK;
    if (!all(is_finite(sum))) shrunk = shrunk_sums(place);
{% endif %}
{% if delivers %}
    deliver(place, destination(place), scaled(sum, bias_at(place){{ ", shrunk" if careful_sums }}));
{% else %}
    store_partials(partial_at(slab, place), sum, bvec4(true));
{% if careful_sums %}
    store_partials(partial_at(slab, place) + 1u, shrunk, bvec4(true));
{% endif %}
{% endif %}
}

// From an invocation's first row to its others.
uint row_offset(uint row) { return row / 4u * 4u * TEAM.x + row % 4u * left_line_step; }

uvec3 place_of(uint i, uvec3 corner) {
    return corner + uvec3(0u, line_of_left(0u) + row_offset(i / {{ tiling.quads }}u), line_of_right(i % {{ tiling.quads }}u));
}

// Where tiles fill the box exactly and sizes are constants, these cost nothing.
#define FILLS_BOX equal((box_end.yz - box_first.yz) % TILE, uvec2(0u))
bool in_rows(uvec3 place) { return mix(place.y < box_end.y, true, FILLS_BOX.x); }
bool in_box(uvec3 place) { return all(mix(lessThan(place.yz, box_end.yz), bvec2(true), FILLS_BOX)); }
uvec3 clamped_to_box(uvec3 place, uint rows_together) {
    uvec2 last = box_first.yz + ((box_end.yz - box_first.yz - 1u) & ~uvec2(rows_together - 1u, 3u));
    return uvec3(place.x, mix(min(place.yz, last), place.yz, FILLS_BOX));
}

uniform uint sum_count;  // not a constant, so that its loop is not unrolled with every fused stage inside

void finish(uint slab, uvec3 corner) {
{% set result = "total%d" if summation.runs_per_carry else "partial%d" if summation.run else "sum%d" %}
{% if unrolls_stores %}
    // Every bias is loaded before anything is stored: a GPU keeps loads and stores in order.
{% for i in range(count) %}
{% set row, quad = i // tiling.quads, i % tiling.quads %}
{# The first sum that has the same bias loads it. #}
{% set first = {"column": quad, "row": i - quad, "quad of rows": i - i % (4 * tiling.quads)}.get(bias_by, i) %}
    uvec3 place{{ i }} = place_of({{ i }}u, corner);
{% if first == i %}
    vec4 bias{{ i }} = {{ ("biases_of_rows(clamped_to_box(place%d, 4u))" if bias_by == "quad of rows" else "bias_at(clamped_to_box(place%d, 1u))") % i }};
{% endif %}
    vec4 y{{ i }} = scaled({{ result % i }}, bias{{ first }}{{ "." ~ "xyzw"[row % 4] * 4 if bias_by == "quad of rows" }});
{% endfor %}
    if ({{ "all(is_finite(y%s))" % (range(count) | join(" + y")) if careful_sums else "true" }}) {
{% for quad in range(tiling.quads) %}
        uint first{{ quad }} = destination(place{{ quad }});
        if (in_box(place{{ quad }})) {
{% for i in range(quad, count, tiling.quads) %}
            if (in_rows(place{{ i }})) deliver(place{{ quad }}, first{{ quad }} + row_offset({{ i // tiling.quads }}u) * ROW_PITCH, y{{ i }});
{% endfor %}
        }
{% endfor %}
        return;
    }
{% endif %}
    highp vec4 results[{{ count }}];
{% for i in range(count) %}
    results[{{ i }}] = {{ result % i }};
{% endfor %}
    for (uint i = 0u; i < {{ "sum_count" if count > 1 else "1u" }}; ++i) {
        uvec3 place = place_of(i, corner);
        if (in_box(place)) keep(slab, place, results[i]);
    }
}
