"""Scripts around the compiler. Each does something that the compiler's answer does not show."""

import pytest

from e2e.launcher.checkout import KERNEL
from harness.projects import CLANG

pytestmark = pytest.mark.parametrize("language", ["hip"])


def compare(checkout, script, more=""):
    checkout.chips = checkout.chips[:1]
    checkout.write("a.cu", f"{KERNEL}#warning here\n{more}")
    wrapper = checkout.script("cc", f"CC={CLANG}\n{script}")
    return checkout.compare(*checkout.flags(), compiler=wrapper)


@pytest.mark.parametrize(
    "script",
    [
        'echo "$@"; exec $CC "$@"',
        'printf "%q " "$@" | sed "s/#/\\\\#/g"; exec $CC "$@"',
        '$CC "$@"; echo done >&2',
        '{ sleep 0.1; $CC "$@" 2>&1; } | sed s/warning/note/ >&2',
    ],
    ids=["prints the command", "quotes it", "prints afterwards", "filters"],
)
def test_the_messages_are_the_wrappers(checkout, script):
    compare(checkout, script)


def test_a_wrapper_has_its_own_answer_to_a_failure(checkout):
    script = '$CC "$@" || { echo failed; exit 3; }'
    compare(checkout, script, more="#error here\n")
    assert checkout.status == 3
    compare(checkout, script)
    assert (checkout.report["outcome"], checkout.report.get("why_whole")) == ("compiled", None)


def test_a_wrapper_may_change_the_object_once_it_is_there(checkout):
    ours, _ = compare(checkout, '$CC "$@"; [ ! -f a.o ] || objcopy --add-symbol stamped=1 a.o')
    assert b"stamped" in ours.read_bytes()


@pytest.mark.parametrize("folder_name", ["${PWD##*/}", '$(basename "$(readlink -f .)")'])
def test_a_wrapper_may_pass_on_the_name_of_the_checkout(checkout, folder_name):
    root = checkout.folder
    checkout.chips = checkout.chips[:1]
    checkout.compiler = checkout.script("cc", f'exec {CLANG} -DNAME="{folder_name}" "$@"')
    for name in ("left", "right"):
        checkout.folder = root.parent / name
        checkout.write("a.cu", "void NAME() {}\n")
        assert f"{name}v".encode() in checkout.build().read_bytes()
