"""The vendors' arithmetic intrinsics, for the emulator."""

# By intrinsic: the parameters, and the body, as in emulator.py.
MATH_SHIMS = {}
