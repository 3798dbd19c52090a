"""The twin of tests/programs/library_client.cpp, with the same arguments and the same answer."""

import asyncio
import sys
from pathlib import Path

import grpc

import passmill


def compile_once(kind, module, output, *words):
    """`kind` is Client or AsyncClient."""
    given = dict(word.split("=", 1) for word in words)
    options = {name: given.pop(name, None) for name in ("priority", "require_toolchain")}
    try:
        results = getattr(passmill, kind)(**given).compile(Path(module), "gfx942", **options)
        [result] = asyncio.run(results) if kind == "AsyncClient" else results
    except ValueError as error:
        return f"usage {error}"
    except passmill.ServiceError as error:
        is_usage = error.code == grpc.StatusCode.INVALID_ARGUMENT
        return f"{'usage' if is_usage else 'no_service'} {error}"
    except passmill.CompileError as error:
        return f"not_compiled {error}"
    Path(output).write_bytes(result.output)
    return "ok"


if __name__ == "__main__":
    print(compile_once(*sys.argv[1:]), end="")
