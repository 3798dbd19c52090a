"""The floats of 8 bits or fewer, from their definitions."""

import numpy as np

# The bits of the exponent and of the fraction, the bias, and the codes that are not finite.
SMALL_FLOATS = {
    "f8E5M2": (5, 2, 15, {0x7C: np.inf, 0x7D: np.nan, 0x7E: np.nan, 0x7F: np.nan}),
    "f8E4M3FN": (4, 3, 7, {0x7F: np.nan}),
    "f8E4M3FNUZ": (4, 3, 8, {0x80: np.nan}),
    "f8E5M2FNUZ": (5, 2, 16, {0x80: np.nan}),
    "f8E4M3B11FNUZ": (4, 3, 11, {0x80: np.nan}),
    "f8E4M3": (4, 3, 7, {0x78: np.inf} | dict.fromkeys(range(0x79, 0x80), np.nan)),
    "f8E3M4": (3, 4, 3, {0x70: np.inf} | dict.fromkeys(range(0x71, 0x80), np.nan)),
    "f8E8M0FNU": (8, 0, 127, {0xFF: np.nan}),
    "f6E3M2FN": (3, 2, 3, {}),
    "f4E2M1FN": (2, 1, 1, {}),
}


def values_of(kind):
    """Of each code in turn."""
    exponent_bits, fraction_bits, bias, special = SMALL_FLOATS[kind]
    exponent, fraction = np.divmod(
        np.arange(1 << exponent_bits + fraction_bits), 1 << fraction_bits
    )
    normal = (exponent > 0) | (fraction_bits == 0)
    values = np.ldexp(normal + fraction / 2**fraction_bits, exponent + ~normal - bias)
    for code, value in special.items():
        if code < len(values):
            values[code] = value
    values = np.concatenate([values, -values] if fraction_bits else [values])
    if 0x80 in special:
        values[0x80] = np.nan
    return values.astype(np.float32)


def nearest(kind, numbers):
    """The value of a signed 8-bit kind that each number rounds to."""
    values = values_of(kind)[:128].astype(float)
    sizes = values[np.isfinite(values)]
    # A number overflows if it would round to one step past the largest.
    sizes = np.append(sizes, 2 * sizes[-1] - sizes[-2])
    middles = sizes[1:] / 2 + sizes[:-1] / 2
    low, high = (np.searchsorted(middles, abs(numbers), side) for side in ("left", "right"))
    code = np.where(low % 2 == 0, low, high)
    sizes[-1] = next(iter(SMALL_FLOATS[kind][3].values()))
    return np.where(np.isnan(numbers), np.nan, np.copysign(sizes[code], numbers))
