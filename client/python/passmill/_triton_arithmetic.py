"""Where Triton's tools and the service's may compute different bits from one module.

Triton 3.6 has its own build of LLVM, a little older than the service's, and its own ptxas. Given
the same options, the two select the same floating-point instructions, but for the cases here.
"""

import re

_NAME = r"%[\w.]+"
_RESULT = rf"(?m)^ *({_NAME}) = "
_WIDE = r"(?:<\d+ x )?i(?:32|64)\b"
_FROM_FLOAT = re.compile(rf"{_RESULT}fpto[su]i .* to ({_WIDE})?")
_TO_FLOAT = re.compile(rf"{_RESULT}([su]itofp(?: nneg)?) (.*) ({_NAME})(?= to )")
_MOVE = re.compile(
    _RESULT + r"(?:select|insertelement|extractelement|shufflevector"
    r"|([sz]ext|trunc|.*@llvm\.[su]m(?:in|ax)))\b(.*)"
)

# ptxas may fuse only what names no rounding. It expands an approximation into multiplications.
_LOOSE = r"(?:\.ftz|\.sat)*\.b?f\d"
_PRODUCT = re.compile(rf"\bmul{_LOOSE}")
_SUM = re.compile(rf"\b(?:add|sub){_LOOSE}")
_APPROXIMATION = re.compile(r"\b\w+\.(?:approx|full)\.")
_MIXED_SUM = re.compile(r"\b(?:add|sub)\.rn\.f32\.b?f16")


def with_round_trips_kept(llir: str) -> str | None:
    """Freezes each integer that is made from a float and converted back.

    The service's LLVM would make the pair a truncation, which differs for NaN and out of range.
    None if such an integer is narrow or clamped, where a freeze changes what else is folded.
    """
    functions = llir.split("\ndefine ")
    for index, function in enumerate(functions):
        # For each integer from a float, whether it may be frozen.
        plain = {name: bool(wide) for name, wide in _FROM_FLOAT.findall(function)}
        if not plain:
            continue
        for name, changes, operands in _MOVE.findall(function):
            if sources := [plain[o] for o in re.findall(_NAME, operands) if o in plain]:
                plain[name] = all(sources) and not changes
        for found in _TO_FLOAT.finditer(function):
            name, conversion, kind, integer = found.groups()
            if integer not in plain:
                continue
            if not plain[integer]:
                return None
            frozen = f"%frozen.{name[1:]}"
            pair = f"  {frozen} = freeze {kind} {integer}\n  {name} = {conversion} {kind} {frozen}"
            functions[index] = functions[index].replace(found[0] + " to ", pair + " to ")
    return "\ndefine ".join(functions)


def keeps_ptxas_from_fusing(ptx: str) -> bool:
    """From sm_100 on, the service's LLVM adds a half to a float in one instruction.

    That names its rounding, where Triton's leaves ptxas free to fuse the addition with a product.
    """
    return bool(_MIXED_SUM.search(ptx) and (_PRODUCT.search(ptx) or _APPROXIMATION.search(ptx)))


def leaves_ptxas_a_choice(ptx: str) -> bool:
    """Then two releases of ptxas need not agree."""
    return bool(_APPROXIMATION.search(ptx) or (_PRODUCT.search(ptx) and _SUM.search(ptx)))
