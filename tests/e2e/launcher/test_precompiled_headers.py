"""Headers that sources share are precompiled, and nothing shows it but the report."""

import pytest

from e2e.launcher.checkout import Checkout
from harness.inputs import SOURCES
from harness.projects import clang, cuda_flags
from harness.requirements import require

HEADING = """#pragma once
#include "gpu.h"
#include <large.h>
#define HD __attribute__((host, device))
extern "C" int note(const void*);
"""
ORDINARY = '#include "common.h"\nKERNEL k{0}(int* p) {{ p[gid()] = {0}; }}\n'
both = pytest.mark.parametrize("language", ["hip", "cuda"])


class Project:
    """Six sources share common.h. Only the size of large.h matters, so it is all comments."""

    def __init__(self, checkout: Checkout):
        self.checkout, self.write = checkout, checkout.write
        checkout.chips = checkout.chips[:1]
        self.write("system/large.h", "#pragma once\n" + "// Some text.\n" * 50_000)
        self.flags = ["-isystem", checkout.folder / "system", "-MD", "-MP", "-Wall"]
        self.relative = False

    def line(self, source, *more):
        line = self.checkout.flags(*self.flags, *more, source=source)
        line[line.index("-c") + 1] = source if self.relative else self.checkout.folder / source
        return line

    def notes(self):
        """Of the device's front end and the host's."""
        steps = self.checkout.report["steps"]
        return [s.get("precompiled_headers") for s in steps if s["name"].endswith("front end")]

    def build(self, source):
        done = self.checkout.launch("--no-fallback", self.checkout.compiler, *self.line(source))
        assert done.returncode == 0, done.stderr
        return self.notes()

    def lay_out(self, common="", ordinary=ORDINARY, heading=HEADING):
        self.write("common.h", heading + common)
        for number in range(6):
            self.write(f"s{number}.cu", ordinary.format(number))

    def warm(self, common="", ordinary=ORDINARY):
        self.lay_out(common, ordinary)
        assert self.build("s0.cu") == [None, None]
        return self.build("s1.cu")

    def check(self, text, source="new.cu"):
        """Compiles it in three ways, which must agree. Returns the notes."""
        checkout = self.checkout
        self.write(source, text)
        line = [checkout.compiler, *self.line(source)]

        def outcome(done):
            files = [checkout.folder / name for name in ("a.d", "a.o")]
            contents = [file.read_bytes() if done.returncode == 0 else None for file in files]
            for file in files:
                file.unlink(missing_ok=True)
            return done.returncode, done.stderr, *contents

        plain = outcome(checkout.run(*line))
        without = outcome(checkout.launch("--no-cache", *line))
        ours = outcome(checkout.launch(*line))
        assert ours[:3] == plain[:3]
        assert ours == without
        self.status, self.printed = ours[:2]
        return self.notes()


@pytest.fixture
def language():
    return "hip"


@pytest.fixture
def project(checkout):
    return Project(checkout)


def refused(note, why):
    return note.startswith("not used: ") and why in note


@both
@pytest.mark.parametrize("relative", [False, True])
def test_the_second_source_makes_them_and_later_ones_use_them(project, relative):
    project.relative = relative
    assert project.warm("inline const char* where() { return __FILE__; }\n") == ["made", "made"]
    source = (
        '#include "common.h"\nint f() { return note(where()); }\nKERNEL g(int* p) { *p = 1; }\n'
    )
    assert project.check(source) == ["used", "used"]
    assert project.build("new.cu") == [] and project.checkout.report["outcome"] == "hit"


@pytest.mark.parametrize(
    "start",
    [
        '#include "guarded.h"',
        '#include "once.h"',
        "#include <found/by path.h>",
        '\ufeff/* A licence\r\n#include "no.h" */\r\n # include "common.h" // \\\r\n#error\r',
    ],
)
def test_sources_with_other_first_lines_share_them(project, start):
    folder = project.checkout.folder
    project.flags += ["-I", folder / "include"]
    project.write("guarded.h", '#ifndef G_H\n#define G_H\n#include "common.h"\nint g();\n#endif\n')
    project.write("once.h", '// Once.\n#pragma once\n#include "guarded.h"\n#include <stddef.h>\n')
    project.write("include/found/by path.h", f'#include "{folder}/common.h"\nint h();\n')
    project.warm()
    assert project.check(start + "\nKERNEL k(int* p) { *p = gid(); }\n") == ["used", "used"]


