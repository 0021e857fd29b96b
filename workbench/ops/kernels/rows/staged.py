"""Softmax as three plain kernels whose intermediates stay in memory, to show where an error enters."""

from workbench.core.errors import ArgumentError
from workbench.core.plan import Pass
from workbench.core.spec import TensorSpec, ceil_div
from workbench.ops.kernels.kernel import Access, KernelBuilder, next_power_of_two
from workbench.ops.kernels.stages import Operand, RowReduction

_MOST_STEPS = 20_000  # under llvmpipe's loop cap, with room for the loops inside a step


def staged_passes(kernel: KernelBuilder, rows: RowReduction) -> list[Pass]:
    """The intermediates are F32, so that they hold exactly what each `math` mode computed."""
    assert kernel.source is not None
    outer, length, inner = rows.geometry(kernel.shape)
    local_size = kernel.options.local_size(max(64, next_power_of_two(ceil_div(length, _MOST_STEPS))))
    lanes = local_size & -local_size if length > 1024 else 1
    if length > lanes * _MOST_STEPS:
        raise ArgumentError(f"The staged plan takes rows of up to {lanes * _MOST_STEPS:,} here. Use the fast plan.")
    reduced = tuple(1 if axis in rows.axes else n for axis, n in enumerate(kernel.shape))
    peak = kernel.temporary("peak", TensorSpec(reduced, "float32"))
    # The sums, then the factors made from them: GLES promises only four storage blocks.
    total = kernel.temporary("sum", TensorSpec((2, *reduced), "float32"))
    tmp = kernel.temporary("tmp", TensorSpec(kernel.shape, "float32"))
    defines = {"local_size": local_size, "lanes": lanes, "columns": None, "subgroup": 0, "row": rows.functor}
    sizes = {"line_length": length, "inner": inner, "line_count": outer * inner, "element_count": kernel.size}
    uniforms = {**rows.uniforms, **sizes}

    def stage(mode: str, reads: list[Operand], writes: list[Operand], invocations: int) -> Pass:
        accesses = [Access(o, gathered=True) for o in reads] + [Access(o, writes=True, masked=True) for o in writes]
        groups = ceil_div(invocations, local_size)
        return kernel.dispatch("staged_softmax", accesses, groups, defines | {"mode": mode}, uniforms, stages=False)

    return [
        stage("max", [kernel.source], [peak], outer * inner * lanes),
        stage("shift_exp_sum", [kernel.source, peak], [tmp, total], outer * inner * lanes),
        stage("norm", [tmp, total], [kernel.destination], ceil_div(kernel.size, 4)),
    ]
