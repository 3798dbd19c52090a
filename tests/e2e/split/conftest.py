"""The compilers here add the FLAGS of the test's module to each command."""

import pytest


@pytest.fixture
def compiler(compiler, request):
    return compiler.always(*request.module.FLAGS)


@pytest.fixture
def start(start, request):
    return lambda *flags, **options: start(*flags, **options).always(*request.module.FLAGS)