def test_macros_and_conditionals_before_the_headers_are_part_of_the_prefix(project):
    start = '#define SIZE 4\n#ifdef __HIP__\n#include "common.h"\n#else\n#error no\n#endif\n'
    kernel = "KERNEL k{0}(int* p) {{ *p = size + {0}; }}\n"
    assert project.warm("constexpr int size = SIZE;\n", start + kernel) == ["made", "made"]
    assert project.check(start + kernel.format(7)) == ["used", "used"]
    assert project.check(start.replace("4", "5") + kernel.format(7)) == [None, None]


def test_an_include_of_what_the_compiler_has_read_already_does_not_count(project):
    project.write("system/read.h", "#ifndef READ_H\n#define READ_H\nint read();\n#endif\n")
    project.write("system/unread.h", "#pragma once\n#define SIZE 2\n")
    project.write("system/again.h", "#undef LEVEL\n#define LEVEL SIZE\n")
    project.write("system/forced.h", "#include <read.h>\n#include <again.h>\n")
    project.flags += ["-include", "forced.h"]
    project.warm("#ifndef SIZE\n#define SIZE 1\n#endif\n#undef LEVEL\n#define LEVEL 3\n")
    rest = '#include "common.h"\nKERNEL k(int* p) { *p = SIZE + LEVEL; }\n'
    assert project.check('#include <read.h>\n#include "read.h"\n' + rest) == ["used", "used"]
    for header in ("unread.h", "again.h"):
        assert project.check(f"#include <{header}>\n{rest}") == [None, None]


def test_the_back_ends_of_a_source_are_hits_with_them_or_without(project):
    forced = 'namespace n { __device__ int a() { return 1; } }\n__device__ void b() { asm(""); }\n'
    assert project.warm(forced) == ["made", "made"]
    assert project.check(ORDINARY.format(0) + "// An edit.\n", "s0.cu") == ["used", "used"]
    checkout = project.checkout
    assert checkout.where("back end") == checkout.where("host back end") == ["cache"]


def test_a_project_of_one_file_does_not_pay(project):
    project.write("common.h", HEADING)
    for edit in range(4):
        project.write("only.cu", ORDINARY.format(edit))
        assert project.build("only.cu") == [None, None]
    project.write("only.cu", ORDINARY.format(4))
    assert project.build("only.cu") == ["made", "made"]


def test_a_header_that_is_being_edited_is_left_out(project):
    project.write("only.cu", ORDINARY.format(0))
    for edit in range(7):
        project.write("common.h", HEADING + f"int f{edit}();\n")
        notes = project.build("only.cu")
    assert notes == ["used", "used"]


def test_an_edit_of_a_kernel_in_a_shared_header_keeps_them(project):
    project.write("kernels.h", '#pragma once\n#include "common.h"\nstatic __global__ void k() {}\n')
    ordinary = '#include "kernels.h"\nvoid* f{0}() {{ return (void*)k; }}\n'
    assert project.warm(ordinary=ordinary) == ["made", "made"]
    project.write("kernels.h", '#include "common.h"\nstatic __global__ void k() { gid(); }\n')
    assert project.check(ordinary.format(0), "s0.cu") == ["used", "used"]


def test_a_changed_or_shadowed_header_is_read_again(project):
    project.flags += [
        "-I",
        project.checkout.folder / "first",
        "-I",
        project.checkout.folder / "last",
    ]
    project.write("last/size.h", "#define SIZE 1\n")
    project.warm("#include <size.h>\n")
    source = '#include "common.h"\nKERNEL k(int* p) { *p = SIZE; }\n'
    assert project.check(source) == ["used", "used"]
    project.write("last/size.h", "#define SIZE 2\n")
    assert "used" not in project.check(source)
    project.write("last/size.h", "#define SIZE 1\n")
    project.write("first/size.h", "#define SIZE 3\n")
    assert "used" not in project.check(source)


def test_touched_headers_still_serve_and_a_damaged_file_does_not(project):
    project.warm()
    (project.checkout.folder / "common.h").touch()
    assert project.check(ORDINARY.format(7)) == ["used", "used"]
    entries = (project.checkout.folder / "client/builds").rglob("*")
    files = [file for file in entries if file.is_file() and file.read_bytes().startswith(b"CPCH")]
    assert len(files) == 2
    for file in files:
        file.write_bytes(file.read_bytes().replace(b"common.h", b"comm0n.h"))
    assert project.check(ORDINARY.format(8)) == [None, None]


