"""The command line, with the variables of one caller."""

import json

from harness.commands import run_passmill
from harness.compiler import Outcome
from harness.daemon import clean_environment
from harness.fleet import token_of
from harness.modules import AMD_SAXPY


class Caller:
    """`variables` are without their PASSMILL_."""

    def __init__(self, folder, server, tenant=None, **variables):
        self.folder = folder
        variables = {"server": server, "cache_dir": folder / "client"} | variables
        variables |= {"token": token_of(tenant)} if tenant else {}
        own = {f"PASSMILL_{name.upper()}": str(value) for name, value in variables.items()}
        self.environment = clean_environment() | own

    def run(self, *arguments, **options):
        return run_passmill(self.environment, *arguments, cwd=self.folder, **options)

    def compile(self, *flags, module=AMD_SAXPY):
        done = self.run("compile", module, "-tgfx942", "--json", "-o", self.folder / "out", *flags)
        return Outcome(done.returncode, done.stdout, done.stderr)

    def stats(self):
        return json.loads(self.run("stats", "--json").stdout)
