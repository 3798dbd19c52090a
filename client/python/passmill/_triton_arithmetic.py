"""Where Triton's tools and the service's may compute different bits from one module.

Triton 3.6 has its own build of LLVM, a little older than the service's, and its own ptxas. Given
the same options, the two select the same floating-point instructions, but for the cases here.
"""

import re
from collections.abc import Iterator

_NAME = r"%[\w.]+"
_RESULT = rf"(?m)^ *({_NAME}) = "
_WIDE = r"(?:<\d+ x )?i(?:32|64)\b"
_FROM_FLOAT = re.compile(rf"{_RESULT}fpto[su]i .* to ({_WIDE})?")
_TO_FLOAT = re.compile(rf"{_RESULT}([su]itofp(?: nneg)?) (.*) ({_NAME})(?= to )")
_MOVE = re.compile(
    _RESULT + r"(?:select|insertelement|extractelement|shufflevector"
    r"|([sz]ext|trunc|.*@llvm\.[su]m(?:in|ax)))\b(.*)"
)
_ZERO_SUM = re.compile(rf"{_RESULT}(fadd|fsub) .*(?:0\.0+e\+00|0x[HR]0000|zeroinitializer)")
_DEFINITION = re.compile(rf"{_RESULT}(?:tail )?(\w+)(.*)")
_FLOAT_MOVES = {"insertelement", "extractelement", "shufflevector", "fpext", "fneg"}
# A division, a logarithm and the like may end in a multiplication.
_PRODUCTS = {"fmul", "fdiv", "call"}
_OF_UNKNOWN_SIGN = {"argument", "load", "bitcast", "extractvalue", "phi", "fsub"}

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


class _Function:
    def __init__(self, text: str) -> None:
        self._definitions: dict[str, tuple[str, list[str]]] = {}
        for name, opcode, rest in _DEFINITION.findall(text):
            loads = opcode == "call" and (".load" in rest or "ld." in rest)
            self._definitions[name] = "load" if loads else opcode, re.findall(_NAME, rest)

    def opcode(self, name: str) -> str:
        return self._definitions.get(name, ("argument", []))[0]

    def inputs(self, name: str) -> set[str]:
        """What computed its operands, before they were moved about."""
        seen, pending = set(), list(self._definitions[name][1])
        while pending:
            if (operand := pending.pop()) not in seen:
                seen.add(operand)
                if self.opcode(operand) in _FLOAT_MOVES:
                    pending += self._definitions[operand][1]
        return {operand for operand in seen if self.opcode(operand) not in _FLOAT_MOVES}

    def sums(self) -> Iterator[tuple[str, bool]]:
        """Each with whether an operand is a constant."""
        for name, (opcode, operands) in self._definitions.items():
            if opcode in ("fadd", "fsub"):
                yield name, len(operands) == 1


def fuses_across_a_zero(llir: str) -> bool:
    """Whether the service may make `0 - a * b + 1` or `0 + a * b + c` one fused operation.

    Triton's LLVM fuses the product with the zero, and so rounds it. The service's first drops the
    zero, if its sign cannot matter beside a constant, or it can tell that the product is not -0.
    Triton writes -x as 0 - x.
    """
    for text in llir.split("\ndefine "):
        if not (zero_sums := dict(_ZERO_SUM.findall(text))):
            continue
        function = _Function(text)
        for name, with_constant in function.sums():
            for zero_sum in function.inputs(name) & zero_sums.keys():
                for product in function.inputs(zero_sum):
                    if function.opcode(product) not in _PRODUCTS:
                        continue
                    factors = set(map(function.opcode, function.inputs(product)))
                    signed = zero_sums[zero_sum] == "fadd" and not factors & _OF_UNKNOWN_SIGN
                    if with_constant or signed:
                        return True
    return False


def keeps_ptxas_from_fusing(ptx: str) -> bool:
    """From sm_100 on, the service's LLVM adds a half to a float in one instruction.

    That names its rounding, where Triton's leaves ptxas free to fuse the addition with a product.
    """
    return bool(_MIXED_SUM.search(ptx) and (_PRODUCT.search(ptx) or _APPROXIMATION.search(ptx)))


def leaves_ptxas_a_choice(ptx: str) -> bool:
    """Then two releases of ptxas need not agree."""
    return bool(_APPROXIMATION.search(ptx) or (_PRODUCT.search(ptx) and _SUM.search(ptx)))
