"""Builds dist/sweeper-daemon_VERSION_ARCH.deb, for this machine's release of Debian and its architecture.

The package is a venv with every dependency and every extra, at the versions that the tests run with.
"""

import contextlib
import email.utils
import gzip
import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from importlib import metadata
from pathlib import Path

REPO = Path(__file__).resolve().parent.parent
SOURCE = REPO / "packaging/deb"
PROJECT = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]
NAME = PROJECT["name"]
# dpkg requires the field. This domain is reserved, and can never receive mail.
NO_MAINTAINER = "Unofficial build <nobody@sweeper.invalid>"
LICENCE_FILE = re.compile(r"LICEN[CS]E|COPYING|NOTICE", re.I)


def run(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def source_time() -> int:
    """Returns the time of the last commit, or the present if there are edits or no git."""
    if given := os.environ.get("SOURCE_DATE_EPOCH"):
        return int(given)
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        if (REPO / ".git").exists() and not run("git", "-C", REPO, "status", "--porcelain"):
            return int(run("git", "-C", REPO, "log", "-1", "--format=%ct"))
    return int(time.time())


def write(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    data = content.encode() if isinstance(content, str) else content
    path.write_bytes(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)
    path.chmod(mode)


def filled(template: str, values: dict[str, str]) -> str:
    return re.sub(r"@([A-Z_]+)@", lambda match: values[match[1]], (SOURCE / template).read_text())


def make_venv(venv: Path, python: str, wheels: Path) -> Path:
    """Returns its site-packages. Leaves the wheels that went into it in `wheels`."""
    pip = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
    shutil.rmtree(wheels, ignore_errors=True)
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", wheels, REPO)
    (own,) = wheels.iterdir()
    extras = ",".join(PROJECT.get("optional-dependencies", ()))
    pinned = ("--constraint", REPO / "requirements-dev.txt")
    run(*pip, "--python", python, "wheel", *pinned, "--wheel-dir", wheels, f"{own}[{extras}]" if extras else own)

    site = venv / "lib" / Path(python).name / "site-packages"
    offline = ("--no-index", "--no-deps", "--no-compile", "--root-user-action", "ignore")
    run(*pip, "--python", python, "install", *offline, "--target", site, *wheels.iterdir())
    shutil.rmtree(site / "bin")
    for origin in site.glob("*.dist-info/direct_url.json"):  # it names the builder's directory
        origin.unlink()
    for path in site.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    write(venv / "pyvenv.cfg", f"home = {os.path.dirname(python)}\ninclude-system-site-packages = false\n")
    (venv / "bin").mkdir()
    return site


def bundled_licences(site: Path) -> str:
    """Returns a list of the bundled packages with their licences, and then the texts that they ship."""
    summary, texts = [], []
    for package in sorted(metadata.distributions(path=[str(site)]), key=lambda package: package.name.lower()):
        if package.name == NAME:
            continue
        fields, title = package.metadata, f"{package.name} {package.version}"
        classified = [each.split(" :: ")[-1] for each in fields.get_all("Classifier", []) if each.startswith("License")]
        stated = fields.get("License-Expression") or ", ".join(classified) or fields.get("License", "").split("\n")[0]
        files = [file for file in package.files or () if ".dist-info/" in str(file) and LICENCE_FILE.search(file.name)]
        if not stated and not files:
            sys.exit(f"build_deb: {title} states no licence, so it cannot be bundled; pin another version")
        summary.append(f"  {title}: {stated or 'see its text below'}")
        texts += [f"==== {title}: {file.name} ====\n\n{file.read_binary().decode(errors='replace')}" for file in files]
    return "\n\n".join(["\n".join(summary), *texts])


def add_manual(tree: Path, venv: Path) -> None:
    """Adds the man page, the completions and the docs. Running the bundle also shows that it starts."""
    run(venv / "bin/python", "-IB", "-m", "sweeper.installer.manual", tree / "usr")
    share = tree / "usr/share"
    page = share / "man/man1/sweeper.1"
    write(page.with_name("sweeper.1.gz"), page.read_bytes())
    page.unlink()
    (share / "zsh/site-functions").rename(share / "zsh/vendor-completions")
    for path in (REPO / "README.md", REPO / "CHANGELOG.md", *REPO.glob("docs/**/*.*"), *REPO.glob("etc/*/*.toml")):
        write(share / "doc" / NAME / path.relative_to(REPO), path.read_bytes())


def build(tree: Path, python: str, wheels: Path, moment: int) -> str:
    """Fills the tree, and returns the package's file name."""
    release = runpy.run_path(str(REPO / "sweeper/_version.py"))["__version__"]
    version = f"{release}+{time.strftime('%Y%m%d.%H%M%S', time.gmtime(moment))}"
    # One directory for each version: a run that outlasts an upgrade must never load modules of the next.
    home = f"/usr/lib/sweeper/{version}"
    venv = tree / home.lstrip("/")
    site = make_venv(venv, python, wheels)
    (venv / "bin/python").symlink_to(python)
    add_manual(tree, venv)
    (venv / "bin/python").unlink()
    (venv / "bin/python").symlink_to(os.path.relpath(python, f"{home}/bin"))  # as Debian's policy asks

    values = {
        "VERSION": version,
        "HOME": home,
        "PYTHON": os.path.basename(python),
        "ARCHITECTURE": run("dpkg", "--print-architecture"),
        "LIBC": str(os.confstr("CS_GNU_LIBC_VERSION")).split()[1],
        "MAINTAINER": os.environ.get("DEB_MAINTAINER") or NO_MAINTAINER,
        "DATE": email.utils.formatdate(moment).replace("-0000", "+0000"),
        "LICENCES": bundled_licences(site),
    }
    write(tree / "usr/bin/sweeper", filled("launcher", values), 0o755)
    write(tree / f"usr/share/{NAME}/take-over", filled("take-over", values), 0o755)
    write(tree / f"usr/share/doc/{NAME}/copyright", filled("copyright", values))
    write(tree / f"usr/share/doc/{NAME}/changelog.gz", filled("changelog", values))
    write(tree / f"usr/share/lintian/overrides/{NAME}", filled("lintian-overrides", values))
    values["SIZE"] = run("du", "--summarize", "--apparent-size", "-k", tree).split()[0]
    files = sorted(str(path.relative_to(tree)) for path in tree.rglob("*") if path.is_file() and not path.is_symlink())
    sums = subprocess.run(["xargs", "-0", "md5sum"], input="\0".join(files).encode(), cwd=tree, stdout=subprocess.PIPE)
    sums.check_returncode()
    write(tree / "DEBIAN/md5sums", sums.stdout)
    write(tree / "DEBIAN/control", filled("control", values))
    for script in ("postinst", "prerm", "postrm"):
        write(tree / "DEBIAN" / script, filled(script, values), 0o755)
    return f"{NAME}_{version}_{values['ARCHITECTURE']}.deb"


def main() -> None:
    dist = REPO / "dist"
    python = os.path.realpath("/usr/bin/python3")
    if not shutil.which("dpkg-deb") or not os.path.exists(python):
        sys.exit("build_deb: this needs dpkg-deb and /usr/bin/python3; build on the release that your hosts run")
    if run(python, "-c", "import sys; print(sys.version_info >= (3, 11))") != "True":
        sys.exit(f"build_deb: {python} is older than 3.11; on this release, use install.sh --python")
    os.umask(0o022)
    os.environ["SOURCE_DATE_EPOCH"] = str(moment := source_time())
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, "tree")
        name = build(tree, python, dist / "wheels", moment)
        run("dpkg-deb", "--build", "--root-owner-group", "-Zxz", "-z1", tree, Path(scratch, name))
        for earlier in dist.glob(f"{NAME}_*.deb"):  # so that a glob names one package
            earlier.unlink()
        print(shutil.move(Path(scratch, name), dist))


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"build_deb: this failed, for the reason above: {' '.join(error.cmd)}")
