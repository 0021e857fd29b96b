{#
Row reductions. In mode "whole" a tile is a whole line. A longer line takes three passes: "partial"
reduces each tile, combine.comp joins the tiles, and "apply" writes the output.
An invocation holds its first `held` places in registers, and if it `streams`, rereads the others.
#}
{{ use("lib/prelude.glsl") }}
{{ use("lib/stages.glsl") }}
{{ use("lib/row_functor.glsl") }}
{{ use("lib/lines.glsl") }}
{% set components = range(4 if across else 1) %}
{% macro pairwise(first, end) -%}
{% if end - first == 1 %}row_sums(term{{ first }}){% else -%}
add_sums({{ pairwise(first, (first + end) // 2) }}, {{ pairwise((first + end) // 2, end) }}){% endif %}
{%- endmacro %}
{% set streamed = "for (uint place = LANE + " ~ held ~ "u * LANES; place < place_count(); place += LANES)" %}

bvec4 owned(uint place) { return both(real, inside(place)); }

vec4 fetch(uint place, bool last_visit) {
    return mix(vec4(ROW_PADDING), row_enter(read_place(place, both(bvec4(last_visit), owned(place)))), inside(place));
}

void main() {
    if (!locate()) return;
{% if via_shared %}
    copy_rows(true);
    synchronize();
{% endif %}
{% for i in range(held) %}
    uint place{{ i }} = LANE + {{ i }}u * LANES;
    vec4 x{{ i }} = fetch(place{{ i }}, true);
{% endfor %}

{% if mode == "apply" %}
    mat4 summary;
    for (int i = 0; i < 4; ++i) summary[i] = load_summaries({{ "line + (real[i] ? uint(i) : 0u)" if across else "line" }});
    summary = transpose(summary);
    Anchor anchor = row_anchor(summary);
{% else %}
    Anchor anchor = Anchor(vec4(0.0), vec4(0.0));
{% if row.peaked or row.centred %}
    vec4 peak = row_height(vec4(ROW_PADDING)), centre = vec4(0.0);
    highp float share = 1.0 / float(count);
{% for i in range(held) %}
    peak = max(peak, row_height(x{{ i }}));
{% if row.centred %}
    centre = ADD(centre, x{{ i }} * share);
{% endif %}
{% endfor %}
{% if streams %}
    {{ streamed }} {
        vec4 x = fetch(place, false);
        peak = max(peak, row_height(x));
{% if row.centred %}
        centre = ADD(centre, x * share);
{% endif %}
    }
{% endif %}
    anchor = Anchor({{ "line_max(peak)" if row.peaked else "vec4(0.0)" }}, {{ "R(line_centre(centre))" if row.centred else "centre" }});
{% endif %}
{% endif %}

{% for i in range(held) %}
    vec4 term{{ i }} = row_term(x{{ i }}, anchor, inside(place{{ i }}));
{% endfor %}
{% if mode != "apply" %}
    mat2x4 sums = {{ pairwise(0, held) if held else "mat2x4(0.0)" }};
{% if streams %}
    mat2x4 lost = mat2x4(0.0);
    {{ streamed }}
        accumulate(sums, lost, row_sums(row_term(fetch(place, false), anchor, inside(place))));
{% endif %}
    sums = line_sums(sums);
{% endif %}

{% if mode == "partial" %}
    highp mat4 partial = transpose(mat4(anchor.peak, anchor.centre, sums[0], sums[1]));
{% for i in components %}
    store_partials((line + {{ i }}u) * tile_count + tile, partial[{{ i }}], bvec4(LANE == 0u && real[{{ i }}]));
{% endfor %}
{% else %}
{% if mode == "whole" %}
    mat4 summary = row_summary(sums, anchor);
{% if row.statistics %}
{% for i in components %}
    if (LANE == 0u && real[{{ i }}]) write_statistics(line + {{ i }}u, transpose(summary)[{{ i }}]);
{% endfor %}
{% endif %}
{% endif %}
{% for i in range(held) %}
    write_place(place{{ i }}, row_finish(x{{ i }}, term{{ i }}, summary), owned(place{{ i }}));
{% endfor %}
{% if streams %}
    {{ streamed }} {
        vec4 x = fetch(place, true);
        write_place(place, row_finish(x, row_term(x, anchor, inside(place)), summary), owned(place));
    }
{% endif %}
{% if via_shared %}
    synchronize();
    copy_rows(false);
{% endif %}
{% endif %}
}
