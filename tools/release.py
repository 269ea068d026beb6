"""Builds the manylinux wheel, and makes the tarball from its files. `make release` runs both steps."""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from importlib import metadata
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
# The oldest that Debian 12's compiler and libraries reach. auditwheel refuses a build that needs more.
PLATFORM = f"manylinux_2_35_{platform.machine()}"
MAX_WHEEL_BYTES = 60_000_000
# It must be the one that belongs to the host's mpirun.
HOST_LIBRARY = "libmpi.so.*"
# A header of each library whose code is compiled in.
HEADERS = ("boost/version.hpp", "CLI/CLI.hpp", "msgpack.hpp", "nlohmann/json.hpp", "vulkan/vulkan_core.h")
# That of the libraries in the `cuda` extra.
CUDA_MAJOR = 13

SOURCES_HEADING = """\
These Debian packages are bundled in lib/, or have headers that are compiled in. Each has its licence in this folder.
The libraries differ from Debian's only in their names and search paths, and you may replace them with your own builds.
Their source is at the addresses below.

"""


def run(*command: str | Path) -> None:
    # auditwheel looks for patchelf on the PATH.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if subprocess.run(command, env=os.environ | {"PATH": path}).returncode != 0:
        sys.exit(f"{command[0]} {command[1]} failed")


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def only(folder: Path, pattern: str) -> Path:
    found = list(folder.glob(pattern))
    if len(found) != 1:
        sys.exit(f"expected one {pattern} in {folder}, and found {len(found)}")
    return found[0]


def cmake_setting(build: Path, name: str) -> str:
    return str(re.findall(rf"^{name}:\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.MULTILINE)[0])


def bundled_packages(libraries: Path) -> set[str]:
    """The Debian packages of the headers, and of the libraries that auditwheel copied, with a hash in each name."""
    copied = [each.name for each in libraries.glob("*.so*") if not each.name.startswith("libfrit")]
    originals = [re.sub(r"-[0-9a-f]{8}\.", ".", name) for name in copied]
    patterns = [f"*/{name}" for name in originals] + [f"/usr/include/{name}" for name in HEADERS]
    owners = output("dpkg-query", "--search", *patterns)
    return {line.partition(":")[0] for line in owners.splitlines()}


def add_debian_licences(packages: set[str], folder: Path) -> None:
    lines = []
    for package in sorted(packages):
        shutil.copy(f"/usr/share/doc/{package}/copyright", folder / package)
        source = output("dpkg-query", "--show", "--showformat=${source:Package}/${source:Version}\n", package)
        lines.append(f"{package:24} https://snapshot.debian.org/package/{source.split()[0]}/\n")
    (folder / "README").write_text(SOURCES_HEADING + "".join(lines))
    # Debian's copyright files refer to these for the full texts.
    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")


def add_cuda_licence(build: Path, folder: Path) -> None:
    """CUDA's runtime is linked in. A toolkit has its licence in one place, or in another if it came from PyPI."""
    compiler = Path(cmake_setting(build, "CMAKE_CUDA_COMPILER")).resolve()
    if f"release {CUDA_MAJOR}." not in output(compiler, "--version"):
        sys.exit(f"the `cuda` extra has the libraries of CUDA {CUDA_MAJOR}, and {compiler} is another version")
    toolkit = compiler.parents[1]
    found = [*toolkit.glob("EULA.txt"), *toolkit.glob("*/nvidia_cuda_runtime-*/licenses/License.txt")]
    if not found:
        sys.exit(f"the CUDA toolkit in {toolkit} has no EULA.txt, which must travel with its runtime")
    shutil.copy(found[0], folder / "cuda-runtime")


def add_licences(build: Path, prefix: Path) -> None:
    folder = prefix / "share/doc/frit/licences"
    folder.mkdir()
    add_debian_licences(bundled_packages(prefix / "lib"), folder)
    nanobind = next(each for each in metadata.files("nanobind") or [] if each.match("*.dist-info/licenses/LICENSE"))
    (folder / "nanobind").write_text(nanobind.read_text())
    if (prefix / "lib/libfrit-cuda.so").exists():
        add_cuda_licence(build, folder)


def make_wheel(build: Path, dist: Path, scratch: Path) -> Path:
    plain, repaired, unpacked = scratch / "plain", scratch / "repaired", scratch / "unpacked"
    options = ["--verbose", "--no-deps", "--no-build-isolation", f"--config-settings=build-dir={build}"]
    run("pip", "wheel", *options, "-w", plain, SOURCE)
    # The libraries go to frit/lib. Only the last packing need compress.
    options = [f"--plat={PLATFORM}", "--only-plat", "--lib-sdir=/lib", f"--exclude={HOST_LIBRARY}", "-z0"]
    run("auditwheel", "repair", *options, "-w", repaired, only(plain, "*.whl"))
    run("wheel", "unpack", "-d", unpacked, only(repaired, "*.whl"))
    add_licences(build, only(unpacked, "*") / "frit")
    run("wheel", "pack", "-d", scratch, only(unpacked, "*"))

    wheel = only(scratch, "*.whl")
    if wheel.stat().st_size > MAX_WHEEL_BYTES:
        sys.exit(f"the wheel has {wheel.stat().st_size:,} bytes, which is above the limit of {MAX_WHEEL_BYTES:,}")
    return Path(shutil.copy(wheel, dist))


def make_tarball(wheel: Path, dist: Path, scratch: Path) -> Path:
    run("wheel", "unpack", "-d", scratch, wheel)
    unpacked = only(scratch, "*")
    prefix, name = unpacked / "frit", f"{unpacked.name}-linux-{platform.machine()}"
    (prefix / "lib/libfrit.so").symlink_to(only(prefix / "lib", "libfrit.so.*").name)

    def unowned(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return member

    tarball = dist / f"{name}.tar.gz"
    with tarfile.open(tarball, "w:gz", compresslevel=6) as archive:
        for folder in ("bin", "include", "lib", "share"):
            archive.add(prefix / folder, f"{name}/{folder}", filter=unowned)
    return tarball


def main() -> None:
    steps = {"wheel": make_wheel, "tarball": make_tarball}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=steps)
    parser.add_argument("origin", type=Path, help="for a wheel the build folder, and for a tarball the wheel")
    parser.add_argument("dist", type=Path, help="the folder for the result")
    arguments = parser.parse_args()
    arguments.dist.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        made = steps[arguments.step](arguments.origin.resolve(), arguments.dist, Path(scratch))
    print(f"{made}: {made.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
