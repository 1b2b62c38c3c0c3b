"""A private certificate authority, made with `openssl`."""

import secrets
import ssl
from pathlib import Path

from support.network import HOST
from support.processes import run
from support.tools import require


class Authority:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._certificate, self._key = self._create("authority")
        self.pem = self._certificate.read_text()

    def issue(self, name: str, address: str = HOST) -> tuple[Path, Path]:
        """A certificate and its key."""
        extensions = ["-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName=IP:{address}"]
        return self._create(name, "-CA", self._certificate, "-CAkey", self._key, *extensions)

    def server(self, address: str = HOST) -> ssl.SSLContext:
        """For `Backend(tls=…)`."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.issue("server", address))
        return context

    def _create(self, name: str, *options: str | Path) -> tuple[Path, Path]:
        stem = self._folder / secrets.token_hex(4)
        certificate, key = stem.with_suffix(".crt"), stem.with_suffix(".key")
        new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", key]
        run(
            require("openssl"),
            "req",
            "-x509",
            *map(str, new_key),
            "-subj",
            f"/CN={name}",
            "-out",
            certificate,
            *options,
        )
        return certificate, key
