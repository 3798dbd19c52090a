"""What is installed works away from the checkout and the build."""

import configparser
import os
import shutil
import subprocess

import pytest

from e2e.clients.pythons import conda_python
from harness.binaries import sections
from harness.commands import output
from harness.daemon import clean_environment, wait_for
from harness.guides import code_blocks, code_under, run_shell
from harness.modules import AMD_SAXPY, EXAMPLES
from harness.places import BUILD, LLVM, ROOT
from harness.requirements import require_rocm


@pytest.fixture(scope="module")
def unpacked(session_folder):
    """Both Debian packages, unpacked into one folder."""
    folder = session_folder / "packages"
    subprocess.run(["cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder], check=True)
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, folder / "root"], check=True)
    session_folder.chmod(0o755)
    return folder / "root"


def check_dependencies(unpacked):
    client, server = (
        output("dpkg-deb", "-f", path, "Package", "Depends")
        for path in sorted(unpacked.parent.glob("*.deb"))
    )
    assert "passmill-client" in client and "libc6" in client and "grpc" not in client
    assert "passmill-server" in server and "libgrpc" in server and "llvm" not in server


def check_main_job(unpacked, folder, user, inputs):
    require_rocm()
    program = unpacked / "usr/bin/passmill"
    module = shutil.copy(inputs / "hip_math.gfx1100.bc", folder)
    output(program, "compile", module, "-o", folder / "out", env=user)
    assert (folder / "out").read_bytes().startswith(b"\x7fELF")
    # Its status is 1 on a machine without CUDA.
    found = subprocess.run([program, "doctor"], env=user, capture_output=True, text=True).stdout
    assert "compiles" in found and str(ROOT) not in found
    assert ".bolt.org.text" in sections(program.with_name("passmill-worker"))
    for name in ("passmill", "passmilld", "passmill-worker"):
        assert str(ROOT) not in output(LLVM / "llvm-readelf", "-d", program.with_name(name))


def check_launcher(unpacked, folder, user):
    """As one word, and through a link."""
    (folder / "links").mkdir()
    (folder / "links/clang++").symlink_to(unpacked / "usr/bin/passmill-cc")
    (folder / "empty.hip").write_text("")
    path = f"{folder}/links:{unpacked}/usr/bin:{LLVM}:{user['PATH']}"
    environment = user | {"PATH": path, "PASSMILL_VERBOSE": "1"}
    flags = ["--offload-arch=gfx942", "-nogpuinc", "-nogpulib", "-c", "empty.hip"]
    for start, outcome in [(["passmill-cc", "clang++"], "compiled"), (["clang++"], "hit")]:
        said = output(*start, *flags, cwd=folder, env=environment, stderr=subprocess.STDOUT)
        assert f"empty.hip: {outcome}" in said


def check_unit(unpacked, folder):
    unit = unpacked / "usr/lib/systemd/system/passmilld.service"
    text = unit.read_text().replace("ExecStart=", f"ExecStart={unpacked}/usr/bin/")
    (folder / unit.name).write_text(text)
    assert not output("systemd-analyze", "verify", folder / unit.name, stderr=subprocess.STDOUT)

    settings = configparser.ConfigParser()
    settings.read_string(text)
    service = settings["Service"]
    assert service.getboolean("DynamicUser")
    home = folder / "service"
    for place in ("run/passmill", "var/cache/passmill"):
        (home / place).mkdir(parents=True)
        (home / place).chmod(0o777)
    folder.chmod(0o755)
    variables = service["Environment"].replace("=/", f"={home}/").replace(":/", f":{home}/")
    nobody = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    environment = dict(word.split("=") for word in variables.split())
    with subprocess.Popen([service["ExecStart"]], env=environment, cwd="/", **nobody) as daemon:
        try:
            wait_for(lambda: (home / "run/passmill/socket").exists() or daemon.poll() is not None)
            server = ["--server", environment["PASSMILL_LISTEN"]]
            output(
                unpacked / "usr/bin/passmill",
                "compile",
                AMD_SAXPY,
                "-tgfx942",
                "-o",
                folder / "out",
                *server,
            )
        finally:
            daemon.terminate()
    assert list((home / "var/cache/passmill").glob("v1/*/*"))


