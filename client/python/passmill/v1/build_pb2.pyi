from passmill.v1 import compiler_pb2 as _compiler_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class CountCommandRequest(_message.Message):
    __slots__ = ["flag", "missing_tools", "outcome", "own_hits", "reason", "saved_seconds"]
    class MissingTool(_message.Message):
        __slots__ = ["tool", "version"]
        TOOL_FIELD_NUMBER: _ClassVar[int]
        VERSION_FIELD_NUMBER: _ClassVar[int]
        tool: Tool
        version: str
        def __init__(self, tool: _Optional[_Union[Tool, _Mapping]] = ..., version: _Optional[str] = ...) -> None: ...
    class SavedSecondsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    FLAG_FIELD_NUMBER: _ClassVar[int]
    MISSING_TOOLS_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    OWN_HITS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    SAVED_SECONDS_FIELD_NUMBER: _ClassVar[int]
    flag: str
    missing_tools: _containers.RepeatedCompositeFieldContainer[CountCommandRequest.MissingTool]
    outcome: str
    own_hits: int
    reason: str
    saved_seconds: _containers.ScalarMap[str, float]
    def __init__(self, outcome: _Optional[str] = ..., reason: _Optional[str] = ..., flag: _Optional[str] = ..., own_hits: _Optional[int] = ..., saved_seconds: _Optional[_Mapping[str, float]] = ..., missing_tools: _Optional[_Iterable[_Union[CountCommandRequest.MissingTool, _Mapping]]] = ...) -> None: ...

class CountCommandResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class GetPublishedRequest(_message.Message):
    __slots__ = ["keys"]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    keys: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, keys: _Optional[_Iterable[str]] = ...) -> None: ...

class GetPublishedResponse(_message.Message):
    __slots__ = ["chunk", "key"]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    key: int
    def __init__(self, key: _Optional[int] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class GreetRequest(_message.Message):
    __slots__ = ["require_tool", "require_toolchain"]
    REQUIRE_TOOLCHAIN_FIELD_NUMBER: _ClassVar[int]
    REQUIRE_TOOL_FIELD_NUMBER: _ClassVar[int]
    require_tool: Tool
    require_toolchain: str
    def __init__(self, require_toolchain: _Optional[str] = ..., require_tool: _Optional[_Union[Tool, _Mapping]] = ...) -> None: ...

class GreetResponse(_message.Message):
    __slots__ = ["may_publish", "takes_installations", "tools"]
    MAY_PUBLISH_FIELD_NUMBER: _ClassVar[int]
    TAKES_INSTALLATIONS_FIELD_NUMBER: _ClassVar[int]
    TOOLS_FIELD_NUMBER: _ClassVar[int]
    may_publish: bool
    takes_installations: bool
    tools: _containers.RepeatedCompositeFieldContainer[Tool]
    def __init__(self, tools: _Optional[_Iterable[_Union[Tool, _Mapping]]] = ..., may_publish: bool = ..., takes_installations: bool = ...) -> None: ...

class Installation(_message.Message):
    __slots__ = ["environment", "files", "program", "stamp", "system_files"]
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    STAMP_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_FILES_FIELD_NUMBER: _ClassVar[int]
    environment: _containers.RepeatedScalarFieldContainer[bytes]
    files: _containers.RepeatedScalarFieldContainer[bytes]
    program: bytes
    stamp: str
    system_files: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, program: _Optional[bytes] = ..., files: _Optional[_Iterable[bytes]] = ..., system_files: _Optional[_Iterable[bytes]] = ..., environment: _Optional[_Iterable[bytes]] = ..., stamp: _Optional[str] = ...) -> None: ...

class PublishRequest(_message.Message):
    __slots__ = ["chunk", "start"]
    class Start(_message.Message):
        __slots__ = ["key", "size"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        SIZE_FIELD_NUMBER: _ClassVar[int]
        key: str
        size: int
        def __init__(self, key: _Optional[str] = ..., size: _Optional[int] = ...) -> None: ...
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    start: PublishRequest.Start
    def __init__(self, start: _Optional[_Union[PublishRequest.Start, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class PublishResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class RunToolRequest(_message.Message):
    __slots__ = ["chunk", "start"]
    class Input(_message.Message):
        __slots__ = ["name", "size"]
        NAME_FIELD_NUMBER: _ClassVar[int]
        SIZE_FIELD_NUMBER: _ClassVar[int]
        name: bytes
        size: int
        def __init__(self, name: _Optional[bytes] = ..., size: _Optional[int] = ...) -> None: ...
    class Start(_message.Message):
        __slots__ = ["arguments", "inputs", "installation", "no_cache", "outputs", "priority", "require_toolchain", "target", "tool"]
        ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
        INPUTS_FIELD_NUMBER: _ClassVar[int]
        INSTALLATION_FIELD_NUMBER: _ClassVar[int]
        NO_CACHE_FIELD_NUMBER: _ClassVar[int]
        OUTPUTS_FIELD_NUMBER: _ClassVar[int]
        PRIORITY_FIELD_NUMBER: _ClassVar[int]
        REQUIRE_TOOLCHAIN_FIELD_NUMBER: _ClassVar[int]
        TARGET_FIELD_NUMBER: _ClassVar[int]
        TOOL_FIELD_NUMBER: _ClassVar[int]
        arguments: _containers.RepeatedScalarFieldContainer[bytes]
        inputs: _containers.RepeatedCompositeFieldContainer[RunToolRequest.Input]
        installation: Installation
        no_cache: bool
        outputs: _containers.RepeatedScalarFieldContainer[bytes]
        priority: _compiler_pb2.Priority
        require_toolchain: str
        target: str
        tool: Tool
        def __init__(self, tool: _Optional[_Union[Tool, _Mapping]] = ..., installation: _Optional[_Union[Installation, _Mapping]] = ..., arguments: _Optional[_Iterable[bytes]] = ..., inputs: _Optional[_Iterable[_Union[RunToolRequest.Input, _Mapping]]] = ..., outputs: _Optional[_Iterable[bytes]] = ..., target: _Optional[str] = ..., no_cache: bool = ..., priority: _Optional[_Union[_compiler_pb2.Priority, str]] = ..., require_toolchain: _Optional[str] = ...) -> None: ...
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    start: RunToolRequest.Start
    def __init__(self, start: _Optional[_Union[RunToolRequest.Start, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class RunToolResponse(_message.Message):
    __slots__ = ["chunk", "done"]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    done: _compiler_pb2.Result
    def __init__(self, chunk: _Optional[bytes] = ..., done: _Optional[_Union[_compiler_pb2.Result, _Mapping]] = ...) -> None: ...

class Tool(_message.Message):
    __slots__ = ["digest", "kind"]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    digest: str
    kind: str
    def __init__(self, kind: _Optional[str] = ..., digest: _Optional[str] = ...) -> None: ...

class ToolOutput(_message.Message):
    __slots__ = ["exit_status", "files", "standard_error", "standard_output"]
    EXIT_STATUS_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    STANDARD_ERROR_FIELD_NUMBER: _ClassVar[int]
    STANDARD_OUTPUT_FIELD_NUMBER: _ClassVar[int]
    exit_status: int
    files: _containers.RepeatedScalarFieldContainer[bytes]
    standard_error: bytes
    standard_output: bytes
    def __init__(self, exit_status: _Optional[int] = ..., standard_output: _Optional[bytes] = ..., standard_error: _Optional[bytes] = ..., files: _Optional[_Iterable[bytes]] = ...) -> None: ...
