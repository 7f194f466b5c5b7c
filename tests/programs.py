"""Builds the C programs that tests run."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from edgeguard_runtime.detector.binding import library_path

ROOT = Path(__file__).parent.parent
NATIVE = ROOT / "cpp_ext"
_FOLDER = tempfile.TemporaryDirectory(prefix="edgeguard-tests-")
_FLAGS = [
    "-std=c++17",
    "-fno-exceptions",
    "-fno-rtti",
    "-fno-strict-aliasing",
    "-ffp-contract=fast",
]


def tool(name):
    """CI installs every tool, so there a missing one is a failure."""
    if not shutil.which(name) and not os.environ.get("CI"):
        pytest.skip(f"{name} is not installed")
    return name


@functools.cache
def for_host(source):
    program, library = Path(_FOLDER.name) / Path(source).stem, library_path()
    warnings = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    command = ["cc", *warnings, "-O1", f"-I{NATIVE}/include", ROOT / source, library, "-lm"]
    subprocess.run([*command, f"-Wl,-rpath,{library.parent}", "-o", program], check=True)
    return program


@functools.cache
def for_cortex_a57(source):
    """Static, so that qemu needs no ARM system beside it."""
    zig = [
        sys.executable,
        "-m",
        "ziglang",
        "cc",
        "-target",
        "aarch64-linux-musl",
        "-mcpu=cortex_a57",
    ]
    zig += ["-O3", "-g0", f"-I{NATIVE}", f"-I{NATIVE}/include"]
    main, program = Path(_FOLDER.name) / "main.o", Path(_FOLDER.name) / f"{Path(source).stem}-arm"
    sources = [path for path in NATIVE.rglob("*.cpp") if "avx" not in path.name]
    subprocess.run([*zig, "-c", ROOT / source, "-o", main], check=True)
    subprocess.run([*zig, *_FLAGS, *sources, main, "-o", program], check=True)
    return program


@functools.cache
def sanitised(source):
    build = Path(_FOLDER.name) / "sanitised"
    flags = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    cmake = [sys.executable, "-m", "cmake"]
    options = ["-DCMAKE_BUILD_TYPE=None", f"-DCMAKE_CXX_FLAGS={' '.join(flags)}"]
    subprocess.run([*cmake, "-S", NATIVE, "-B", build, *options], check=True)
    subprocess.run([*cmake, "--build", build, "--parallel", "2"], check=True)
    program = build / Path(source).stem
    command = ["cc", *flags, f"-I{NATIVE}/include", ROOT / source, build / "libedgeguard.so", "-lm"]
    subprocess.run([*command, f"-Wl,-rpath,{build}", "-o", program], check=True)
    return program