@pytest.mark.parametrize(
    ("common", "source", "sides", "why"),
    [
        pytest.param(
            "static __device__ int knob = 3;\ninline void set() { note(&knob); }\n",
            "void f() { set(); }",
            [0],
            "other code",
            id="a static device variable that the host uses",
        ),
        pytest.param(
            "template <class T> __device__ T dial;\ninline void set() { note(&dial<int>); }\n",
            "void f() { set(); }",
            [0],
            "other code",
            id="an instance of a device variable that the host uses",
        ),
        pytest.param(
            "namespace a { static int x = note(0); }\nstatic int y = note(&a::x);\n",
            "",
            [1],
            "other code",
            id="the order of initializers",
        ),
        pytest.param(
            "[[maybe_unused]] static auto one = [](int v) { return v + 1; };\n",
            "static auto two = [](int v) { return v + 2; };\nint f() { return one(1) + two(1); }",
            [0, 1],
            "lambda",
            id="the numbering of lambdas",
        ),
        pytest.param(
            "#warning from a header\n", "", [0, 1], "messages", id="the preprocessor's warnings"
        ),
        pytest.param(
            "inline void unused() { int x; }\n",
            "",
            [0, 1],
            "has warnings",
            id="the parser's warnings",
        ),
        pytest.param(
            "#pragma GCC visibility push(hidden)\n",
            "void f() {}\n#pragma GCC visibility pop",
            [0, 1],
            "open",
            id="visibility",
        ),
        pytest.param(
            "using F = int (*)(int);\n[[maybe_unused]] static F one = (F)[](int v) { return v; };\n",
            "",
            [0, 1],
            "lambda",
            id="a lambda after a cast",
        ),
        pytest.param(
            "struct Op { int (*f)(int); };\n"
            "[[maybe_unused]] static struct Op one{[](int v) { return v; }};\n",
            "",
            [0, 1],
            "lambda",
            id="a lambda in braces",
        ),
        pytest.param(
            '__attribute__((section("table"))) inline const int a = 1;\n',
            "",
            [0, 1],
            "section",
            id="the kinds of sections",
        ),
        pytest.param(
            '[[gnu::section("table")]] inline const int a = 1;\n',
            "",
            [0, 1],
            "section",
            id="also in brackets",
        ),
        pytest.param(
            "#pragma clang fp eval_method(double)\n",
            "float f(float a, float b) { return a * b + a; }",
            [0, 1],
            "eval_method",
            id="the precision of expressions",
        ),
        pytest.param(
            '#define N 1\n#pragma push_macro("N")\n#undef N\n#define N 2\n'
            '#define RESTORE _Pragma("pop_macro(\\"N\\")")\n',
            "RESTORE\nint n = N;",
            [0, 1],
            "undoes",
            id="a push that a macro pops",
        ),
        pytest.param('#line 5 "made.y"\nint a();\n', "", [0, 1], "#line", id="other file names"),
        pytest.param(
            '#pragma clang section data="mine"\n', "int n = 1;", [0, 1], "section", id="sections"
        ),
        pytest.param(
            "inline const char* base() { return __BASE_FILE__; }\n",
            "int n = note(base());",
            [0, 1],
            "source that includes",
            id="the name of the source",
        ),
    ],
)
def test_headers_are_not_precompiled_if_clang_would_lose(project, common, source, sides, why):
    # With a declaration before it, large.h is no prefix of its own.
    project.lay_out(common, heading="#pragma once\nint first();\n" + HEADING)
    project.build("s0.cu")
    notes = project.check(f'#include "common.h"\n{source}\n')
    assert project.status == 0
    assert all(refused(notes[side], why) for side in sides), notes


def test_the_headers_before_a_refused_one_are_still_precompiled(project):
    notes = project.warm("static __device__ int knob;\ninline void set() { note(&knob); }\n")
    assert refused(notes[0], "other code")
    assert project.check(ORDINARY.format(7))[0] == "made"


def test_so_are_those_before_one_with_warnings_and_at_once(project):
    project.write("loud.h", "#pragma once\ninline void unused() { int x; }\n")
    for number in range(5):
        project.write(f"system/{number}.h", "#pragma once\n")
    later = "".join(f"#include <{number}.h>\n" for number in range(5))
    project.lay_out('#include "loud.h"\n' + later, heading=HEADING.partition("#define")[0])
    project.build("s0.cu")
    assert project.check(ORDINARY.format(7)) == ["made", "made"]
    assert "loud.h" in project.printed


