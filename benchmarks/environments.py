"""Where the programs are: orxtra beside this Python, and each peer in an environment of its own."""

import subprocess
import sys
import sysconfig
import venv
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PEER_FILES = ROOT / "benchmarks" / "peers"
ORXTRA = Path(sys.executable).with_name("orxtra")
PEERS = ("LangGraph", "DBOS")


def compile_bytecode() -> None:
    """The Makefile installs without it. The peers' libraries are compiled by pip."""
    folders = (ROOT / "orxtra", PEER_FILES, sysconfig.get_path("purelib"))
    # In a process of its own, since Linux counts this one's peak memory as that of each program that it starts.
    subprocess.run([sys.executable, "-m", "compileall", "-qq", *folders], check=False)


@cache
def peer_program(peer: str) -> tuple[Path, Path]:
    """The peer's Python and its script. It is installed when first needed, and again when its versions change."""
    name = peer.lower()
    folder, wanted = ROOT / "build" / "peers" / name, PEER_FILES / f"{name}.txt"
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        print(f"Installing {peer} in {folder}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "--disable-pip-version-check", "-r", wanted], check=True)
        installed.write_text(wanted.read_text())
    return python, PEER_FILES / f"with_{name}.py"
