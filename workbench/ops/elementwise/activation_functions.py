"""Each activation's exact value and ordinary formulas. Its GLSL is `shaders/functors/activations/<name>.glsl`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from workbench.core.bounds import Range, where
from workbench.core.spec import Array

_GELU_GAIN, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715
_LEAST_EXPONENT = -700
_ERF_COEFFICIENTS = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


@dataclass(frozen=True)
class Function:
    """Both callables take x, then the parameters named in `defaults`."""

    formula: str
    exact: Callable[..., Array]
    formulas: Callable[..., Sequence[Range]]
    defaults: Mapping[str, float] = field(default_factory=dict)


def decay(z: Array) -> Array:
    """exp(z), overwriting z. Results below 1e-304 become 0, since float64 underflows many times more slowly."""
    z = np.asarray(z)
    if not z.min(initial=0) < _LEAST_EXPONENT:
        return np.exp(z, out=z)
    kept = z >= _LEAST_EXPONENT
    np.exp(z.clip(_LEAST_EXPONENT, np.inf, out=z), out=z)
    z *= kept
    return z


def _logistic(z: Array) -> Array:
    y = decay(z.clip(-np.inf, 40))  # from 40 on, the quotient is 1 in float64
    y /= 1 + y
    return y


def _gated(x: Array, z: Array) -> Array:
    y = _logistic(z)
    y *= x
    return y


def _soft_relu(x: Array) -> Array:
    y = decay(-np.abs(x))
    np.log1p(y, out=y)
    y += x.clip(0, np.inf)
    return y


def _elu(x: Array, a: float) -> Array:
    y: Array = a * np.expm1(x.clip(-50, 0))
    y += x.clip(0, np.inf)
    return y


def _leaky_relu(x: Array, a: float) -> Array:
    y: Array = a * x.clip(-np.inf, 0)
    y += x.clip(0, np.inf)
    return y


def _gelu(x: Array) -> Array:
    from scipy.special import ndtr  # by erfc in the tail; scipy is slow to import

    y: Array = x * ndtr(x)
    return y


def _erf(x: Array) -> Array:
    from scipy.special import erf

    return np.asarray(erf(x))


def _logistics(z: Range) -> list[Range]:
    return [1 / (1 + (-z).exp()), (1 + (z * 0.5).tanh()) * 0.5]


def _erfs(z: Range) -> list[Range]:
    """An accurate erf from a library, and the usual polynomial stand-in, since GLSL has none."""
    t = 1 / (1 + abs(z) * 0.3275911)
    polynomial = z.arithmetic.value(_ERF_COEFFICIENTS[0])
    for coefficient in _ERF_COEFFICIENTS[1:]:
        polynomial = polynomial * t + coefficient
    stand_in = 1 - polynomial * t * (-z.square()).exp()
    return [z.monotone(_erf).widened(z.arithmetic.format.accurate_ulps + 1), where(z.high < 0, -stand_in, stand_in)]


def _gelu_tanhs(x: Range) -> list[Range]:
    u = (x + x * _GELU_CUBIC * x * x) * _GELU_GAIN
    return [x * gate for gate in _logistics(u * 2.0)]


def by_sign(x: Range, negative: Range) -> list[Range]:
    """`x` where it is positive. A range that spans zero gets both branches."""
    either = Range(np.minimum(x.low, negative.low), np.maximum(x.high, negative.high), x.arithmetic)
    return [where(x.low >= 0, x, where(x.high < 0, negative, either))]


FUNCTIONS = {
    "logistic": Function("1 / (1 + exp(-x))", _logistic, _logistics),
    "tanh": Function(
        "a tanh(b x)", lambda x, a, b: a * np.tanh(b * x), lambda x, a, b: [(x * b).tanh() * a], {"a": 1, "b": 1}
    ),
    "relu": Function("max(0, x)", lambda x: x.clip(0, np.inf), lambda x: [x.maximum(0.0)]),
    "bounded_relu": Function(
        "min(a, max(0, x))",
        lambda x, a: x.clip(0, a),
        lambda x, a: [x.maximum(0.0).minimum(a)],
        {"a": 6},
    ),
    "lu_bounded_relu": Function(
        "min(a, max(b, x))",
        lambda x, a, b: x.clip(b, a),
        lambda x, a, b: [x.maximum(b).minimum(a)],
        {"a": 6, "b": 0},
    ),
    "leaky_relu": Function("x if x > 0, else a x", _leaky_relu, lambda x, a: by_sign(x, x * a), {"a": 0.01}),
    "soft_relu": Function(
        "ln(1 + exp(x))", _soft_relu, lambda x: [x.maximum(0.0) + (1 + (-abs(x)).exp()).log(), (1 + x.exp()).log()]
    ),
    "elu": Function(
        "x if x >= 0, else a (exp(x) - 1)",
        _elu,
        lambda x, a: by_sign(x, (x.minimum(0.0).exp() - 1) * a),
        {"a": 1},
    ),
    "abs": Function("|x|", np.abs, lambda x: [abs(x)]),
    "square": Function("x²", np.square, lambda x: [x.square()]),
    "sqrt": Function("sqrt(x)", np.sqrt, lambda x: [x.sqrt()]),
    "linear": Function("a x + b", lambda x, a, b: a * x + b, lambda x, a, b: [x * a + b], {"a": 1, "b": 0}),
    "identity": Function("x", lambda x: x, lambda x: [x]),
    "hard_swish": Function(
        "x min(6, max(0, x + 3)) / 6",
        lambda x: x * np.clip(x + 3, 0, 6) / 6,
        lambda x: [x * ((x + 3).maximum(0.0).minimum(6.0) / 6), x * (x * (1 / 6) + 0.5).maximum(0.0).minimum(1.0)],
    ),
    "swish": Function(
        "x / (1 + exp(-a x))",
        lambda x, a: _gated(x, x if a == 1 else a * x),
        lambda x, a: [x * gate for gate in _logistics(x * a)],
        {"a": 1},
    ),
    "gelu": Function(
        "x (1 + erf(x / sqrt(2))) / 2", _gelu, lambda x: [x * 0.5 * (1 + erf) for erf in _erfs(x * math.sqrt(0.5))]
    ),
    "gelu_tanh": Function(
        "x (1 + tanh(sqrt(2 / π) (x + 0.044715 x³))) / 2",
        lambda x: _gated(x, 2 * _GELU_GAIN * x * (1 + _GELU_CUBIC * x * x)),
        _gelu_tanhs,
    ),
    "exp": Function("exp(x)", np.exp, lambda x: [x.exp(), (x * math.log2(math.e)).exp2()]),
    "log": Function("ln(x)", np.log, lambda x: [x.log()]),
    "reciprocal": Function("1 / x", lambda x: 1 / x, lambda x: [1 / x]),
    "rsqrt": Function("1 / sqrt(x)", lambda x: 1 / np.sqrt(x), lambda x: [x.inversesqrt(), 1 / x.sqrt()]),
    "erf": Function("erf(x)", _erf, _erfs),
}

ALIASES = {"sigmoid": "logistic", "softplus": "soft_relu", "silu": "swish", "relu6": "bounded_relu"}
