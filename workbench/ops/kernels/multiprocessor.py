"""How many work groups a desktop GPU runs at once. The figures are those of an H100 under GL."""

from workbench.core.plan import Limits
from workbench.core.spec import ceil_div

COUNT = 132
_SHARED_BYTES = 48 * 1024
_SCHEDULERS, _REGISTERS_PER_LANE, _MOST_REGISTERS = 4, 512, 255


def resident_groups(local_size: int, registers: float, shared_bytes: int) -> int:
    """On one multiprocessor, given the `registers` of an invocation and the `shared_bytes` of a group."""
    warps = _SCHEDULERS * int(_REGISTERS_PER_LANE / min(registers, _MOST_REGISTERS))
    return max(1, min(_SHARED_BYTES // shared_bytes, warps // ceil_div(local_size, 32)))


def reserved_quads(limits: Limits, groups: int, shared_bytes: int = 0) -> int:
    """The further shared memory with which at most `groups` are resident, for `shaders/lib/reserve_shared.glsl`."""
    wanted = min(limits.shared_bytes, _SHARED_BYTES // (groups + 1) + 16)
    return max(0, wanted - shared_bytes) // 16
