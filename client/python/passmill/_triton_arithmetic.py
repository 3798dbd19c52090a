"""Where Triton's tools and the service's may compute different bits from one module.

Triton 3.6 has its own build of LLVM, a little older than the service's, and its own ptxas. Given
the same options, the two select the same floating-point instructions, but for the cases here.
"""

import re

_RESULT = r"(?m)^\s*(%[\w.]+) = "
_FROM_FLOAT = re.compile(_RESULT + r"fpto[su]i ")
_INSTRUCTION = re.compile(
    _RESULT + r"(?:([su]itofp)|[sz]ext|trunc|freeze|select|insertelement|extractelement"
    r"|shufflevector|[^\n@]*@llvm\.[su]m(?:in|ax))\b(.*)"
)

# ptxas may fuse only what names no rounding. It expands an approximation into multiplications.
_LOOSE = r"(?:\.ftz|\.sat)*\.b?f\d"
_PRODUCT = re.compile(rf"\bmul{_LOOSE}")
_SUM = re.compile(rf"\b(?:add|sub){_LOOSE}")
_APPROXIMATION = re.compile(r"\b\w+\.(?:approx|full)\.")
_MIXED_SUM = re.compile(r"\b(?:add|sub)\.rn\.f32\.b?f16")


def converts_to_integer_and_back(llir: str) -> bool:
    """The service's LLVM makes that a truncation, which differs for NaN and out of range."""
    integers = set(_FROM_FLOAT.findall(llir))
    for result, to_float, operands in _INSTRUCTION.findall(llir) if integers else ():
        if not integers.isdisjoint(re.findall(r"%[\w.]+", operands)):
            if to_float:
                return True
            integers.add(result)
    return False


def keeps_ptxas_from_fusing(ptx: str) -> bool:
    """From sm_100 on, the service's LLVM adds a half to a float in one instruction.

    That names its rounding, where Triton's leaves ptxas free to fuse the addition with a product.
    """
    return bool(_MIXED_SUM.search(ptx) and (_PRODUCT.search(ptx) or _APPROXIMATION.search(ptx)))


def leaves_ptxas_a_choice(ptx: str) -> bool:
    """Then two releases of ptxas need not agree."""
    return bool(_APPROXIMATION.search(ptx) or (_PRODUCT.search(ptx) and _SUM.search(ptx)))