def test_the_first_source_cannot_hide_that_a_variable_is_lost(project):
    common = "static __device__ int knob;\ninline void set() { note(&knob); }\n"
    project.warm(common, ORDINARY + "int f{0}() {{ return note(&knob); }}\n")
    project.check('#include "common.h"\nvoid f() { set(); }\nKERNEL k() {}\n')


def test_a_header_without_a_guard_is_read_once(project):
    project.write("counts.h", "int JOIN(counter, __COUNTER__) = 1;\n")
    ordinary = ORDINARY.replace("\n", '\n#include "counts.h"\n', 1)
    common = (
        "#define PASTE(a, b) a##b\n#define JOIN(a, b) PASTE(a, b)\nenum { kFirst = __COUNTER__ };\n"
    )
    assert project.warm(common, ordinary) == ["made", "made"]
    assert project.check(ordinary.format(7) + "int n = __COUNTER__;\n") == ["used", "used"]


@pytest.mark.parametrize(
    ("common", "source", "side"),
    [
        (
            "inline int h() { return 1; }\nHD inline int f() { return h(); }",
            "KERNEL k() { f(); }",
            0,
        ),
        (
            "struct S { int h() { return 1; } HD int f() { return h(); } };",
            "KERNEL k(S s) { s.f(); }",
            0,
        ),
        (
            "struct S { __device__ int d() { return 1; } HD int operator+() { return d(); } };",
            "int g(S s) { return +s; }",
            1,
        ),
        *(
            (
                "struct S { int h() { return 1; } };\n" + common,
                f"KERNEL k(S s, int x) {{ {call}; }}",
                0,
            )
            for common, call in [
                ("HD inline int (f)(S s) { return s.h(); }", "(f)(s)"),
                (
                    "template <int N, bool B = N < 3> void t() {}\nHD inline int f(S s) { return s.h(); }",
                    "f(s)",
                ),
                (
                    "template <class T> struct A { struct B {\n"
                    "static constexpr int f(T s, int x) { return x ? s.h() : 0; } }; };\n"
                    "constexpr int kZero = A<S>::B::f(S(), 0);",
                    "A<S>::B::f(s, x)",
                ),
            ]
        ),
        ("constexpr int f(int x) { return x ? x : throw 1; }", "KERNEL k(int x) { f(x); }", 0),
        (
            "struct S { int h() { return 1; } };\nINLINE int f(S s) { return [&] { return s.h(); }(); }",
            "KERNEL k(S s) { f(s); }",
            0,
        ),
    ],
)
def test_an_error_that_waits_for_a_function_to_be_used_is_reported(project, common, source, side):
    assert project.warm(common + "\n") == ["made", "made"]
    notes = project.check(f'#include "common.h"\n{source}\n')
    assert project.status == 1 and "error: " in project.printed
    assert notes[side].startswith("not used")


def test_so_is_one_in_a_system_header(project):
    library = "__device__ inline int d() { return 1; }\nHD inline int f() { return d(); }\n"
    project.write("system/library.h", "#pragma once\n" + library)
    assert project.warm("#include <library.h>\n") == ["made", "made"]
    project.check('#include "common.h"\nint g() { return f(); }\n')
    assert project.status == 1


def test_a_function_for_both_sides_is_checked_once(project):
    project.warm("HD inline int twice(int x) { return 2 * x; }\n")
    source = (
        '#include "common.h"\nint f(int x) { return twice(x); }\nKERNEL k(int x) { twice(x); }\n'
    )
    assert project.check(source) == ["not used: it is the first to emit _Z5twicei"] * 2
    assert project.check(source.replace(" k(", " other("), "other.cu") == ["used", "used"]


