"""Sources of modules, of which all but the first would cost much with a part for each kernel."""

from pathlib import Path

from harness.inputs import run_front_end


def _steps(count: int, seed: int = 0) -> str:
    """Arithmetic on `v` that the optimizer cannot shorten."""
    return "".join(
        f"v = v * x[{(7 * i + seed) % 61}] + {i + seed}.5f; if (v > {i}) v -= x[{i % 13}];\n"
        for i in range(count)
    )


def _kernels(count: int, body: str, steps: int = 0, stem: str = "k") -> str:
    """In `body`, @ is the kernel's number."""
    return "".join(
        f"KERNEL {stem}{i}(float* x, int n) {{ float v = x[gid()];\n{_steps(steps, i)}"
        f"{body.replace('@', str(i))} x[gid()] = v; }}\n"
        for i in range(count)
    )


def _helper(name: str, steps: int, attributes: str = "", seed: int = 0) -> str:
    heading = f"static __device__ {attributes} float {name}(float* x, float v)"
    return f"{heading} {{\n{_steps(steps, seed)}return v; }}\n"


# About 30 ms for the compiler.
_LOOP = """_Pragma("unroll") for (int i = 0; i < 96; ++i) {
  v = v * x[n * i + @] + i;
  x[n + i] = v > x[i] ? v : v * v;
}"""
_NOINLINE = "__attribute__((noinline))"
_REPORT = """[[noreturn]] static __device__ void report(const char* file, int line, int n) {
  printf("%s:%d: bad size %d\\n", file, line, n);
  __builtin_trap();
}
"""
_GUARDS = "".join(f"if (x[{i}] == n) return;" for i in range(8))
_LOADS = "static __device__ float helper(float* x, float v) {"
_LOADS += "".join(f"x[{i + 500}] = v = v * x[{i}];" for i in range(400)) + "return v; }\n"
_RECURSIVE = f"""static __device__ float walk(float* x, float v, int n) {{
  if (n < 2) return v;
  {_steps(30)}
  return walk(x, v, n - 1) * walk(x + 1, v, n - 2);
}}
"""
_TABLE = ", ".join(f"{i * 40503 % 65521}.f" for i in range(12_000))
_TYPES = "".join(f"struct S{i} {{ float* x; int a, b; }};\n" for i in range(40))
_TYPES += "struct All {" + "".join(f"S{i}* s{i}; " for i in range(40)) + "};\n"
_LAYERS = "template <int N> __device__ float layer(float v) { return layer<N - 1>(v); }\n"
_LAYERS += "template <> __device__ float layer<0>(float v) { return v + 1; }\n"
_NEST = "".join(f"for (int {i} = 0; {i} < 16; ++{i}) " for i in "abc")
_NEST += "{ v += x[(a * n + b) * n + c + @] / (v + a); if (v > n) v = x[c] / v; }"
_SINES = "for (int a = 0; a < 16; ++a) for (int b = 0; b < 16; ++b) v += sin(x[a * n + b + @]);"
_OPTION = f"""static __device__ __attribute__((always_inline)) float option(float* x, float v, int on) {{
  if (on == 1) _Pragma("unroll") for (int j = 0; j < 64; ++j) {{ {_steps(10)} }}
  return v;
}}
"""
_HELPER = _helper("helper", 60, _NOINLINE)

SOURCES = {
    "heavy kernels": _kernels(24, _LOOP),
    "large helper": _helper("helper", 400) + _kernels(40, "v = helper(x + @, v);", 10),
    "noinline helper": _helper("helper", 100, _NOINLINE) + _kernels(40, "v = helper(x, v);", 10),
    "four helpers": "".join(
        _helper(f"helper{name}", 200, _NOINLINE, seed)
        + _kernels(10, f"v = helper{name}(x, v);", 30, name)
        for seed, name in enumerate("abcd")
    ),
    "small helper": _helper("helper", 10, _NOINLINE) + _kernels(24, _LOOP + "v = helper(x, v);"),
    "unlikely helper": _helper("helper", 60)
    + _kernels(24, _LOOP + "if (__builtin_expect(n == @, 0)) v = helper(x, v);"),
    "guarded helper": _helper("helper", 60) + _kernels(24, _LOOP + _GUARDS + "v = helper(x, v);"),
    "helper of loads": _LOADS + _kernels(24, "v = helper(x + @, v);", 10),
    "printf helper": _REPORT + _kernels(24, _LOOP + 'if (n < @) report("a.cu", @, n);'),
    "printf": _kernels(16, 'if (n < @) printf("k@: %d\\n", n);', 10),
    "recursive helper": _RECURSIVE + _kernels(40, "v = walk(x, v, n + @);", 10),
    "table": f"static __device__ const float table[] = {{{_TABLE}}};\n"
    + _kernels(24, _LOOP + "v += table[n + @];"),
    "library": _kernels(40, "v = sin(double(v)) + pow(double(v), @.5) + erfc(v);"),
    "shared templates": _LAYERS + _kernels(24, _LOOP + "v = layer<100>(v);"),
    "shared types": _TYPES + _kernels(24, _LOOP + "All* all = (All*)x; v += all->s@->x[n];"),
    "loop nests": _HELPER + _kernels(20, _NEST + "v = helper(x, v);"),
    "loops of calls": _kernels(8, _SINES),
    "unused option": _OPTION + _kernels(20, "v = option(x + @, v, 0);"),
    "rare option": _HELPER + _OPTION + _kernels(20, "v = helper(x, option(x, v, @));"),
    "small kernels": _kernels(480, "", 3),
    "tiny kernels": _kernels(2000, "v += @;"),
}


def costly_module(name: str, target: str, folder: Path, *flags: str) -> Path:
    source = folder / f"{name.replace(' ', '_')}{''.join(flags)}.cu"
    source.write_text('#include "gpu.h"\n' + SOURCES[name])
    return run_front_end(source, target, source.with_suffix(f".{target}.bc"), *flags)
