"""Times F32 matrix products and convolutions beside PyTorch with TF32 off, and checks the outputs.

Usage: python benchmarks/matrix.py [--small]. Without PyTorch and CUDA it times the built-in kernels alone.
"""

import statistics
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import workbench as wb

TARGET = 0.6  # of PyTorch's speed, for the cases marked with *
PADDED = wb.Convolution(padding=1, bias=False)
CASES = {
    "* GEMM 4096^3": (wb.MatMul(), (4096, 4096), (4096, 4096)),
    "* conv 3x3, 32x128x28x28": (PADDED, (32, 128, 28, 28), (128, 128, 3, 3)),
    "* conv 3x3, 32x64x56x56": (PADDED, (32, 64, 56, 56), (64, 64, 3, 3)),
    "GEMM 1024^3": (wb.MatMul(), (1024, 1024), (1024, 1024)),
    "attention 96x512x64 @ 64x512": (wb.MatMul(), (96, 512, 64), (96, 64, 512)),
    "fully connected 1x4096 to 4096": (wb.FullyConnected(bias=False), (1, 4096), (4096, 4096)),
    "depthwise 3x3, 32x128x56x56": (
        wb.Convolution(padding=1, depthwise=True, bias=False),
        (32, 128, 56, 56),
        (128, 1, 3, 3),
    ),
}
SMALL_CASES = {
    "GEMM 512^3": (wb.MatMul(), (512, 512), (512, 512)),
    "conv 3x3, 1x64x56x56": (PADDED, (1, 64, 56, 56), (64, 64, 3, 3)),
}


def cuda_torch() -> Any:
    try:
        import torch
    except ImportError:
        return None
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    return torch if torch.cuda.is_available() else None


def in_torch(torch: Any, op: wb.Operator, a: Any, b: Any) -> Callable[[], Any]:
    if isinstance(op, wb.Convolution):
        return lambda: torch.nn.functional.conv2d(a, b, padding=1, groups=a.shape[1] // b.shape[1])
    return lambda: a @ (b.T if isinstance(op, wb.FullyConnected) else b)


def torch_us(torch: Any, work: Callable[[], Any], runs: int = 10) -> float:
    samples = []
    for _ in range(7):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(runs):
            work()
        end.record()
        end.synchronize()
        samples.append(start.elapsed_time(end) * 1e3 / runs)
    return statistics.median(samples[2:])


def main() -> None:
    torch, random = cuda_torch(), np.random.default_rng(0)
    print(wb.device(), f"| PyTorch {torch.__version__}" if torch else "| no PyTorch with CUDA")
    for name, (op, *shapes) in (SMALL_CASES if "--small" in sys.argv else CASES).items():
        inputs = [random.standard_normal(shape, np.float32) for shape in shapes]
        tensors, theirs = [wb.Tensor(array) for array in inputs], None
        print(name)
        if torch:
            work = in_torch(torch, op, *(torch.from_numpy(array).cuda() for array in inputs))
            theirs, result = torch_us(torch, work), wb.judge(op, *inputs, output=work().cpu().numpy())
            print(f"  PyTorch {theirs:9.1f} us  {result.verdict}, {result.max_ulp:.1f} ULP")
        for math in ("careful", "highp"):
            kernel = wb.configure(op, *tensors, math=math)
            ours = statistics.median(kernel.time().time_us for _ in range(3))
            result = wb.judge(op, *inputs, output=kernel.output.numpy(), math=math)
            goal = f" (target {TARGET:.0%})" if name.startswith("*") else ""
            speed = f"; {theirs / ours:.0%} of PyTorch's speed{goal}" if theirs else ""
            print(f"  {math:7} {ours:9.1f} us  {result.verdict}, {result.max_ulp:.1f} ULP{speed}")


if __name__ == "__main__":
    main()