@pytest.mark.parametrize(
    ("common", "source", "side", "why"),
    [
        (
            "#ifndef __HIP_DEVICE_COMPILE__\n#define HOST(x) x\n#else\n#define HOST(x)\n#endif\n"
            "inline __device__ int knob;\ninline void set() { HOST(note(&knob)); }",
            "void f() { set(); }\nKERNEL k(int* p) { *p = knob; }",
            1,
            "inline variable",
        ),
        *(
            (
                f"constexpr int kZero = 0;\ninline __device__ int {variable};\n"
                "inline void set() {\n#ifndef __HIP_DEVICE_COMPILE__\nnote((void*)&knob);\n#endif\n}",
                "void f() { set(); }",
                1,
                "inline variable",
            )
            for variable in (
                "(*knob)(int)",
                "knob, other",
                "knob(kZero)",
                "(*knob)(int){nullptr}",
                "(knob){0}",
                "(*(*knob)(int))(int)",
                "(*__restrict__ knob)[3]",
            )
        ),
        (
            "#define OLD 1\n#pragma clang deprecated(OLD)\n#define A OLD\n#define B A",
            "int n = B;",
            1,
            "deprecated macro",
        ),
        ("#define OLD 1\n#pragma clang deprecated(OLD)", "int n = OLD;", 1, "deprecated macro"),
        ("class C { int unused; friend void g(C&); };", "void g(C&) {}", 1, "completes a class"),
        ("", "static auto own = [](int v) { return v; };\nint f() { return own(1); }", 1, "lambda"),
        (
            "class C { int unused; public: void f(); };",
            "void C::f() {}",
            1,
            "completes a class",
        ),
        (
            "[[deprecated]] int old();\ntemplate <class T> int f(T x) { return x << 40; }",
            "int n = f(1);",
            1,
            "message",
        ),
        (
            '#pragma GCC diagnostic push\n#pragma GCC diagnostic ignored "-Wunused-variable"',
            "#pragma GCC diagnostic pop\nvoid f() { int x; }",
            1,
            "",
        ),
        (
            "struct { int m() { return 1; } } static one [[maybe_unused]];",
            "struct { int m() { return 2; } } two;\nint f() { return two.m() + one.m(); }",
            1,
            "without a name",
        ),
    ],
)
def test_a_source_is_compiled_plainly_if_they_would_change_it(project, common, source, side, why):
    assert project.warm(common + "\n") == ["made", "made"]
    assert refused(project.check(f'#include "common.h"\n{source}\n')[side], why)
    assert project.status == 0


@pytest.mark.parametrize("flags", [[], ["-w"], ["-Werror"]])
def test_a_source_that_pops_a_macro_of_theirs_is_compiled_plainly(project, flags):
    project.flags += flags
    project.write("system/push.h", '#pragma push_macro("N")\n#undef N\n#define N 2\n')
    project.write("system/pop.h", '#pragma pop_macro("N")\n')
    common = "#define N 1\n#include <push.h>\n#include <pop.h>\n#include <push.h>\n"
    other = '#pragma push_macro("M")\n#pragma pop_macro("M")\n'
    assert project.warm(common + other + "int last();\n") == ["made", "made"]
    for pop in ("#include <pop.h>", '// After push_macro.\n#pragma pop_macro("N")'):
        source = f'#include "common.h"\nint before();\n{pop}\nint n = N;\n'
        assert refused(project.check(source, f"new{len(pop)}.cu")[1], "")
    assert project.check(f'#include "common.h"\n{other}int n = N;\n') == ["used", "used"]


def test_warnings_and_errors_of_the_source_are_the_plain_ones(project):
    project.warm("[[deprecated]] int old();\n")
    assert project.check('#include "common.h"\nint n = old();\n') == ["used", "used"]
    assert "common.h" in project.printed
    project.check('#include "common.h"\nint n = old(1);\n')
    assert project.status == 1


def test_templates_are_instantiated_at_the_end_of_each_source(project):
    common = """struct S {};
template <class T> __device__ int pick(T) { return 1; }
template <class T> __device__ int call(T x) { return pick(x); }
INLINE int early() { return call(S()); }
"""
    project.warm(common)
    late = "__device__ int pick(S) { return 2; }\nKERNEL k(int* p) { *p = early(); }\n"
    assert project.check('#include "common.h"\n' + late) == ["used", "used"]


def test_an_include_guard_that_the_headers_look_at_stays_before_them(project):
    project.write("op.h", '#ifndef OP_H\n#define OP_H\n#include "common.h"\nint op();\n#endif\n')
    project.warm("#ifdef OP_H\n#define SIZE 2\n#else\n#define SIZE 1\n#endif\n")
    notes = project.check('#include "op.h"\nKERNEL k(int* p) { *p = SIZE; }\n')
    assert refused(notes[0], "mention OP_H")
    project.write("p.h", '#ifndef P_H\n#define P_H\n#include "common.h"\nint p();\n#endif\n')
    assert project.check('#include "p.h"\n') == ["used", "used"]


