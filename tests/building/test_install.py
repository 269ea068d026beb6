"""Programs and packages outside the checkout, built against an installation."""

import json
import re
import shutil
import sys

import numpy as np

import frit
from support import program
from support.commands import run
from support.outside import EXAMPLE, ROOT, build, check_example, compile_c99


def test_the_program_finds_its_library_and_modules(prefix):
    installed, built = run(prefix / "bin/frit", "devices"), program.run("devices")[0]
    assert installed.startswith("device")
    assert installed.count("built without") == built.count("built without")


def test_the_operators_are_described(prefix):
    assert json.loads((prefix / "share/frit/operators.json").read_text()) == frit.describe_operators("frit")


def test_the_packages_of_the_tests_are_not_installed(prefix):
    installed = [str(each.relative_to(prefix)) for each in prefix.rglob("*")]
    assert "share/frit/operators.json" in installed
    assert not [each for each in installed if re.search("acme|probe|rival|sloppy", each)]


def test_only_frits_own_symbols_are_exported(prefix):
    library = next(prefix.rglob("libfrit.so"))
    assert "SONAME               libfrit.so.0" in run("objdump", "-p", library)
    symbols = [line.split()[-1] for line in run("nm", "-D", "--defined-only", library).splitlines()]
    assert "frit_rms_norm_plan@@FRIT_0" in symbols
    assert not [each for each in symbols if "_inner_" in each or not re.match(r"frit_|FRIT_|_Z(T[VIS])?NK?4frit", each)]


def test_a_c99_program_builds_through_pkg_config(prefix, tmp_path):
    check_example(run(compile_c99(EXAMPLE, prefix, tmp_path / "plan")))


def test_each_c_header_stands_alone(prefix):
    headers = sorted((prefix / "include").rglob("*.h"))
    assert len(headers) > len(frit._ops.__all__)
    # A header of macros alone would be an empty file, which C99 forbids.
    run(
        "cc",
        "-std=c99",
        "-pedantic",
        "-Wall",
        "-Werror",
        "-fsyntax-only",
        "-I",
        prefix / "include",
        "-include",
        "stddef.h",
        *headers,
    )


def test_a_c_project_builds_through_find_package(prefix, tmp_path):
    shutil.copy(EXAMPLE, tmp_path)
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.25)
        project(outside C)
        find_package(frit 0.1 REQUIRED)
        add_executable(plan plan.c)
        target_link_libraries(plan PRIVATE frit::frit)
    """)
    check_example(run(build(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}") / "plan"))


def test_cpack_makes_a_deb_and_a_tarball(prefix, tmp_path):
    run("cpack", "--config", program.FOLDER.parent / "CPackConfig.cmake", "-B", tmp_path)
    (deb,), (tarball,) = tmp_path.glob("*.deb"), tmp_path.glob("*.tar.gz")
    assert "libhwy" in run("dpkg-deb", "--field", deb, "Depends")
    run("dpkg-deb", "--extract", deb, tmp_path / "deb")
    shutil.unpack_archive(tarball, tmp_path / "tar")
    for root in (tmp_path / "deb/usr", next((tmp_path / "tar").iterdir())):
        assert "rms_norm" in run(root / "bin/frit", "ops")
        check_example(run(compile_c99(EXAMPLE, root, tmp_path / "plan")))


def test_the_example_package_works_from_python(example_package, device):
    run(sys.executable, ROOT / "tests/packages/use_example.py", device.id, FRIT_OPS_PATH=example_package)


def test_the_example_package_is_described_and_needs_no_libfrit(example_package):
    described = json.loads((example_package / "share/acme/operators.json").read_text())
    assert [each["name"] for each in described["operators"]] == ["swish"]
    assert {"operator": "rms_norm", "backend": "cpu", "dtypes": ["f64"]} in described["packages"][0]["kernels"]
    assert "frit" not in "".join(
        re.findall("NEEDED.*", run("objdump", "-p", example_package / "lib/libfrit-ops-acme.so"))
    )


def test_the_example_package_works_from_c_and_cpp(prefix, example_package, tmp_path):
    include = f"-I{example_package / 'include'}"
    c = compile_c99(ROOT / "examples/package/examples/swish.c", prefix, tmp_path / "c", include)
    library = next(prefix.rglob("libfrit.so"))
    cpp = [ROOT / "examples/package/examples/swish.cpp", include, f"-I{prefix / 'include'}", library]
    run("c++", "-std=c++20", *cpp, f"-Wl,-rpath,{library.parent}", "-o", tmp_path / "cpp")
    x = np.float64([-1, 0, 1])
    for each in (c, tmp_path / "cpp"):
        printed = run(each, FRIT_OPS_PATH=example_package)
        np.testing.assert_allclose(np.float64(printed.split()), x / (1 + np.exp(-2 * x)), atol=1e-4)
        assert "no operator called 'acme.swish': name its package in FRIT_OPS_PATH" in run(each, fails=True)
