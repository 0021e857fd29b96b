{# The windows' totals, for the gather skeleton. over{axis} totals along one axis the totals of the axes before it. #}
{{ use("lib/total.glsl") }}

Total cell(Place place, uvec4 index, bvec4 inside) { return term(mix(vec4(NO_CELL), fetch(index), inside)); }
{% set chain = namespace(inner="cell") %}
{% for axis in axes %}
{% set a = loop.index0 %}
{% if axis.kind == "slide" and a != stack %}

Total over{{ a }}(Place place, uvec4 index, bvec4 inside) {
    Total total = NO_TOTAL, lost = Total(0.0);
{% if loop.last and contiguous %}
{% set slide = axis.rule %}
{% set reach = slide.reach(range(4)) %}
    // The four windows lie at fixed places in a few whole quads of the row.
{% for quad in range(reach[0] // 4, reach[-1] // 4 + 1) %}
    uint start{{ loop.index0 }} = uint(int(place.at{{ a }}.x * step{{ a }}) + {{ 4 * quad }});
    mat4x3 cells{{ loop.index0 }} = transpose({{ chain.inner }}(
        place, index + clamped(uvec4(start{{ loop.index0 }}), length{{ a }} - 4u), both(inside, bvec4(start{{ loop.index0 }} < length{{ a }}))));
{% endfor %}
{% for tap in range(slide.size) %}
    {{ "add(total, lost, " if tap else "total = " }}transpose(mat4x3({% for lane in range(4) %}{% set at = lane * slide.stride + tap * slide.dilation + reach[0] % 4 %}cells{{ at // 4 }}[{{ at % 4 }}]{{ ", " if not loop.last }}{% endfor %})){{ ")" if tap }};
{% endfor %}
{% else %}
    for (uint tap = 0u; tap < size{{ a }}; ++tap) {
        uvec4 position = place.at{{ a }} * step{{ a }} + tap * dilation{{ a }} - before{{ a }};
{% if axis.rule and not axis.rule.overhangs %}
        add(total, lost, {{ chain.inner }}(place, index + position * stride{{ a }}, inside));
{% else %}
        bvec4 real = both(inside, lessThan(position, uvec4(length{{ a }})));
        add(total, lost, {{ chain.inner }}(place, index + clamped(position, last{{ a }}) * stride{{ a }}, real));
{% endif %}
    }
{% endif %}
    return settled(total, lost);
}
{% set chain.inner = "over" ~ a %}
{% endif %}
{% endfor %}

{% if stack is none %}
Total window_total(Place place) { return {{ chain.inner }}(place, copied_index(place), bvec4(true)); }
{% else %}
{% set slide = axes[stack].rule %}
// The windows of a stack overlap, so each line through them is totalled once.
void stack_totals(Place place, out Total totals[{{ held }}]) {
    uvec4 index = copied_index(place), position = uvec4(place.bottom - before{{ stack }});
{% for line in range(held - 1 + slide.size) %}
    Total line{{ line }} = {{ chain.inner }}(
        place, index + clamped(position + {{ line }}u, last{{ stack }}) * stride{{ stack }}, bvec4(position.x + {{ line }}u < length{{ stack }}));
{% endfor %}
{% for level in range(held) %}
    Total total{{ level }} = line{{ level }}, lost{{ level }} = Total(0.0);
{% for tap in range(1, slide.size) %}
    add(total{{ level }}, lost{{ level }}, line{{ level + tap }});
{% endfor %}
    totals[{{ level }}] = settled(total{{ level }}, lost{{ level }});
{% endfor %}
}
{% endif %}
