from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
EMIT_ASM: Emit
EMIT_BINARY: Emit
EMIT_KERNELS: Emit
EMIT_LLVM: Emit
EMIT_MLIR: Emit
EMIT_UNSPECIFIED: Emit
FP_CONTRACT_FAST: FpContract
FP_CONTRACT_OFF: FpContract
FP_CONTRACT_ON: FpContract
FP_CONTRACT_UNSPECIFIED: FpContract
OUTCOME_CRASH: Outcome
OUTCOME_ERROR: Outcome
OUTCOME_LIMIT: Outcome
OUTCOME_OK: Outcome
OUTCOME_TIMEOUT: Outcome
OUTCOME_UNSPECIFIED: Outcome
PRIORITY_BATCH: Priority
PRIORITY_INTERACTIVE: Priority
PRIORITY_UNSPECIFIED: Priority
SEVERITY_ERROR: Severity
SEVERITY_NOTE: Severity
SEVERITY_REMARK: Severity
SEVERITY_UNSPECIFIED: Severity
SEVERITY_WARNING: Severity
VENDOR_AMD: Vendor
VENDOR_NVIDIA: Vendor
VENDOR_SPIRV: Vendor
VENDOR_UNSPECIFIED: Vendor

class Argument(_message.Message):
    __slots__ = ["binding", "name", "offset", "set", "size", "type", "value"]
    BINDING_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SET_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    binding: int
    name: str
    offset: int
    set: int
    size: int
    type: str
    value: str
    def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., size: _Optional[int] = ..., offset: _Optional[int] = ..., set: _Optional[int] = ..., binding: _Optional[int] = ..., value: _Optional[str] = ...) -> None: ...

class BackendOption(_message.Message):
    __slots__ = ["list", "name", "summary", "values", "vendor"]
    LIST_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    VENDOR_FIELD_NUMBER: _ClassVar[int]
    list: bool
    name: str
    summary: str
    values: _containers.RepeatedScalarFieldContainer[str]
    vendor: Vendor
    def __init__(self, name: _Optional[str] = ..., vendor: _Optional[_Union[Vendor, str]] = ..., values: _Optional[_Iterable[str]] = ..., list: bool = ..., summary: _Optional[str] = ...) -> None: ...

class BundleRequest(_message.Message):
    __slots__ = ["compress", "entries"]
    class Entry(_message.Message):
        __slots__ = ["binary", "target"]
        BINARY_FIELD_NUMBER: _ClassVar[int]
        TARGET_FIELD_NUMBER: _ClassVar[int]
        binary: bytes
        target: str
        def __init__(self, target: _Optional[str] = ..., binary: _Optional[bytes] = ...) -> None: ...
    COMPRESS_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    compress: bool
    entries: _containers.RepeatedCompositeFieldContainer[BundleRequest.Entry]
    def __init__(self, entries: _Optional[_Iterable[_Union[BundleRequest.Entry, _Mapping]]] = ..., compress: bool = ...) -> None: ...

class BundleResponse(_message.Message):
    __slots__ = ["bundle"]
    BUNDLE_FIELD_NUMBER: _ClassVar[int]
    bundle: bytes
    def __init__(self, bundle: _Optional[bytes] = ...) -> None: ...

class ByteRange(_message.Message):
    __slots__ = ["offset", "size"]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    offset: int
    size: int
    def __init__(self, offset: _Optional[int] = ..., size: _Optional[int] = ...) -> None: ...

class CompileRequest(_message.Message):
    __slots__ = ["module", "no_cache", "options", "priority", "require_toolchain", "targets", "timeout_seconds", "trace"]
    MODULE_FIELD_NUMBER: _ClassVar[int]
    NO_CACHE_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    REQUIRE_TOOLCHAIN_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    TRACE_FIELD_NUMBER: _ClassVar[int]
    module: bytes
    no_cache: bool
    options: Options
    priority: Priority
    require_toolchain: str
    targets: _containers.RepeatedScalarFieldContainer[str]
    timeout_seconds: float
    trace: bool
    def __init__(self, module: _Optional[bytes] = ..., targets: _Optional[_Iterable[str]] = ..., options: _Optional[_Union[Options, _Mapping]] = ..., no_cache: bool = ..., timeout_seconds: _Optional[float] = ..., trace: bool = ..., priority: _Optional[_Union[Priority, str]] = ..., require_toolchain: _Optional[str] = ...) -> None: ...

