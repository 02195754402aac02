"""Compiles the BPF programs while the package is built, so that a host needs no compiler."""

import subprocess
import sys
from pathlib import Path

from setuptools import Command, setup
from setuptools.command.build import build

SOURCES = Path("sensors/bpf")
INSTALLED = Path("wanledger/sensors/bpf")
# -g makes the BTF that CO-RE needs; v3 has the atomic instructions.
FLAGS = [
    "-target",
    "bpfel-freestanding",
    "-mcpu=v3",
    "-O2",
    "-g",
    "-Wall",
    "-Werror",
    "-Wno-unused-value",
    "-Wno-unused-function",
]
FLAGS += ["-fno-sanitize=all", "-fno-unwind-tables", "-fno-asynchronous-unwind-tables"]


class BuildBpf(Command):
    """A `setuptools.command.build.SubCommand`. An editable install links to objects that lie beside their sources."""

    description = "compile the BPF programs"
    editable_mode = False

    def initialize_options(self) -> None:
        self.build_lib = ""

    def finalize_options(self) -> None:
        self.build_lib = self.get_finalized_command("build_py").build_lib

    def run(self) -> None:
        for built, in_place in self._objects().items():
            target = Path(in_place if self.editable_mode else built)
            target.parent.mkdir(parents=True, exist_ok=True)
            source = Path(in_place).with_suffix(".c")
            subprocess.run([sys.executable, "-m", "ziglang", "cc", *FLAGS, "-c", source, "-o", target], check=True)

    def get_source_files(self) -> list[str]:
        return sorted(str(path) for path in SOURCES.glob("*.[ch]"))

    def get_outputs(self) -> list[str]:
        return list(self._objects())

    def get_output_mapping(self) -> dict[str, str]:
        return self._objects() if self.editable_mode else {}

    def _objects(self) -> dict[str, str]:
        objects = [source.with_suffix(".o") for source in sorted(SOURCES.glob("*.bpf.c"))]
        return {str(self.build_lib / INSTALLED / path.name): str(path) for path in objects}


class Build(build):
    sub_commands = [*build.sub_commands, ("build_bpf", None)]


setup(cmdclass={"build": Build, "build_bpf": BuildBpf})
