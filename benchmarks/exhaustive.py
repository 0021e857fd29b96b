"""Every careful activation on every F16 and F32 input, as a Markdown table.

    python benchmarks/exhaustive.py [name ...]

Targets: all accurate, and each F32 check within 3 minutes on two cores or 30 s on the GPU machine.
"""

import sys

import workbench as wb
from workbench.core.blocks import THREADS


def main(names: list[str]) -> int:
    print(f"{wb.device()}, {THREADS} threads\n")
    print("| Activation | F16 | Max ULP | F32 | Max ULP | At x | Seconds |\n|---|---|---|---|---|---|---|")
    failures = []
    for op in names or wb.Activation.examples():
        half, single = wb.exhaustive(op, "float16"), wb.exhaustive(op, "float32", progress=False)
        at = f"{single.worst['input'][0]:.9g}" if single.max_ulp else ""
        print(
            f"| {single.op} | {half.verdict} | {half.max_ulp:.2f} | {single.verdict} | {single.max_ulp:.2f} | {at} "
            f"| {single.seconds:.1f} |",
            flush=True,
        )
        for result in (half, single):
            if result.verdict != "accurate":
                failures.append(result)
                print(result, file=sys.stderr, flush=True)
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