class CompileResponse(_message.Message):
    __slots__ = ["results"]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[Result]
    def __init__(self, results: _Optional[_Iterable[_Union[Result, _Mapping]]] = ...) -> None: ...

class CompileStreamRequest(_message.Message):
    __slots__ = ["chunk", "id", "start"]
    class Start(_message.Message):
        __slots__ = ["module_size", "request"]
        MODULE_SIZE_FIELD_NUMBER: _ClassVar[int]
        REQUEST_FIELD_NUMBER: _ClassVar[int]
        module_size: int
        request: CompileRequest
        def __init__(self, request: _Optional[_Union[CompileRequest, _Mapping]] = ..., module_size: _Optional[int] = ...) -> None: ...
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    id: int
    start: CompileStreamRequest.Start
    def __init__(self, id: _Optional[int] = ..., start: _Optional[_Union[CompileStreamRequest.Start, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class CompileStreamResponse(_message.Message):
    __slots__ = ["done", "id", "output", "progress", "refusal"]
    class Output(_message.Message):
        __slots__ = ["chunk", "result"]
        CHUNK_FIELD_NUMBER: _ClassVar[int]
        RESULT_FIELD_NUMBER: _ClassVar[int]
        chunk: bytes
        result: int
        def __init__(self, result: _Optional[int] = ..., chunk: _Optional[bytes] = ...) -> None: ...
    class Progress(_message.Message):
        __slots__ = ["jobs_done", "jobs_total"]
        JOBS_DONE_FIELD_NUMBER: _ClassVar[int]
        JOBS_TOTAL_FIELD_NUMBER: _ClassVar[int]
        jobs_done: int
        jobs_total: int
        def __init__(self, jobs_done: _Optional[int] = ..., jobs_total: _Optional[int] = ...) -> None: ...
    class Refusal(_message.Message):
        __slots__ = ["code", "message", "retry_after_ms"]
        CODE_FIELD_NUMBER: _ClassVar[int]
        MESSAGE_FIELD_NUMBER: _ClassVar[int]
        RETRY_AFTER_MS_FIELD_NUMBER: _ClassVar[int]
        code: int
        message: str
        retry_after_ms: int
        def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ..., retry_after_ms: _Optional[int] = ...) -> None: ...
    DONE_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    done: CompileResponse
    id: int
    output: CompileStreamResponse.Output
    progress: CompileStreamResponse.Progress
    refusal: CompileStreamResponse.Refusal
    def __init__(self, id: _Optional[int] = ..., progress: _Optional[_Union[CompileStreamResponse.Progress, _Mapping]] = ..., output: _Optional[_Union[CompileStreamResponse.Output, _Mapping]] = ..., done: _Optional[_Union[CompileResponse, _Mapping]] = ..., refusal: _Optional[_Union[CompileStreamResponse.Refusal, _Mapping]] = ...) -> None: ...

class Component(_message.Message):
    __slots__ = ["detail", "found", "name", "version"]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    FOUND_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    detail: str
    found: bool
    name: str
    version: str
    def __init__(self, name: _Optional[str] = ..., found: bool = ..., detail: _Optional[str] = ..., version: _Optional[str] = ...) -> None: ...

class DescribeRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class DescribeResponse(_message.Message):
    __slots__ = ["backend_options", "components", "limits", "passes", "targets", "toolchain", "version"]
    BACKEND_OPTIONS_FIELD_NUMBER: _ClassVar[int]
    COMPONENTS_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    PASSES_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    TOOLCHAIN_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    backend_options: _containers.RepeatedCompositeFieldContainer[BackendOption]
    components: _containers.RepeatedCompositeFieldContainer[Component]
    limits: Limits
    passes: _containers.RepeatedCompositeFieldContainer[Pass]
    targets: _containers.RepeatedCompositeFieldContainer[Target]
    toolchain: str
    version: str
    def __init__(self, version: _Optional[str] = ..., toolchain: _Optional[str] = ..., components: _Optional[_Iterable[_Union[Component, _Mapping]]] = ..., targets: _Optional[_Iterable[_Union[Target, _Mapping]]] = ..., passes: _Optional[_Iterable[_Union[Pass, _Mapping]]] = ..., backend_options: _Optional[_Iterable[_Union[BackendOption, _Mapping]]] = ..., limits: _Optional[_Union[Limits, _Mapping]] = ...) -> None: ...

class Diagnostic(_message.Message):
    __slots__ = ["column", "file", "line", "message", "severity"]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    PASS_FIELD_NUMBER: _ClassVar[int]
    SEVERITY_FIELD_NUMBER: _ClassVar[int]
    column: int
    file: str
    line: int
    message: str
    severity: Severity
    def __init__(self, severity: _Optional[_Union[Severity, str]] = ..., message: _Optional[str] = ..., line: _Optional[int] = ..., column: _Optional[int] = ..., file: _Optional[str] = ..., **kwargs) -> None: ...

class Function(_message.Message):
    __slots__ = ["assertions", "constants", "disjoint_buffers", "name", "parameters", "scratch"]
    class Assertion(_message.Message):
        __slots__ = ["condition", "message"]
        CONDITION_FIELD_NUMBER: _ClassVar[int]
        MESSAGE_FIELD_NUMBER: _ClassVar[int]
        condition: str
        message: str
        def __init__(self, condition: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...
    class Parameter(_message.Message):
        __slots__ = ["buffer", "bytes", "shape", "type"]
        BUFFER_FIELD_NUMBER: _ClassVar[int]
        BYTES_FIELD_NUMBER: _ClassVar[int]
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        TYPE_FIELD_NUMBER: _ClassVar[int]
        buffer: bool
        bytes: int
        shape: _containers.RepeatedScalarFieldContainer[int]
        type: str
        def __init__(self, type: _Optional[str] = ..., bytes: _Optional[int] = ..., buffer: bool = ..., shape: _Optional[_Iterable[int]] = ...) -> None: ...
    ASSERTIONS_FIELD_NUMBER: _ClassVar[int]
    CONSTANTS_FIELD_NUMBER: _ClassVar[int]
    DISJOINT_BUFFERS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    SCRATCH_FIELD_NUMBER: _ClassVar[int]
    assertions: _containers.RepeatedCompositeFieldContainer[Function.Assertion]
    constants: _containers.RepeatedScalarFieldContainer[bytes]
    disjoint_buffers: bool
    name: str
    parameters: _containers.RepeatedCompositeFieldContainer[Function.Parameter]
    scratch: _containers.RepeatedCompositeFieldContainer[Size]
    def __init__(self, name: _Optional[str] = ..., parameters: _Optional[_Iterable[_Union[Function.Parameter, _Mapping]]] = ..., scratch: _Optional[_Iterable[_Union[Size, _Mapping]]] = ..., disjoint_buffers: bool = ..., assertions: _Optional[_Iterable[_Union[Function.Assertion, _Mapping]]] = ..., constants: _Optional[_Iterable[bytes]] = ...) -> None: ...

class GetStatsRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class GetStatsResponse(_message.Message):
    __slots__ = ["cache_faults", "costliest_passes", "disk_cache_bytes", "disk_hits", "failures", "hits", "memory_cache_bytes", "memory_hits", "merged", "misses", "parts_cached", "parts_compiled", "queued", "requests", "seconds_compiling", "seconds_saved", "shared_hits", "uptime_seconds", "verified_hits", "verify_mismatches", "worker_restarts", "workers", "workers_busy"]
    CACHE_FAULTS_FIELD_NUMBER: _ClassVar[int]
    COSTLIEST_PASSES_FIELD_NUMBER: _ClassVar[int]
    DISK_CACHE_BYTES_FIELD_NUMBER: _ClassVar[int]
    DISK_HITS_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    HITS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_CACHE_BYTES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_HITS_FIELD_NUMBER: _ClassVar[int]
    MERGED_FIELD_NUMBER: _ClassVar[int]
    MISSES_FIELD_NUMBER: _ClassVar[int]
    PARTS_CACHED_FIELD_NUMBER: _ClassVar[int]
    PARTS_COMPILED_FIELD_NUMBER: _ClassVar[int]
    QUEUED_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_COMPILING_FIELD_NUMBER: _ClassVar[int]
    SECONDS_SAVED_FIELD_NUMBER: _ClassVar[int]
    SHARED_HITS_FIELD_NUMBER: _ClassVar[int]
    UPTIME_SECONDS_FIELD_NUMBER: _ClassVar[int]
    VERIFIED_HITS_FIELD_NUMBER: _ClassVar[int]
    VERIFY_MISMATCHES_FIELD_NUMBER: _ClassVar[int]
    WORKERS_BUSY_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    WORKER_RESTARTS_FIELD_NUMBER: _ClassVar[int]
    cache_faults: int
    costliest_passes: _containers.RepeatedCompositeFieldContainer[PassTiming]
    disk_cache_bytes: int
    disk_hits: int
    failures: int
    hits: int
    memory_cache_bytes: int
    memory_hits: int
    merged: int
    misses: int
    parts_cached: int
    parts_compiled: int
    queued: int
    requests: int
    seconds_compiling: float
    seconds_saved: float
    shared_hits: int
    uptime_seconds: float
    verified_hits: int
    verify_mismatches: int
    worker_restarts: int
    workers: int
    workers_busy: int
    def __init__(self, requests: _Optional[int] = ..., hits: _Optional[int] = ..., memory_hits: _Optional[int] = ..., disk_hits: _Optional[int] = ..., merged: _Optional[int] = ..., misses: _Optional[int] = ..., failures: _Optional[int] = ..., parts_cached: _Optional[int] = ..., parts_compiled: _Optional[int] = ..., seconds_compiling: _Optional[float] = ..., seconds_saved: _Optional[float] = ..., queued: _Optional[int] = ..., workers: _Optional[int] = ..., workers_busy: _Optional[int] = ..., worker_restarts: _Optional[int] = ..., memory_cache_bytes: _Optional[int] = ..., disk_cache_bytes: _Optional[int] = ..., cache_faults: _Optional[int] = ..., verified_hits: _Optional[int] = ..., verify_mismatches: _Optional[int] = ..., uptime_seconds: _Optional[float] = ..., costliest_passes: _Optional[_Iterable[_Union[PassTiming, _Mapping]]] = ..., shared_hits: _Optional[int] = ...) -> None: ...

class JobTrace(_message.Message):
    __slots__ = ["name", "passes", "seconds", "start_unix_micros", "worker"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PASSES_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    START_UNIX_MICROS_FIELD_NUMBER: _ClassVar[int]
    WORKER_FIELD_NUMBER: _ClassVar[int]
    name: str
    passes: _containers.RepeatedCompositeFieldContainer[PassTiming]
    seconds: float
    start_unix_micros: int
    worker: int
    def __init__(self, name: _Optional[str] = ..., worker: _Optional[int] = ..., start_unix_micros: _Optional[int] = ..., seconds: _Optional[float] = ..., passes: _Optional[_Iterable[_Union[PassTiming, _Mapping]]] = ...) -> None: ...

class Kernel(_message.Message):
    __slots__ = ["arguments", "binary", "block", "cached", "max_block_threads", "name", "registers", "scalar_registers", "scratch_bytes", "shared_bytes", "spills", "symbol"]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    BINARY_FIELD_NUMBER: _ClassVar[int]
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    CACHED_FIELD_NUMBER: _ClassVar[int]
    MAX_BLOCK_THREADS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REGISTERS_FIELD_NUMBER: _ClassVar[int]
    SCALAR_REGISTERS_FIELD_NUMBER: _ClassVar[int]
    SCRATCH_BYTES_FIELD_NUMBER: _ClassVar[int]
    SHARED_BYTES_FIELD_NUMBER: _ClassVar[int]
    SPILLS_FIELD_NUMBER: _ClassVar[int]
    SYMBOL_FIELD_NUMBER: _ClassVar[int]
    arguments: _containers.RepeatedCompositeFieldContainer[Argument]
    binary: ByteRange
    block: _containers.RepeatedScalarFieldContainer[int]
    cached: bool
    max_block_threads: int
    name: str
    registers: int
    scalar_registers: int
    scratch_bytes: int
    shared_bytes: int
    spills: int
    symbol: str
    def __init__(self, name: _Optional[str] = ..., symbol: _Optional[str] = ..., cached: bool = ..., arguments: _Optional[_Iterable[_Union[Argument, _Mapping]]] = ..., registers: _Optional[int] = ..., scalar_registers: _Optional[int] = ..., spills: _Optional[int] = ..., shared_bytes: _Optional[int] = ..., scratch_bytes: _Optional[int] = ..., block: _Optional[_Iterable[int]] = ..., binary: _Optional[_Union[ByteRange, _Mapping]] = ..., max_block_threads: _Optional[int] = ...) -> None: ...

class Launch(_message.Message):
    __slots__ = ["arguments", "block", "function", "grid", "kernel", "shared_bytes"]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    GRID_FIELD_NUMBER: _ClassVar[int]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    SHARED_BYTES_FIELD_NUMBER: _ClassVar[int]
    arguments: _containers.RepeatedCompositeFieldContainer[Argument]
    block: _containers.RepeatedCompositeFieldContainer[Size]
    function: str
    grid: _containers.RepeatedCompositeFieldContainer[Size]
    kernel: str
    shared_bytes: Size
    def __init__(self, kernel: _Optional[str] = ..., function: _Optional[str] = ..., grid: _Optional[_Iterable[_Union[Size, _Mapping]]] = ..., block: _Optional[_Iterable[_Union[Size, _Mapping]]] = ..., shared_bytes: _Optional[_Union[Size, _Mapping]] = ..., arguments: _Optional[_Iterable[_Union[Argument, _Mapping]]] = ...) -> None: ...

class Limits(_message.Message):
    __slots__ = ["input_bytes", "job_memory_bytes", "job_seconds", "nesting", "output_bytes", "queue_bytes", "queue_length"]
    INPUT_BYTES_FIELD_NUMBER: _ClassVar[int]
    JOB_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    JOB_SECONDS_FIELD_NUMBER: _ClassVar[int]
    NESTING_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_BYTES_FIELD_NUMBER: _ClassVar[int]
    QUEUE_BYTES_FIELD_NUMBER: _ClassVar[int]
    QUEUE_LENGTH_FIELD_NUMBER: _ClassVar[int]
    input_bytes: int
    job_memory_bytes: int
    job_seconds: float
    nesting: int
    output_bytes: int
    queue_bytes: int
    queue_length: int
    def __init__(self, input_bytes: _Optional[int] = ..., nesting: _Optional[int] = ..., output_bytes: _Optional[int] = ..., job_seconds: _Optional[float] = ..., job_memory_bytes: _Optional[int] = ..., queue_length: _Optional[int] = ..., queue_bytes: _Optional[int] = ...) -> None: ...

class Options(_message.Message):
    __slots__ = ["allow_no_kernels", "backend_options", "code_object_version", "codegen_only", "emit", "fp_contract", "keep_ptx", "libraries", "opt_level", "passes", "print_after", "ptx_version", "ptxas", "ptxas_options", "remarks", "specializations"]
    ALLOW_NO_KERNELS_FIELD_NUMBER: _ClassVar[int]
    BACKEND_OPTIONS_FIELD_NUMBER: _ClassVar[int]
    CODEGEN_ONLY_FIELD_NUMBER: _ClassVar[int]
    CODE_OBJECT_VERSION_FIELD_NUMBER: _ClassVar[int]
    EMIT_FIELD_NUMBER: _ClassVar[int]
    FP_CONTRACT_FIELD_NUMBER: _ClassVar[int]
    KEEP_PTX_FIELD_NUMBER: _ClassVar[int]
    LIBRARIES_FIELD_NUMBER: _ClassVar[int]
    OPT_LEVEL_FIELD_NUMBER: _ClassVar[int]
    PASSES_FIELD_NUMBER: _ClassVar[int]
    PRINT_AFTER_FIELD_NUMBER: _ClassVar[int]
    PTXAS_FIELD_NUMBER: _ClassVar[int]
    PTXAS_OPTIONS_FIELD_NUMBER: _ClassVar[int]
    PTX_VERSION_FIELD_NUMBER: _ClassVar[int]
    REMARKS_FIELD_NUMBER: _ClassVar[int]
    SPECIALIZATIONS_FIELD_NUMBER: _ClassVar[int]
    allow_no_kernels: bool
    backend_options: _containers.RepeatedScalarFieldContainer[str]
    code_object_version: int
    codegen_only: bool
    emit: Emit
    fp_contract: FpContract
    keep_ptx: bool
    libraries: _containers.RepeatedScalarFieldContainer[bytes]
    opt_level: int
    passes: str
    print_after: _containers.RepeatedScalarFieldContainer[str]
    ptx_version: int
    ptxas: str
    ptxas_options: _containers.RepeatedScalarFieldContainer[str]
    remarks: _containers.RepeatedScalarFieldContainer[str]
    specializations: _containers.RepeatedCompositeFieldContainer[Specialization]
    def __init__(self, opt_level: _Optional[int] = ..., passes: _Optional[str] = ..., codegen_only: bool = ..., fp_contract: _Optional[_Union[FpContract, str]] = ..., backend_options: _Optional[_Iterable[str]] = ..., libraries: _Optional[_Iterable[bytes]] = ..., emit: _Optional[_Union[Emit, str]] = ..., allow_no_kernels: bool = ..., specializations: _Optional[_Iterable[_Union[Specialization, _Mapping]]] = ..., print_after: _Optional[_Iterable[str]] = ..., remarks: _Optional[_Iterable[str]] = ..., code_object_version: _Optional[int] = ..., ptxas_options: _Optional[_Iterable[str]] = ..., ptx_version: _Optional[int] = ..., keep_ptx: bool = ..., ptxas: _Optional[str] = ...) -> None: ...

class Pass(_message.Message):
    __slots__ = ["documentation", "mlir", "name", "options", "summary"]
    DOCUMENTATION_FIELD_NUMBER: _ClassVar[int]
    MLIR_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    documentation: str
    mlir: bool
    name: str
    options: str
    summary: str
    def __init__(self, name: _Optional[str] = ..., summary: _Optional[str] = ..., options: _Optional[str] = ..., mlir: bool = ..., documentation: _Optional[str] = ...) -> None: ...

class PassTiming(_message.Message):
    __slots__ = ["name", "runs", "seconds", "stage"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    name: str
    runs: int
    seconds: float
    stage: str
    def __init__(self, stage: _Optional[str] = ..., name: _Optional[str] = ..., seconds: _Optional[float] = ..., runs: _Optional[int] = ...) -> None: ...

class Requirements(_message.Message):
    __slots__ = ["capabilities", "code_object_version", "extensions", "min_driver", "min_rocm", "min_vulkan", "ptx_version", "spirv_version"]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    CODE_OBJECT_VERSION_FIELD_NUMBER: _ClassVar[int]
    EXTENSIONS_FIELD_NUMBER: _ClassVar[int]
    MIN_DRIVER_FIELD_NUMBER: _ClassVar[int]
    MIN_ROCM_FIELD_NUMBER: _ClassVar[int]
    MIN_VULKAN_FIELD_NUMBER: _ClassVar[int]
    PTX_VERSION_FIELD_NUMBER: _ClassVar[int]
    SPIRV_VERSION_FIELD_NUMBER: _ClassVar[int]
    capabilities: _containers.RepeatedScalarFieldContainer[str]
    code_object_version: int
    extensions: _containers.RepeatedScalarFieldContainer[str]
    min_driver: str
    min_rocm: str
    min_vulkan: str
    ptx_version: int
    spirv_version: str
    def __init__(self, code_object_version: _Optional[int] = ..., min_rocm: _Optional[str] = ..., ptx_version: _Optional[int] = ..., min_driver: _Optional[str] = ..., spirv_version: _Optional[str] = ..., min_vulkan: _Optional[str] = ..., capabilities: _Optional[_Iterable[str]] = ..., extensions: _Optional[_Iterable[str]] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ["cached", "diagnostics", "functions", "jobs", "kernels", "key", "launches", "outcome", "output", "passes", "printed_ir", "ptx", "ptxas_log", "requirements", "seconds", "target", "toolchain", "vendor"]
    CACHED_FIELD_NUMBER: _ClassVar[int]
    DIAGNOSTICS_FIELD_NUMBER: _ClassVar[int]
    FUNCTIONS_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    KERNELS_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    LAUNCHES_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    PASSES_FIELD_NUMBER: _ClassVar[int]
    PRINTED_IR_FIELD_NUMBER: _ClassVar[int]
    PTXAS_LOG_FIELD_NUMBER: _ClassVar[int]
    PTX_FIELD_NUMBER: _ClassVar[int]
    REQUIREMENTS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    TOOLCHAIN_FIELD_NUMBER: _ClassVar[int]
    VENDOR_FIELD_NUMBER: _ClassVar[int]
    cached: bool
    diagnostics: _containers.RepeatedCompositeFieldContainer[Diagnostic]
    functions: _containers.RepeatedCompositeFieldContainer[Function]
    jobs: _containers.RepeatedCompositeFieldContainer[JobTrace]
    kernels: _containers.RepeatedCompositeFieldContainer[Kernel]
    key: str
    launches: _containers.RepeatedCompositeFieldContainer[Launch]
    outcome: Outcome
    output: bytes
    passes: _containers.RepeatedCompositeFieldContainer[PassTiming]
    printed_ir: str
    ptx: ByteRange
    ptxas_log: str
    requirements: Requirements
    seconds: float
    target: str
    toolchain: str
    vendor: Vendor
    def __init__(self, target: _Optional[str] = ..., outcome: _Optional[_Union[Outcome, str]] = ..., output: _Optional[bytes] = ..., cached: bool = ..., seconds: _Optional[float] = ..., key: _Optional[str] = ..., toolchain: _Optional[str] = ..., kernels: _Optional[_Iterable[_Union[Kernel, _Mapping]]] = ..., passes: _Optional[_Iterable[_Union[PassTiming, _Mapping]]] = ..., diagnostics: _Optional[_Iterable[_Union[Diagnostic, _Mapping]]] = ..., jobs: _Optional[_Iterable[_Union[JobTrace, _Mapping]]] = ..., vendor: _Optional[_Union[Vendor, str]] = ..., functions: _Optional[_Iterable[_Union[Function, _Mapping]]] = ..., launches: _Optional[_Iterable[_Union[Launch, _Mapping]]] = ..., printed_ir: _Optional[str] = ..., ptx: _Optional[_Union[ByteRange, _Mapping]] = ..., ptxas_log: _Optional[str] = ..., requirements: _Optional[_Union[Requirements, _Mapping]] = ...) -> None: ...

class Size(_message.Message):
    __slots__ = ["constant", "expression"]
    CONSTANT_FIELD_NUMBER: _ClassVar[int]
    EXPRESSION_FIELD_NUMBER: _ClassVar[int]
    constant: int
    expression: str
    def __init__(self, constant: _Optional[int] = ..., expression: _Optional[str] = ...) -> None: ...

class Specialization(_message.Message):
    __slots__ = ["alignment", "argument", "block", "kernel", "value"]
    class Block(_message.Message):
        __slots__ = ["x", "y", "z"]
        X_FIELD_NUMBER: _ClassVar[int]
        Y_FIELD_NUMBER: _ClassVar[int]
        Z_FIELD_NUMBER: _ClassVar[int]
        x: int
        y: int
        z: int
        def __init__(self, x: _Optional[int] = ..., y: _Optional[int] = ..., z: _Optional[int] = ...) -> None: ...
    ALIGNMENT_FIELD_NUMBER: _ClassVar[int]
    ARGUMENT_FIELD_NUMBER: _ClassVar[int]
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    alignment: int
    argument: int
    block: Specialization.Block
    kernel: str
    value: str
    def __init__(self, kernel: _Optional[str] = ..., argument: _Optional[int] = ..., value: _Optional[str] = ..., alignment: _Optional[int] = ..., block: _Optional[_Union[Specialization.Block, _Mapping]] = ...) -> None: ...

class Target(_message.Message):
    __slots__ = ["aliases", "caveat", "features", "name", "vendor"]
    ALIASES_FIELD_NUMBER: _ClassVar[int]
    CAVEAT_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VENDOR_FIELD_NUMBER: _ClassVar[int]
    aliases: _containers.RepeatedScalarFieldContainer[str]
    caveat: str
    features: _containers.RepeatedScalarFieldContainer[str]
    name: str
    vendor: Vendor
    def __init__(self, name: _Optional[str] = ..., vendor: _Optional[_Union[Vendor, str]] = ..., aliases: _Optional[_Iterable[str]] = ..., features: _Optional[_Iterable[str]] = ..., caveat: _Optional[str] = ...) -> None: ...

class Priority(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class FpContract(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Emit(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Outcome(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Vendor(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Severity(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
