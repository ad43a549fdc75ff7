"""Issues certificates with `openssl ca`, which can set any period of validity."""

import itertools
import shlex
from dataclasses import dataclass
from pathlib import Path

from harness.checks import run

P256 = "-algorithm EC -pkeyopt ec_paramgen_curve:P-256"
AUTHORITY = "basicConstraints=critical,CA:TRUE"
CURRENT = ("20200101000000Z", "21000101000000Z")
EXPIRED = ("20200101000000Z", "20210101000000Z")
FUTURE = ("20990101000000Z", "21000101000000Z")

CONFIG = """
[req]
distinguished_name = empty
string_mask = {string_mask}
[empty]
[ca]
default_ca = own
[own]
database = index
new_certs_dir = .
rand_serial = yes
unique_subject = no
policy = empty
"""


@dataclass(frozen=True)
class Certificate:
    subject: str
    key: Path
    file: Path


class Issuer:
    """Writes keys and certificates into one folder."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.numbers = itertools.count()
        (home / "index").touch()

    def key(self, kind: str = P256) -> Path:
        file = self.new_file("key")
        self.openssl(f"genpkey {kind} -out {file}")
        return file

    def issue(
        self,
        by: Certificate | None,
        subject: str,
        key: Path,
        *extensions: str,
        period: tuple[str, str] = CURRENT,
        signature: str = "-md sha256",
        string_mask: str = "utf8only",
    ) -> Certificate:
        """It is self-signed if `by` is None, and of version 1 if it has no extensions."""
        request, file = self.new_file("csr"), self.new_file("crt")
        (self.home / "config").write_text(CONFIG.format(string_mask=string_mask))
        (self.home / "extensions").write_text("\n".join(extensions))
        self.openssl(f"req -config config -new -key {key} -subj '{subject}' -out {request}")
        signer = f"-cert {by.file} -keyfile {by.key}" if by else f"-selfsign -keyfile {key}"
        self.openssl(
            f"ca -config config -batch -notext -preserveDN -in {request} -out {file} {signer}"
            f" -startdate {period[0]} -enddate {period[1]} {signature}"
            + (" -extfile extensions" if extensions else "")
        )
        return Certificate(subject, key, file)

    def new_file(self, kind: str) -> Path:
        return self.home / f"{next(self.numbers)}.{kind}"

    def openssl(self, line: str) -> None:
        run(["openssl", *shlex.split(line)], cwd=self.home)
