"""`workbench demo`."""

from workbench.cli.flags import DeviceFlag
from workbench.cli.outcome import exit_code
from workbench.core.progress import progress_bar
from workbench.drivers import discovery
from workbench.lab.result import table
from workbench.lab.samples import real_tensors
from workbench.ops.elementwise.activation import Activation
from workbench.ops.elementwise.dropout import Dropout
from workbench.ops.rows.l2_normalize import L2Normalize
from workbench.ops.rows.softmax import Softmax
from workbench.store.folders import RESULTS, new_run_folder
from workbench.studies.sweeps.grid import Grid
from workbench.studies.sweeps.sweeping import records
from workbench.views.reporting import report
from workbench.views.summary import summarize

_SHAPES = ((8, 64), (7, 127), (16, 1000), (4, 8192), (256, 4100))


def _grids() -> list[Grid]:
    """The careful kernels in both dtypes, and beside them the textbook formulas in plain F16 arithmetic."""
    masking, others = [Softmax(), Dropout(0.1)], [Activation("gelu_tanh"), L2Normalize()]
    tensors = real_tensors()
    # The attention scores hold a mask of -3.4e38, which no network feeds to a GELU or a norm.
    unmasked = {name: tensor for name, tensor in tensors.items() if name != "attention"}
    return [
        Grid.of(ops, shapes, dtypes, inputs, math)
        for dtypes, math in ((["float16", "float32"], "careful"), (["float16"], "half"))
        for ops, shapes, inputs in (
            (masking, None, tensors),
            (others, None, unmasked),
            (masking + others, _SHAPES, ["normal", "wide"]),
        )
    ]


def demo(*, device: DeviceFlag = None) -> int:
    """Sweep softmax, GELU, L2 normalize and dropout over real tensors and a range of shapes, and write a report.

    The `half` cases are there to show where plain F16 arithmetic breaks, so their verdicts leave the exit code at 0.
    """
    opened, grids = discovery.device(device), _grids()
    store = new_run_folder("demo")
    rows = (row for grid in grids for row in records(grid, store=store, device=opened))
    results = table(progress_bar(rows, total=sum(map(len, grids)), unit="case"))
    written = report(
        results, RESULTS / "report.html", title="Four operators on distilgpt2's tensors and a range of shapes"
    )
    print(summarize(results))
    print("\nThe half cases compute in plain F16, to show where that breaks. The careful kernels are the default.")
    print(f"Results: {store}\nReport:  {written}")
    return exit_code(results.loc[results["math"] == "careful", "verdict"])
