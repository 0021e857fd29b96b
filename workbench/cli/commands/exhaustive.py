"""`workbench exhaustive`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from workbench.cli.flags import DeviceFlag, Repeated, pairs
from workbench.cli.outcome import exit_code
from workbench.cli.shader_settings import shader_from
from workbench.studies import exhaustive as exhaustion
from workbench.views.export import write_csv


def exhaustive(
    op: str,
    dtype: str | None = None,
    *,
    math: str | None = None,
    between: Annotated[tuple[float, float] | None, Parameter(negative=())] = None,
    device: DeviceFlag = None,
    shader: Path | None = None,
    groups: str | None = None,
    uniform: Repeated = None,
    define: Repeated = None,
    csv: Path | None = None,
) -> int:
    """Check an activation on every F16 or F32 input. Exits with 1 if any is wrong.

    Parameters
    ----------
    op
        An activation or a chain of them, such as gelu, "elu(a=0.5)" or tanh+square.
    dtype
        float16 (the default) has 65,536 inputs. float32 has 2^32, which takes a minute or so on two cores.
    math
        careful (the default), highp, mediump, mixed or half.
    between
        The least and the greatest input to check, as in --between -8 8.
    shader
        Your own shader's file, or file.py:name for a wb.Shader. It gets the inputs as a flat array.
    groups
        Its work groups, as for `workbench check`: 'ceil(size / 64)'.
    uniform
        name=value, as in count=size. Repeat it for each.
    define
        NAME=text. Repeat it for each.
    csv
        Write the error by input range to this file.
    """
    settings = {"file": shader, "groups": groups, "uniforms": pairs("--uniform", uniform)}
    settings["defines"] = pairs("--define", define, bare=True)
    given = {key: value for key, value in settings.items() if value}
    own = shader_from(given) if given else None
    result = exhaustion.exhaustive(op, dtype, math, shader=own, device=device, between=between)
    print(result)
    if result.max_ulp:
        print(f"\nWorst inputs\n{result.worst.head(5).to_string(index=False, float_format='{:.9g}'.format)}")
    if csv:
        write_csv(result.ranges, csv)
    return exit_code([result.verdict])
