"""`workbench bench`."""

from math import isnan
from typing import Any

from workbench.cli.flags import DeviceFlag, Several, Switch, split_commas
from workbench.cli.outcome import exit_code
from workbench.core.record import strict_json
from workbench.drivers import discovery
from workbench.ops.catalogue import parse_operator
from workbench.studies.benchmark.benchmarking import DEFAULT_OPS, PEERS, bench_rows

_HEADER = f"{'dims':>13}  dtype   math    verdict         ours     limit  /limit  speedup  peers"


def _line(row: dict[str, Any]) -> str:
    peers = (
        f"  {name} {row[f'{name}_us']:,.1f} ({row[f'{name}_verdict']})" for name in PEERS if row.get(f"{name}_verdict")
    )
    speedup = "-" if isnan(row["speedup"]) else f"{row['speedup']:.2f}"
    return (
        f"{row['dims']:>13}  {row['dtype']:<8}{row['math']:<8}{row['verdict']:<10}"
        f"{row['time_us']:>10,.1f}{row['limit_us']:>10,.1f}{row['copy_ratio']:>8.2f}{speedup:>9}{''.join(peers)}"
    )


def bench(
    *ops: str,
    shapes: Several = None,
    dtypes: Several = None,
    math: Several = None,
    peers: Several = None,
    device: DeviceFlag = None,
    json: Switch = False,
) -> int:
    """Time the kernels beside the copy limit and the installed peers, interleaved, and check each output.

    Parameters
    ----------
    ops
        Operators, such as gelu, 'softmax(axis=0)' or gelu+softmax. By default, five core ones.
    shapes
        Such as 32768x1024.
    dtypes
        f16, f32, or both by default.
    math
        Math modes of our kernel; careful by default.
    peers
        Any of numpy, eager and compiled, or none. By default PyTorch's two if it runs on this GPU, or else numpy.
    json
        Print one JSON object for each case.
    """
    verdicts: list[str] = []
    as_typed = {parse_operator(text).params: text for text in ops or DEFAULT_OPS}  # so with their parameters
    width = max(map(len, as_typed.values()))
    rivals = [] if peers == ["none"] else split_commas(peers)
    for row in bench_rows(ops or None, shapes, split_commas(dtypes), split_commas(math), rivals, device):
        if not json and not verdicts:
            print(discovery.device(device))
            print(f"Times in µs by the {row['timer']}. The limit is a copy of the same bytes.\n")
            print(f"{'op':<{width}}  {_HEADER}")
        verdicts.append(row["verdict"])
        print(strict_json(row) if json else f"{as_typed[row['params']]:<{width}}  {_line(row)}", flush=True)
    return exit_code(verdicts)
