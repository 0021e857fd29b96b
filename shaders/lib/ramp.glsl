{# For each resized axis, coordinate{axis}(place): where the outputs lie in the input. ops/ramps.py has the terms. #}
// base + whole + rest / unit. In integers it is exact: a float coordinate would be off by 1e-4 of a cell at cell 1000.
struct Coordinate {
    uint base;
    uvec4 whole, rest;
};

uvec4 cell_at(Coordinate at, uint side) { return at.base + (at.whole + side); }
{% for axis in axes %}
{% set a = loop.index0 %}
{% if axis.kind == "ramp" %}

Coordinate ramp{{ a }}(uvec4 at) {
    uvec4 whole = at * step{{ a }} + offset{{ a }}, rest = at * step_rest{{ a }} + offset_rest{{ a }};
{% if axis.long %}
    // The rest has wrapped around. Taking out nearly all of its units brings it back.
    uvec4 units, unused;
    umulExtended(at, uvec4(step_bits{{ a }}), units, unused);
    whole += units;
    rest -= units * unit{{ a }};
{% endif %}
    return Coordinate(0u, whole + rest / unit{{ a }}, rest % unit{{ a }});
}

Coordinate coordinate{{ a }}(Place place) {
{% set period = axis.rule.period if axis.rule else 0 %}
{% set in_lanes = loop.last and in_row and period in (1, 2, 4) %}
{% if in_lanes or (period and a == stack and even and held % period == 0) %}
    // The pattern repeats, so the weights are constants and neighbours can be seen to share their loads.
    Coordinate found = ramp{{ a }}({{ "uvec4(0u, 1u, 2u, 3u)" if in_lanes else "uvec4(place.level)" }});
    found.base = {{ "place.at%d.x" % a if in_lanes else "place.bottom" }} / {{ period }}u * {{ period * axis.rule.step // axis.rule.unit }}u;
    return found;
{% else %}
    return ramp{{ a }}(place.at{{ a }});
{% endif %}
}
{% endif %}
{% endfor %}
