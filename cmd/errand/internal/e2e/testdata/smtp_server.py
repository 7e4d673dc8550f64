"""An SMTP server on loopback that requires STARTTLS and a login.

The arguments are a PEM file with the certificate and its key, and a Maildir. It prints its port.
"""

import asyncio
import ssl
import sys
from pathlib import Path

from aiosmtpd.handlers import Mailbox
from aiosmtpd.smtp import SMTP, AuthResult, LoginPassword


def authenticate(_server: object, _session: object, _envelope: object, _mechanism: str, login: object) -> AuthResult:
    return AuthResult(success=login == LoginPassword(b"shop", b"p/w"), handled=False)


async def serve(certificate_path: str, maildir: str) -> None:
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate_path)
    mailbox = Mailbox(Path(maildir))

    def create_protocol() -> SMTP:
        return SMTP(
            mailbox,
            hostname="localhost",
            tls_context=tls,
            require_starttls=True,
            auth_required=True,
            authenticator=authenticate,
        )

    server = await asyncio.get_running_loop().create_server(create_protocol, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(serve(sys.argv[1], sys.argv[2]))
