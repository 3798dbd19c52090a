"""The GPU compiles of a compile_commands.json, made to write nothing into their project."""

import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

LAUNCHERS = {"ccache", "sccache", "passmill", "passmill-cc"}
# Those that ask for a file, or name one. We add our own.
ALONE = {"-MD", "-MMD", "-MP", "--generate-dependencies-with-compile", "-keep", "--keep"}
WITH_VALUE = {"-o", "-MF", "-MT", "-MQ", "-MJ", "--output-file", "--dependency-output"}
JOINED = re.compile(
    r"-M[FTQJ].|-Wp,-MM?D,|-o.*\.o$|--?(o|output-file|dependency-output)=|--?save-temps"
)
GPU_WORDS = re.compile(r"(^| )(-x ?(cu|cuda|hip)( |$)|--offload-arch|--cuda-gpu-arch)")


@dataclass(frozen=True)
class Compile:
    source: Path
    folder: Path
    # Without a launcher or any output.
    words: tuple[str, ...]

    def writing(self, output: Path) -> list[object]:
        """The command. Its dependency file is beside the object, and ends in .d."""
        return [*self.words, "-MD", "-MF", output.with_suffix(".d"), "-o", output]

    def is_for_gpu(self) -> bool:
        return (
            self.source.suffix in (".cu", ".hip")
            or Path(self.words[0]).name == "hipcc"
            or bool(GPU_WORDS.search(" ".join(self.words)))
        )


def _bare(words: list[str]) -> tuple[str, ...]:
    while len(words) > 2 and Path(words[0]).name in LAUNCHERS:
        words = words[2:] if Path(words[0]).name == "passmill" else words[1:]
    kept, rest = words[:1], iter(words[1:])
    for word in rest:
        if word in WITH_VALUE:
            next(rest, None)
        elif word not in ALONE and not JOINED.match(word):
            kept.append(word)
    return tuple(kept)


def gpu_compiles(database: Path) -> list[Compile]:
    """Raises OSError, or ValueError if the file is something else."""
    found = []
    try:
        for entry in json.loads(database.read_text()):
            folder = database.parent.resolve() / entry["directory"]
            words = _bare(entry.get("arguments") or shlex.split(entry["command"]))
            found.append(Compile((folder / entry["file"]).resolve(), folder, words))
        return [each for each in found if each.is_for_gpu()]
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError("each entry needs a directory, a file, and a command") from error
