"""Where Triton's tools and the service's may compute different bits from one module.

Triton 3.6 has its own build of LLVM, a little older than the service's, and its own ptxas. Given
the same options, the two select the same floating-point instructions, but for the cases here.
"""

import re
from collections.abc import Iterator

_NAME = r"%[\w.]+"
# A search skips quickly to a first character, but would try ^ at each of a million places.
_RESULT = rf"\n *({_NAME}) = "
_WIDE = r"(?:<\d+ x )?i(?:32|64)\b"
_FROM_FLOAT = re.compile(rf"{_RESULT}fpto([su])i .* to ({_WIDE})?")
_TO_FLOAT = re.compile(rf"{_RESULT}([su]itofp(?: nneg)?) (.*) ({_NAME})(?= to )")
_MOVE = re.compile(
    _RESULT + r"(?:select|insertelement|extractelement|shufflevector"
    r"|([sz]ext|trunc|.*@llvm\.[su]m(?:in|ax)))\b(.*)"
)
_ZERO_SUM = re.compile(rf"{_RESULT}(fadd|fsub) .*(?:0\.0+e\+00|0x[HR]0000|zeroinitializer)")
_DEFINITION = re.compile(rf"{_RESULT}(?:tail )?(\w+)(.*)")
_FLOAT_MOVES = {"insertelement", "extractelement", "shufflevector", "fpext", "fneg"}
_IGNORES_SIGN_OF_ZERO = re.compile(
    _RESULT
    + r"(?:fcmp|fpto[su]i|(?:fadd|fsub)[ a-z]* <|.*(?:fabs|copysign|fpto[su]i| nsz | fast ))"
)
# A division, a logarithm and the like may end in a multiplication.
_PRODUCTS = {"fmul", "fdiv", "call"}
_OF_UNKNOWN_SIGN = {"argument", "load", "bitcast", "extractvalue", "phi", "fsub"}

# ptxas may fuse only what names no rounding. It expands an approximation into multiplications.
_LOOSE = r"(?:\.ftz|\.sat)*\.b?f\d"
_PRODUCT = re.compile(rf"\bmul{_LOOSE}")
_SUM = re.compile(rf"\b(?:add|sub){_LOOSE}")
_APPROXIMATION = re.compile(r"\b\w+\.(?:approx|full)\.")
_MIXED_SUM = re.compile(r"\b(add|sub)\.rn\.f32\.(b?f16)\s+([^,]+), ([^,]+), ([^;]+);")


def with_round_trips_kept(llir: str, folds_unsigned: bool) -> str | None:
    """Freezes each integer that is made from a float and converted back.

    The service's LLVM would make the pair a truncation, which differs for NaN and out of range. It
    does that where the sign of a zero cannot matter, and on some chips for every unsigned integer.
    None if it may do so to one that is narrow or clamped, where a freeze changes what else is
    folded.
    """
    functions = []
    for text in llir.split("\ndefine "):
        if (kept := _keep_round_trips(text, folds_unsigned)) is None:
            return None
        functions.append(kept)
    return "\ndefine ".join(functions)


def _keep_round_trips(text: str, folds_unsigned: bool) -> str | None:
    # For each integer from a float, whether it may be frozen.
    plain: dict[str, bool] = {}
    always_folded: set[str] = set()
    for name, sign, wide in _FROM_FLOAT.findall(text):
        plain[name] = bool(wide)
        if folds_unsigned and sign == "u":
            always_folded.add(name)
    if not plain:
        return text
    for name, changes, operands in _MOVE.findall(text):
        if sources := [o for o in re.findall(_NAME, operands) if o in plain]:
            plain[name] = all(plain[source] for source in sources) and not changes
            if always_folded.intersection(sources):
                always_folded.add(name)
    exposed: dict[str, str] = {}

    def frozen(found: re.Match[str]) -> str:
        name, conversion, kind, integer = found.groups()
        if plain.get(integer):
            new = f"%frozen.{name[1:]}"
            return f"\n  {new} = freeze {kind} {integer}\n  {name} = {conversion} {kind} {new}"
        if integer in plain:
            exposed[name] = integer
        return found[0]

    kept = _TO_FLOAT.sub(frozen, text)
    if exposed:
        function = _Function(text)
        users = _IGNORES_SIGN_OF_ZERO.findall(text)
        users += (name for name, with_constant in function.sums() if with_constant)
        if always_folded.intersection(exposed.values()) or any(
            function.inputs(user) & exposed.keys() for user in users
        ):
            return None
    return kept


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

    def has_unknown_sign(self, product: str) -> bool:
        factors = self.inputs(product)
        for factor in list(factors):
            if self.opcode(factor) == "fmul" and not self._is_square(factor):
                factors |= self.inputs(factor)
        return any(self.opcode(factor) in _OF_UNKNOWN_SIGN for factor in factors)

    def _is_square(self, product: str) -> bool:
        operands = self._definitions[product][1]
        return len(set(operands)) < len(operands)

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
                    adds = zero_sums[zero_sum] == "fadd"
                    if with_constant or (adds and not function.has_unknown_sign(product)):
                        return True
    return False


def with_sums_free_to_fuse(ptx: str) -> str:
    """From sm_100 on, the service's LLVM adds a half to a float in one instruction.

    That names its rounding, where Triton's conversion and addition leave ptxas free to fuse the
    addition with a product. If there is one, this writes them as Triton does.
    """
    if ".rn.f32." not in ptx or not (_PRODUCT.search(ptx) or _APPROXIMATION.search(ptx)):
        return ptx
    return _MIXED_SUM.sub(r"{ .reg .b32 wide; cvt.f32.\2 wide, \4; \1.f32 \3, wide, \5; }", ptx)


def leaves_ptxas_a_choice(ptx: str) -> bool:
    """Then two releases of ptxas need not agree."""
    return bool(_APPROXIMATION.search(ptx) or (_PRODUCT.search(ptx) and _SUM.search(ptx)))
