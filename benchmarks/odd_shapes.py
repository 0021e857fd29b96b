"""Times `careful` on shapes that do not fall on quads or sectors, or that fill a work group, as `kernels.py` does.

Usage: python benchmarks/odd_shapes.py [--small]
"""

import sys

from kernels import batched

import workbench as wb
from workbench.studies.benchmark.benchmarking import available_peers

# Each is an operator and the shape of one item of its batch.
CASES = [
    (wb.Softmax(), (3,)),
    (wb.Softmax(), (91,)),
    (wb.Softmax(axis=1), (2, 513, 513)),
    (wb.Softmax(axis=1), (80, 73, 73)),
    (wb.Softmax(axis=1), (512, 38, 38)),
    (wb.Softmax(axis=1), (512, 19, 19)),
    (wb.L2Normalize(axis=1), (512, 19, 19)),
    (wb.L2Normalize(axis=1), (1024, 7, 7)),
    (wb.L2Normalize(axis=1), (1024, 32, 32)),
    (wb.Reduce("mean", axes=1), (512, 19, 19)),
    (wb.GroupNorm(32, channels_last=True), (14, 14, 512)),
    (wb.GroupNorm(32, channels_last=True), (64, 64, 320)),
    (wb.Pool("average", 3, padding=1), (256, 14, 14)),
    (wb.Pool("max", 3, stride=2), (64, 55, 55)),
    (wb.Resize("linear", sizes=(513, 513), coordinates="align_corners"), (21, 129, 129)),
    (wb.Transpose(), (197, 197)),
]

if __name__ == "__main__":
    peers = [peer for peer in available_peers(wb.device()) if peer == "eager"]
    print(f"{wb.device()}\nIn F32 and then F16: µs, ÷ the copy limit, and the verdict.")
    for op, item in CASES:
        shapes = batched(op, item, (), 4e6 if "--small" in sys.argv else 200e6)
        rows = wb.bench(op, [shapes], ["float32", "float16"], peers=peers).itertuples()
        cells = (f"{row.time_us:8.1f} {row.copy_ratio:5.2f} {row.verdict:9}" for row in rows)
        print(f"{op.label:14} {'x'.join(map(str, item)):12}", *cells, flush=True)
