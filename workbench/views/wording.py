"""How numbers and verdicts are written, the same in plots, reports and terminals."""

import math

from workbench.core.record import OK_VERDICTS

GLYPHS = {"accurate": "✓", "permitted": "△", "wrong": "✗", "error": "!"}
SHORT_DTYPES = {"float16": "F16", "float32": "F32"}
SOFTWARE = "software rendering, not a GPU"
MISSING = "—"


def number(value: float, digits: int = 3) -> str:
    """0.498, 2,047 or 1.68e7."""
    if not math.isfinite(value):
        return MISSING if math.isnan(value) else "∞" if value > 0 else "−∞"
    rounded = float(f"{value:.{digits}g}") if abs(value) < 10**digits else round(value)
    if not rounded or 1e-3 <= abs(rounded) < 1e5:
        return f"{rounded + 0.0:,.{max(digits, 6)}g}".replace("-", "−")
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    return f"{float(mantissa):.{digits}g}e{int(exponent)}".replace("-", "−")


def _with_unit(value: float, units: tuple[str, ...]) -> str:
    if not math.isfinite(value):
        return number(value)
    step = sum(value >= 999.5 * 1000**power for power in range(len(units) - 1))
    return f"{number(value / 1000**step)} {units[step]}"


def duration(time_us: float) -> str:
    return _with_unit(time_us, ("µs", "ms", "s"))


def byte_size(nbytes: float) -> str:
    return _with_unit(nbytes, ("B", "kB", "MB", "GB", "TB"))


def percent(fraction: float) -> str:
    return f"{number(100 * fraction)}%" if math.isfinite(fraction) else number(fraction)


def decibels(snr_db: float) -> str:
    return MISSING if math.isnan(snr_db) else f"{number(snr_db)} dB"


def signal_to_noise(snr_db: float) -> str:
    """With the error that it stands for, since few people think in decibels."""
    if math.isinf(snr_db):
        return f"{decibels(snr_db)}, {'with no error' if snr_db > 0 else 'as some values overflow or are NaN'}"
    return f"{decibels(snr_db)}, an RMS error of {percent(10 ** (-snr_db / 20))}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(text: str, width: int) -> str:
    """Cuts the middle, since long names tend to differ at their ends."""
    return text if len(text) <= width else f"{text[: width // 2]}…{text[len(text) - (width - 1) // 2 :]}"


def printable(text: str) -> str:
    """On one line, with control characters spelled out so that they cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in " ".join(text.split()))


def device_label(name: str, software: bool) -> str:
    return f"{name} [{SOFTWARE}]" if software else name or "an unnamed device"


def explained(reason: str, verdict: str, overflowed: int) -> str:
    """A row's reason, and any overflow that passes: in F16, infinity is the accurate result for 70,000."""
    if verdict not in OK_VERDICTS or not overflowed:
        return reason
    return f"{reason} The output overflows: {counted(overflowed, 'element')} came out infinite or NaN."
