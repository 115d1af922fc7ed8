"""An emulated aarch64 machine with a Debian kernel. Its root is a folder of this machine's."""

import lzma
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO

HERE = Path(__file__).resolve().parent
# Graviton 2's, and a slower one with pointer authentication, BTI, memory tagging, SVE and SME.
PLAIN = ["-M", "virt", "-cpu", "neoverse-n1"]
HARDENED = ["-M", "virt,mte=on", "-cpu", "max,pauth-impdef=on,sve256=on,sme256=on"]
KERNEL_OPTIONS = (
    "console=ttyAMA0 loglevel=1 panic=-1 mitigations=off cryptomgr.notests init_on_alloc=0 lsm=yama"
)
MODULES = ("virtio_mmio", "9pnet_virtio", "9p")


@dataclass
class Machine:
    root: Path
    kernel: Path
    # What the machine sees of this one, at the same paths. It writes and compiles only to `output`.
    folders: list[Path]
    output: Path
    is_hardened: bool

    def run(self, job: str, log: IO[bytes], timeout: float) -> None:
        """Boots, runs a Bash script, and switches off. The console goes to `log`."""
        shares = [("root", self.root), ("output", self.output)]
        shares += [(f"folder{number}", folder) for number, folder in enumerate(self.folders)]
        with tempfile.TemporaryDirectory() as scratch:
            archive = Path(scratch, "archive")
            self.pack_first_files(archive, job, sorted(shares[1:], key=lambda share: share[1]))
            command = ["qemu-system-aarch64", *(HARDENED if self.is_hardened else PLAIN)]
            command += ["-smp", "2", "-m", "3G", "-nodefaults", "-no-reboot"]
            command += ["-display", "none", "-serial", "stdio", "-kernel", self.kernel, "-initrd", archive]
            command += ["-append", KERNEL_OPTIONS]
            for tag, folder in shares:
                access = "off" if tag in ("root", "output") else "on"
                path = str(folder).replace(",", ",,")
                options = f"id={tag},path={path},security_model=none,multidevs=remap,readonly={access}"
                command += ["-fsdev", f"local,{options}"]
                command += ["-device", f"virtio-9p-device,fsdev={tag},mount_tag={tag}"]
            (self.output / "compiles").mkdir()
            deadline = time.monotonic() + timeout
            with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as emulator:
                try:
                    while emulator.poll() is None and time.monotonic() < deadline:
                        for request in self.output.glob("compiles/*.request"):
                            self.compile(request)
                        time.sleep(0.1)
                finally:
                    emulator.kill()

    def compile(self, request: Path) -> None:
        """Answers compile.sh with the cross compiler."""
        folder, name, *words = request.read_text().split("\0")[:-1]
        request.unlink()

        def on_host(word: str) -> str:
            if word.startswith("-l:"):
                word = f"/usr/lib/aarch64-linux-gnu/{word[3:]}"
            flag, path = re.fullmatch(r"(-[IL])?(.*)", word, re.DOTALL).groups("")
            is_shared = any(Path(path).is_relative_to(shared) for shared in [*self.folders, self.output])
            return word if is_shared or not path.startswith("/") else f"{flag}{self.root}{path}"

        compiler = {"cc": "aarch64-linux-gnu-gcc", "c++": "aarch64-linux-gnu-g++"}[name]
        words = [word for word in words if word != "-march=native"]
        # Debian's Python has one of its headers there.
        command = [compiler, "-idirafter", self.root / "usr/include", *map(on_host, words)]
        # The machine's libraries need others, which the cross compiler does not have.
        command.append("-Wl,--allow-shlib-undefined")
        done = subprocess.run(command, cwd=on_host(folder), capture_output=True)
        request.with_suffix(".output").write_bytes(done.stdout)
        request.with_suffix(".errors").write_bytes(done.stderr)
        request.with_suffix(".new").write_text(str(done.returncode))
        request.with_suffix(".new").rename(request.with_suffix(".status"))

    def pack_first_files(self, archive: Path, job: str, shares: list[tuple[str, Path]]) -> None:
        """Writes the initramfs."""
        folder = archive.with_name("first")
        (folder / "modules").mkdir(parents=True)
        shutil.copy(self.root / "usr/bin/busybox", folder)
        shutil.copy(HERE / "init.sh", folder / "init")
        (folder / "init").chmod(0o755)
        shutil.copy(HERE / "compile.sh", folder / "cc")
        (folder / "job").write_text(
            f"export PATH=/tmp:/usr/bin:/usr/sbin OUTPUT={shlex.quote(str(self.output))}\n{job}"
        )
        lines = (f"{tag} {'mmap' if tag == 'output' else 'loose'} {path}\n" for tag, path in shares)
        (folder / "shares").write_text("".join(lines))
        for number, module in enumerate(self.modules()):
            (folder / f"modules/{number:02}.ko").write_bytes(module)
        names = "\n".join(str(path.relative_to(folder)) for path in sorted(folder.rglob("*")))
        pack = ["cpio", "--quiet", "-o", "-H", "newc", "-O", archive]
        subprocess.run(pack, input=names, text=True, cwd=folder, check=True)

    def modules(self) -> list[bytes]:
        """Those that the kernel does not have built in, each after the ones that it needs."""
        folder = self.root / "usr/lib/modules" / self.kernel.name.removeprefix("vmlinuz-")
        files = {path.name.split(".")[0].replace("-", "_"): path for path in folder.rglob("*.ko.xz")}
        ordered = []

        def add(name: str) -> None:
            path = files.pop(name.replace("-", "_"), None)
            if path:
                module = lzma.decompress(path.read_bytes())
                for needed in re.findall(rb"\0depends=([^\0]+)", module):
                    for other in needed.decode().split(","):
                        add(other)
                ordered.append(module)

        for name in MODULES:
            add(name)
        return ordered
