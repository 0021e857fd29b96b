{{ use("rows/visit.glsl") }}
{% set steps = held + parked %}

// The tile is read once. An invocation keeps {{ held }} places in registers{{ " and %d in shared memory" % parked if parked }}.
Visit at[{{ steps }}];
vec4 x[{{ steps }}];
{% if parked %}
shared highp vec4 parked_places[{{ parked }}u * LOCAL_SIZE];
#define PARKED(step) parked_places[(step - {{ held }}u) * LOCAL_SIZE + INVOCATION]
{% endif %}
{% macro value(i) %}{{ "x[%d]" % i if i < held else "PARKED(%du)" % i }}{% endmacro %}

void load_tile() {
{% for i in range(steps) %}
    at[{{ i }}] = visit({{ ("%du" if via_shared else "LANE + %du * LANES") % i }}, {{ "true" if i in full_steps else "false" }});
    x[{{ i }}] = fetch(at[{{ i }}], true);
{% endfor %}
{% for i in range(held, steps) %}
    PARKED({{ i }}u) = x[{{ i }}];
{% endfor %}
}

Anchor find_anchor() {
    Anchor anchor = empty_anchor();
{% for i in range(steps) %}
    include_in_anchor(anchor, x[{{ i }}]);
{% endfor %}
    return line_anchor(anchor);
}

// Pairwise. Each term is added as soon as it exists, which needs the fewest registers.
vec4 terms[{{ steps }}];
mat2x4 sum_terms(Anchor anchor) {
{% for i in range(steps) | reverse %}
    terms[{{ i }}] = row_term({{ value(i) }}, anchor, at[{{ i }}].inside);
{% if via_shared and i not in full_steps %}
    terms[{{ i }}] = mix(vec4(0.0), terms[{{ i }}], at[{{ i }}].inside);  // known when compiling, so padding costs nothing
{% endif %}
    mat2x4 sums{{ i }} = row_sums(terms[{{ i }}]);
{% for reach in (1, 2, 4, 8, 16, 32) if i % (2 * reach) == 0 and i + reach < steps %}
    sums{{ i }} = add_sums(sums{{ i }}, sums{{ i + reach }});
{% endfor %}
{% endfor %}
    return line_sums(sums0);
}
{% if writes %}

void write_tile(Anchor anchor, mat4 summary) {
{% for batch in range(steps) | batch(4) %}
{% for i in batch %}
{% if split or i >= held %}
    terms[{{ i }}] = row_term({{ value(i) }}, anchor, at[{{ i }}].inside);
{% endif %}
    vec4 y{{ i }} = finish(at[{{ i }}], {{ value(i) }}, terms[{{ i }}], summary);
{% endfor %}
{% for i in batch %}
    write(at[{{ i }}], y{{ i }});
{% endfor %}
{% endfor %}
}
{% endif %}
