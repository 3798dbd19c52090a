"""Readers and runtimes that are not passmill's, through their C interfaces."""

import ctypes
import multiprocessing
import os
import struct
from concurrent.futures import ProcessPoolExecutor
from ctypes import byref, c_size_t, c_uint64, c_void_p

from harness.requirements import require_reader


def comgr_kernel_names(code_object):
    """The kernels that ROCm's own reader, which the HIP runtime uses, finds in the metadata."""
    comgr = ctypes.CDLL(str(require_reader("lib/libamd_comgr.so")))

    def call(name, *arguments):
        assert getattr(comgr, "amd_comgr_" + name)(*arguments) == 0, name

    def handle(name, *arguments):
        result = c_uint64()
        call(name, *arguments, byref(result))
        return result

    def text(node):
        size = c_size_t(4096)
        buffer = ctypes.create_string_buffer(size.value)
        call("get_metadata_string", node, byref(size), None)
        call("get_metadata_string", node, byref(size), buffer)
        return buffer.value.decode()

    executable = 8
    data = handle("create_data", executable)
    call("set_data", data, c_size_t(len(code_object)), code_object)
    kernels = handle("metadata_lookup", handle("get_data_metadata", data), b"amdhsa.kernels")
    count = handle("get_metadata_list_size", kernels).value
    entries = [handle("index_list_metadata", kernels, c_size_t(i)) for i in range(count)]
    return [text(handle("metadata_lookup", entry, b".name")) for entry in entries]


def run_on_pocl(folder, spirv, name, threads, *arguments):
    """Arguments are ints, floats, or lists of either. Returns the last list afterwards."""
    vendors = require_reader("etc/OpenCL/vendors")
    # PoCL and comgr each bring an LLVM, and two cannot share a process.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_run, vendors, folder, spirv, name, threads, *arguments).result()


def _run(vendors, folder, *launch):
    return _OpenCl(vendors, folder).run(*launch)


class _OpenCl:
    def __init__(self, vendors, cache_folder):
        os.environ["OCL_ICD_VENDORS"] = str(vendors)
        os.environ["POCL_CACHE_DIR"] = str(cache_folder)
        self.library = ctypes.CDLL("libOpenCL.so.1")
        platform, self.device = c_void_p(), c_void_p()
        self.call("GetPlatformIDs", 1, byref(platform), None)
        self.call("GetDeviceIDs", platform, c_uint64(2), 1, byref(self.device), None)
        self.context = self.create("Context", None, 1, byref(self.device), None, None)
        self.queue = self.create("CommandQueueWithProperties", self.context, self.device, None)

    def call(self, name, *arguments):
        assert getattr(self.library, "cl" + name)(*arguments) == 0, name

    def create(self, name, *arguments):
        function, status = getattr(self.library, "clCreate" + name), ctypes.c_int()
        function.restype = c_void_p
        created = c_void_p(function(*arguments, byref(status)))
        assert status.value == 0, name
        return created

    def run(self, spirv, name, threads, *arguments):
        program = self.create("ProgramWithIL", self.context, spirv, c_size_t(len(spirv)))
        self.call("BuildProgram", program, 0, None, None, None, None)
        kernel = self.create("Kernel", program, name.encode())
        for index, argument in enumerate(arguments):
            values = argument if isinstance(argument, list) else [argument]
            layout = f"{len(values)}{'f' if isinstance(values[0], float) else 'i'}"
            data = struct.pack(layout, *values)
            if isinstance(argument, list):
                copy_host_pointer = c_uint64(32)
                buffer = self.create(
                    "Buffer", self.context, copy_host_pointer, c_size_t(len(data)), data
                )
                last = buffer, layout
                data = bytes(buffer)
            self.call("SetKernelArg", kernel, index, c_size_t(len(data)), data)
        sizes = byref(c_size_t(threads)), byref(c_size_t(64))
        self.call("EnqueueNDRangeKernel", self.queue, kernel, 1, None, *sizes, 0, None, None)
        out = ctypes.create_string_buffer(struct.calcsize(last[1]))
        extent = c_size_t(0), c_size_t(len(out))
        self.call("EnqueueReadBuffer", self.queue, last[0], 1, *extent, out, 0, None, None)
        return list(struct.unpack(last[1], out.raw))
