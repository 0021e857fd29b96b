"""Passes of the element-wise skeleton."""

from workbench.core.plan import Pass
from workbench.ops.kernels.kernel import Box, Kernel, ceil_div, halves

_SOFTWARE_ROUNDS = 16  # a software driver pays for each invocation that it starts, so each does more


def map_passes(kernel: Kernel) -> list[Pass]:
    options, wanted = kernel.options, kernel.elements
    software = options.target == "software"
    local_size = options.local_size(64 if software else 128)
    held = options.schedule.held or (1 if software else 2 if kernel.wide else 4)
    rounds = _SOFTWARE_ROUNDS if software else 1
    # One software program serves every size, since compiling there takes longer than most runs.
    ragged = kernel.size % 4 != 0 or (software and kernel.size < 2**16)

    def elements(box: Box) -> range:
        return range(box[0].start * 4, min(kernel.size, box[0].stop * 4))

    def fits(box: Box) -> bool:
        return kernel.fits([a for a in kernel.accesses(elements(box), ragged) if a.elements])

    passes = []
    for box in halves((range(wanted.start // 4, ceil_div(wanted.stop, 4)),), fits):
        blocks = ceil_div(len(box[0]), local_size * held)
        passes.append(
            kernel.dispatch(
                "map",
                kernel.accesses(elements(box), ragged),
                ceil_div(blocks, rounds),
                {"local_size": local_size, "held": held, "looped": software, "ragged": ragged},
                {"first_quad": box[0].start, "end_element": elements(box).stop, "rounds": min(rounds, blocks)},
            )
        )
    return passes
