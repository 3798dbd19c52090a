"""What the package raises. Each of these survives pickling, as a process pool needs."""

from collections.abc import Iterable

import grpc

from passmill.v1 import compiler_pb2 as pb


class Error(Exception):
    """The base of passmill's exceptions."""


class ServiceError(Error):
    """The service did not answer, or refused the request. `code` is gRPC's status."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class CompileError(Error):
    """The module did not compile for some target. `results` has those that did, too."""

    def __init__(self, results: Iterable[pb.Result]) -> None:
        self.results = list(results)
        super().__init__(self.results)

    @property
    def failures(self) -> list[pb.Result]:
        return [result for result in self.results if result.outcome != pb.OUTCOME_OK]

    @property
    def diagnostics(self) -> list[pb.Diagnostic]:
        """Those of the failures."""
        return [diagnostic for result in self.failures for diagnostic in result.diagnostics]

    def __str__(self) -> str:
        lines = [
            _line(result.target, diagnostic)
            for result in self.failures
            for diagnostic in result.diagnostics
            if diagnostic.severity == pb.SEVERITY_ERROR
        ]
        return "\n".join(lines) or "the module did not compile"

    def __repr__(self) -> str:
        return f"CompileError({str(self)!r})"


def _line(target: str, diagnostic: pb.Diagnostic) -> str:
    place = ""
    if diagnostic.line:
        place = f"{diagnostic.file or '<module>'}:{diagnostic.line}:{diagnostic.column}"
    return ": ".join(filter(None, [target, place, diagnostic.message]))