def test_a_condition_that_looks_for_a_header_stays_in_its_source(project):
    project.write("local.h", "#pragma once\n#define SIZE 7\n")
    project.flags += ['-DHAS_LOCAL=__has_include("local.h")']
    start = '#if HAS_LOCAL\n#include "local.h"\n#endif\n'
    project.warm("#ifndef SIZE\n#define SIZE 2\n#endif\n", start + ORDINARY)
    project.check(start + '#include "common.h"\nKERNEL k(int* p) { *p = SIZE; }\n')


def test_headers_that_include_each_other_keep_their_order(project):
    project.write("op.h", '#pragma once\n#include "common.h"\nconstexpr int op = __COUNTER__;\n')
    project.warm('#include "op.h"\nconstexpr int common = __COUNTER__;\n')
    notes = project.check('#include "op.h"\nKERNEL k(int* p) { *p = op; }\n')
    assert refused(notes[0], "include")


@pytest.mark.parametrize(
    "source",
    [
        "const char* at(const char* file = __builtin_FILE());\nstruct S {};\n"
        "const char* at(S, const char* file = __builtin_FILE());\nint n = note(call(S()));",
        "template <class T> int name(T) { return note(__PRETTY_FUNCTION__); }\nint n = name(make());",
    ],
)
@pytest.mark.parametrize("mapped", [False, True])
def test_relative_names_of_headers_do_not_become_full_paths(project, source, mapped):
    project.relative = True
    project.flags += [f"-ffile-prefix-map={project.checkout.folder}=."] * mapped
    project.warm(
        "template <class T> const char* call(T x) { return at(x); }\n"
        "inline auto make() { return [] {}; }\n"
    )
    assert refused(project.check(f'#include "common.h"\n{source}\n')[1], "name")


def test_full_debug_information_and_the_variable_turn_them_off(project):
    project.warm()
    project.checkout.environment["PASSMILL_PRECOMPILE"] = "0"
    assert project.build("s1.cu") == [None, None]
    del project.checkout.environment["PASSMILL_PRECOMPILE"]
    project.flags.append("-g")
    assert all(refused(note, "-debug-info-kind") for note in project.build("s3.cu"))


def test_commands_at_once_make_them_once(project):
    project.lay_out()
    project.build("s0.cu")
    checkout = project.checkout
    lines = [project.line(f"s{number}.cu", "-o", f"s{number}.o") for number in range(1, 6)]
    running = [checkout.begin(checkout.compiler, *line) for line in lines]
    assert [process.wait(120) for process in running] == [0] * 5
    reports = (checkout.folder / "report.json").read_text()
    assert (reports.count('"made"'), reports.count('"used"')) == (2, 8)


@pytest.mark.parametrize(
    ("language", "version", "library"), [("hip", 22, "rocprim"), ("cuda", 19, "cub")]
)
def test_real_libraries_give_the_same_objects(project, language, version, library):
    checkout = project.checkout
    checkout.compiler = require(clang(version), f"Clang {version}")
    checkout.headers = cuda_flags(12) if language == "cuda" else ["-include", SOURCES / "old_hip.h"]
    scan = {
        "rocprim": "rocprim::block_scan<int, 64>().inclusive_scan(p[threadIdx.x], p[{0}]);",
        "cub": "cub::BlockScan<int, 64>().InclusiveSum(p[threadIdx.x], p[{0}]);",
    }[library]
    header = {"rocprim": "rocprim/block/block_scan.hpp", "cub": "cub/block/block_scan.cuh"}[library]
    runtime = "#include <hip/hip_runtime.h>\n" * (language == "hip")
    source = (
        f"{runtime}#include <{header}>\n#include <iostream>\n#include <vector>\n"
        "__global__ void k(int* p) {{ " + scan + " }}\n"
        "void f(std::vector<int> v) {{ k<<<1, 64>>>(v.data()); std::cout << {0}; }}\n"
    )
    project.write("own.h", "#pragma once\n")
    source = source.replace("#include <vector>", '#include "own.h"\n#include <vector>')
    project.flags, project.relative = ["-MD"], True
    assert project.warm(ordinary=source) == ["made", "made"]
    assert project.check(source.format(7)) == ["used", "used"]