def check_completion(unpacked, user):
    share = unpacked / "usr/share"
    bash = f'. {share}/bash-completion/completions/passmill; COMP_WORDS=("$0" "$@"); COMP_CWORD=$#; _passmill; echo "${{COMPREPLY[@]}}"'
    # compadd exists only in a line editor.
    zsh = f'fpath=({share}/zsh/vendor-completions); autoload _passmill; compadd() {{ print -- ${{(M)choices:#$words[-1]*}} }}; words=("$0" "$@"); CURRENT=$#words; _passmill'
    for words, expected in [
        (["c"], "compile cc cache"),
        (["cache", ""], "clear evict"),
        (["compile", "--print"], "--print-after"),
        (["compile", "-t", "gfx94"], "gfx942"),
        (["compile", "--emit", "b"], "binary bundle"),
        (["passes", "fuse-"], "fuse-kernels fuse-loops"),
        (["compile", "a"], ""),
    ]:
        for shell in (["bash", "-c", bash], ["zsh", "-fc", zsh]):
            assert (
                output(*shell, unpacked / "usr/bin/passmill", *words, env=user).strip() == expected
            )


def check_library(unpacked, folder, user):
    shutil.copytree(EXAMPLES, folder / "examples")
    # CMake looks beside the PATH.
    environment = user | {"PATH": f"{unpacked}/usr/bin:{user['PATH']}"}
    assert "saxpy in " in run_shell(code_blocks("cpp.md", "sh")[0], folder, environment)


# One test, because each process that runs one would make the packages anew.
def test_the_packages_work_on_their_own(unpacked, folder, user, inputs):
    check_dependencies(unpacked)
    check_main_job(unpacked, folder, user, inputs)
    check_launcher(unpacked, folder, user)
    check_unit(unpacked, folder)
    check_completion(unpacked, user)
    check_library(unpacked, folder, user)


@pytest.fixture
def source(folder):
    """A repository of the working tree."""
    source = folder / "source"
    for name in output("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    commit = "git -c user.name=test -c user.email=test@localhost commit -qm All"
    run_shell(f"git init -qb main && git add . && {commit}", source, dict(os.environ))
    return source


def test_the_python_client_installs_from_a_git_url(source, compiler, folder):
    venv = folder / "venv"
    # It sees conda's setuptools, grpcio and protobuf, since the tests have no index.
    output(conda_python(), "-m", "venv", "--system-site-packages", "--without-pip", venv)
    environment = clean_environment() | {
        "PATH": f"{venv}/bin:{os.environ['PATH']}",
        "PASSMILL_GIT_URL": source.as_uri(),
        "PIP_NO_INDEX": "1",
        # pip reads this one inverted.
        "PIP_NO_BUILD_ISOLATION": "0",
    }
    run_shell(code_under("installing.md", "The Python client alone"), folder, environment)
    shutil.rmtree(source)
    program = (
        f"import passmill; print(passmill.compile(open('{AMD_SAXPY}').read(), 'gfx942')[0].output)"
    )
    server = {"PASSMILL_SERVER": compiler.daemon.address}
    assert "ELF" in output(venv / "bin/python", "-c", program, cwd=folder, env=server)
    assert not (venv / "bin/passmill").exists()


def plain_build_environment(compiler):
    """The machine's own C++ compiler, not optimizing, which is quicker."""
    cache = {
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CCACHE_BASEDIR": str(compiler.folder),
        "CCACHE_NOHASHDIR": "1",
    }
    quick = {
        "CMAKE_BUILD_TYPE": "None",
        "CXXFLAGS": "-Werror",
        "PASSMILL_SERVER": compiler.daemon.address,
    }
    return dict(os.environ) | cache | quick


def test_a_project_fetches_the_library_and_needs_no_llvm(source, compiler):
    environment = plain_build_environment(compiler) | {"PASSMILL_GIT_URL": source.as_uri()}
    assert "saxpy in " in run_shell(code_blocks("cpp.md", "sh")[1], source, environment)
    found = (source / "fetched/CMakeCache.txt").read_text()
    assert "LLVM_DIR" not in found and "CLI11_DIR" not in found


def test_the_client_builds_and_installs_alone(source, compiler):
    environment = plain_build_environment(compiler)
    run_shell(code_under("installing.md", "The client alone"), source, environment)
    assert "LLVM_DIR" not in (source / "client-build/CMakeCache.txt").read_text()
    prefix = compiler.folder / "prefix"
    output("cmake", "--install", source / "client-build", "--prefix", prefix)
    shutil.rmtree(source)
    assert sorted(path.name for path in (prefix / "bin").iterdir()) == ["passmill", "passmill-cc"]
    assert "gfx942" in output(prefix / "bin/passmill", "targets", env=environment)
