"""`workbench check`."""

from pathlib import Path

from workbench.cli.answering import answer
from workbench.cli.flags import DeviceFlag, Switch
from workbench.cli.shader_flags import ShaderFlags
from workbench.cli.tensors import read_tensors
from workbench.core.errors import ArgumentError
from workbench.lab import checking, shrinking
from workbench.ops.catalogue import parse_operator


def check(
    op: str,
    /,
    *files: str,
    shape: str | None = None,
    input: str | None = None,
    seed: int = 0,
    dtype: str | None = None,
    math: str | None = None,
    device: DeviceFlag = None,
    own: ShaderFlags | None = None,
    timeout: float | None = None,
    shrink: Switch = False,
    save: Path | None = None,
    json: Switch = False,
    glsl: Switch = False,
) -> int:
    """Run, judge and time one case, with the built-in kernel or your own shader.

    Exits with 0 if it is ok, 1 if it is wrong, and 2 for anything else.

    Parameters
    ----------
    op
        As in: softmax, 'softmax(axis=0)' or gelu+softmax.
    files
        The inputs in order: x.npy, inputs.npz, or layers.npz:logits for one member.
    shape
        In place of files, generate inputs of this shape, as in 8x1000.
    input
        The pattern for --shape, such as normal (the default), wide or special.
    seed
        For the pattern.
    dtype
        f16 or f32. Arrays from files are cast to it.
    math
        careful, highp, mediump, mixed or half. For your shader: what it claims to compute in, by default highp.
    timeout
        Seconds for one run of your shader.
    shrink
        If it is wrong, reduce it to a small case that still is.
    save
        Write a reproducer to this folder.
    json
        Print the result's columns as JSON.
    glsl
        Print the kernel's GLSL in place of the verdict, as a starting point for your own.
    """
    operator = parse_operator(op)
    if bool(files) == (shape is not None):
        raise ArgumentError("Give either input files or --shape, as in: workbench check softmax --shape 8x1000.")
    shader = (own or ShaderFlags()).described(timeout)
    tensors = read_tensors(files, operator.input_names) if files else []
    result = checking.check(
        operator,
        *(array for _, array in tensors),
        shape=shape,
        input=input or (tensors[0][0] if tensors else None),
        seed=seed,
        dtype=dtype,
        math=math,
        device=device,
        shader=shader,
    )
    if glsl and result.sources:
        print(*result.sources, sep="\n", end="")
        return 0
    return answer(shrinking.shrink(result) if shrink and result.verdict == "wrong" else result, json, save)
