"""Calls of functions on tensors. NumPy computes the answers for a few rows, which then repeat."""

from dataclasses import dataclass, replace

from gpu_kit.cases import Buffer
from harness.ml_kernels import KERNELS

COLUMNS = 1024
TILE_ROWS = 16


@dataclass(frozen=True)
class TensorCall:
    name: str
    text: str
    flags: list[str]
    # For TILE_ROWS rows.
    tile: list[Buffer]

    def buffers(self, rows: int) -> list[Buffer]:
        copies = rows // TILE_ROWS

        def grown(buffer: Buffer) -> Buffer:
            if buffer.dynamic or buffer.after is None:
                return replace(buffer, repeat=copies if buffer.dynamic else 1)
            return replace(buffer, after=[copies * total for total in buffer.after])

        return list(map(grown, self.tile))

    def bytes_moved(self, rows: int) -> int:
        """If each buffer is read or written once."""
        return sum(4 * len(buffer.before) * buffer.repeat for buffer in self.buffers(rows))


def _call(name: str) -> TensorCall:
    function = KERNELS[name](TILE_ROWS, COLUMNS, [0])
    buffers = [
        Buffer(
            f"arg{position}",
            before.ravel().tolist(),
            tensor.value.ravel().tolist() if tensor in function.results else None,
            tolerance=1e-5,
            dynamic=bool(tensor.sizes[0].name),
            row=before.size // len(before),
        )
        for position, (tensor, before) in enumerate(
            zip([*function.arguments, *function.results], function.before(), strict=True)
        )
    ]
    return TensorCall(name, function.text, function.alignment_flags(), buffers)


def timed_calls() -> list[TensorCall]:
    # A transpose's rows do not repeat.
    return [_call(name) for name in KERNELS if name != "transpose"]
