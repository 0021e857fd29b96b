"""The result of one case: its table row, and the arrays behind it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.core.errors import ArgumentError, WorkbenchError
from workbench.core.hashing import hash_arrays
from workbench.core.record import COLUMNS, Record
from workbench.core.spec import Arrays, one_or_tuple
from workbench.glsl.listing import Listing
from workbench.judging.assessment import Assessment, Elements
from workbench.lab.case import Case
from workbench.ops.naming import variant_name

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(Record):
    """Has each column of a results table as an attribute."""

    case: Case
    inputs: Arrays = ()
    outputs: Arrays = ()
    listing: Listing | None = None  # of the kernel, once it has compiled
    assessment: Assessment | None = None

    @property
    def output(self) -> Any:
        """What the kernel wrote: an array, a tuple of them, or None if it did not run."""
        return one_or_tuple(self.outputs) if self.outputs else None

    @property
    def sources(self) -> tuple[str, ...]:
        """The GLSL of each dispatch, in order."""
        return self.listing.sources if self.listing else ()

    @property
    def record(self) -> Record:
        """The row alone, without the arrays."""
        return Record(**self.as_row())

    def require_unchanged(self) -> None:
        """Large arrays of the caller's are shared with this result, not copied."""
        given = self.case.given
        if (given and hash_arrays(*given.arrays) != self.input_hash) or (
            self.outputs and hash_arrays(*self.outputs) != self.output_hash
        ):
            raise WorkbenchError("The arrays of this result were changed after it was judged. Check the case again.")

    @cached_property
    def elements(self) -> Elements:
        """The error of every element beside both bounds. Computed on first use."""
        assessment = self.assessment
        if assessment is None:
            raise WorkbenchError(f"This case did not run, so it has no output: {self.reason}")
        self.require_unchanged()
        arrays = vars(assessment.elements).items()
        return Elements(**{name: array.reshape(self.outputs[0].shape) for name, array in arrays})

    def save(self, folder: str | Path) -> Path:
        """Write a reproducer: the GLSL, the arrays, the driver's details and a pytest file."""
        from workbench.lab.reproducer import Run, write_reproducer  # slow to import

        if not self.inputs:
            raise ArgumentError(f"This case has no inputs to save: {self.reason}")
        self.require_unchanged()
        draws = self.assessment.inputs[len(self.inputs) :] if self.assessment else None
        run = Run(self.record, self.case, inputs=self.inputs, outputs=self.outputs, sources=self.sources, draws=draws)
        return write_reproducer(run, folder)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        where = f" on {self.device}{' (software rendering)' if self.software else ''}" if self.device else ""
        timing = f"\n  {self.time_us:,.1f} µs by the {self.timer}{where}" if self.timer else where and f"\n {where}"
        case = f"{variant_name(self.op, self.params)} {self.dims} {self.dtype}, {self.math}, {self.input}"
        return f"{self.verdict}: {case}\n  {self.reason}{timing}"


def table(results: Iterable[Record] | Record) -> "pd.DataFrame":
    """Results, checked or judged, as a results table with a row for each."""
    import pandas as pd

    rows = [results] if isinstance(results, Record) else list(results)
    if strays := [row for row in rows if not isinstance(row, Record)]:
        raise ArgumentError(f"table takes results of wb.check or wb.judge, and got a {type(strays[0]).__name__}.")
    columns = {name: pd.Series([getattr(row, name) for row in rows], dtype=kind) for name, kind in COLUMNS.items()}
    return pd.DataFrame(columns)
