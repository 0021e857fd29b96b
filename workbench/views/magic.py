"""The `%%shader` cell magic, and `%shader`, which starts such a cell from a built-in kernel."""

import inspect
import re
from contextlib import suppress
from dataclasses import replace
from types import CodeType
from typing import Any

from workbench.core.errors import ArgumentError
from workbench.drivers import discovery
from workbench.glsl.frontend.files import read
from workbench.glsl.frontend.prepared import prepare
from workbench.glsl.shader import Shader
from workbench.lab.checking import check
from workbench.lab.evaluation import plan_of
from workbench.lab.literals import keywords
from workbench.lab.result import Result

_CHECK_KEYWORDS = set(inspect.signature(check).parameters) - {"shader", "op", "inputs"}
_SHADER_KEYWORDS = set(inspect.signature(Shader).parameters) - {"source"}
_MOST_WRAPPED_LINES = 100
_USAGE = "Write the line as in: %%shader mine = wb.Softmax(), x, groups=lambda rows: rows, uniforms={'cols': 64}"


def _compiled(arguments: str) -> CodeType:
    return compile(f"(lambda *positional, **named: (positional, named))({arguments}\n)", "<%%shader>", "eval")


def _continuation(line: str, cell: list[str]) -> int:
    """How many of the cell's lines continue the first: the most with which it is a list of Python arguments."""
    count = 0
    for taken, following in enumerate(cell[:_MOST_WRAPPED_LINES], 1):
        # Python would take `// softmax` for a division.
        if following.rstrip().endswith(";") or following.lstrip().startswith("//"):
            break
        # Python would take a blank line or a directive for a comment.
        if following.strip() and not following.lstrip().startswith("#"):
            with suppress(SyntaxError):
                _compiled("\n".join([line, *cell[:taken]]))
                count = taken
    return count


def _arguments(line: str, namespace: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    try:
        code = _compiled(line)
    except SyntaxError as error:
        raise ArgumentError(f"The line is not a list of Python arguments ({error.msg}). {_USAGE}") from None
    positional, named = eval(code, namespace)
    if not positional:
        raise ArgumentError(f"Name the operator first. {_USAGE}")
    if strangers := named.keys() - _CHECK_KEYWORDS - _SHADER_KEYWORDS:
        raise ArgumentError(f"Neither wb.check nor wb.Shader takes {', '.join(sorted(strangers))}. {_USAGE}")
    return positional, named


def run_cell(line: str, cell: str, namespace: dict[str, Any], line_number: int = 1) -> Result:
    """`line_number` is the editor's number for `line`."""
    variable = None
    if assignment := re.match(r"\s*([A-Za-z_]\w*)\s*=(?!=)(.*)", line, re.DOTALL):
        variable, line = assignment.groups()
    lines = cell.removesuffix("\n").split("\n")
    wrapped = _continuation(line, lines)
    if stray := re.match(r"\s*(\w+)\s*=", "\n".join(lines[wrapped:])):
        raise ArgumentError(f"Python cannot read the arguments from {stray[1]}= on. Is a comma or a bracket missing?")
    positional, named = _arguments("\n".join([line, *lines[:wrapped]]), namespace)
    settings = {key: value for key, value in named.items() if key in _SHADER_KEYWORDS}
    settings.setdefault("name", variable or "cell")
    # Errors give the line numbers that the editor shows.
    file: Any = replace(read("\n".join(lines[wrapped:]) + "\n"), first_line=line_number + wrapped + 1)
    shader = Shader(file, **settings)
    if variable:
        namespace[variable] = shader
    result = check(*positional, shader=shader, **{key: value for key, value in named.items() if key in _CHECK_KEYWORDS})
    if result.outputs:
        from workbench.views import plot

        plot.error_vs_input(result)
    return result


def starting_cell(line: str, namespace: dict[str, Any]) -> str:
    """A `%%shader` cell that holds the built-in kernel for one case, and runs as it stands."""
    positional, named = _arguments(line, namespace)
    result = check(*positional, **named)
    plan = plan_of(result.case, discovery.device(result.remote or result.device))
    if len(plan.passes) != 1 or plan.temporaries or any(binding.offset for binding in plan.passes[0].bindings):
        raise ArgumentError("This case takes several dispatches. Choose a smaller one, or print result.sources.")
    (step,), (source,) = plan.passes, result.sources
    declared = prepare(read(source), origin="the built-in kernel").declarations
    settings = keywords(
        math=None if "math" in named else result.math,
        groups=step.groups,
        uniforms={name: value for name, value in step.uniforms.items() if declared.declares_uniform(name)},
        bindings={binding.point: binding.buffer for binding in step.bindings},
    )
    return f"%%shader mine = {line.strip().rstrip(',')}, {', '.join(settings)}\n{source}"


def _line_number(shell: Any) -> int:
    """Of `%%shader` in the running cell. IPython drops the blank lines above it."""
    above, found, _ = shell.history_manager.input_hist_raw[-1].partition("%%shader")
    return 1 + (above.count("\n") if found and above.isspace() else 0)


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext workbench` calls this."""
    from IPython.core.error import UsageError
    from IPython.core.magic import no_var_expand

    def shader(line: str, cell: str | None = None) -> Result | None:
        """`%%shader [name =] op, *inputs, ...` checks the GLSL in the cell, and plots its error.

        The line takes the arguments of `wb.check` and `wb.Shader`, and may wrap after a comma or inside brackets.
        With `name =`, that variable gets the shader.
        `%shader op, shape=(8, 64)` writes such a cell from the built-in kernel, as a starting point.
        """
        try:
            if cell is not None:
                return run_cell(line, cell, shell.user_ns, _line_number(shell))
            shell.set_next_input(starting_cell(line, shell.user_ns))
        except ArgumentError as error:
            raise UsageError(str(error)) from None  # which IPython shows without a traceback
        return None

    shell.register_magic_function(no_var_expand(shader), "line_cell")
