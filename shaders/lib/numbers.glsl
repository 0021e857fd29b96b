{# Sizes, as constants where the program is made for one shape, and the other parameters of a pass. #}
{% for name, value in numbers %}
{{ "uniform uint %s;" % name if value is none else "const uint %s = %du;" % (name, value) }}
{% endfor %}
{% for type, name in parameters %}
uniform {{ type }} {{ name }};
{% endfor %}
