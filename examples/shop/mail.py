"""Email, sent by SMTP or saved as a file."""

import os
import re
import smtplib
import ssl
import time
import uuid
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from pathlib import Path
from urllib.parse import unquote, urlsplit


def compose_message(to: str, subject: str, body: str) -> EmailMessage:
    if not re.fullmatch(r"[\w.+'-]+@[\w.-]+", to):
        raise ValueError(f"{to!r} is not one plain address, such as name@example.com.")
    message = EmailMessage()
    message["From"] = sender = os.environ.get("SHOP_FROM", "shop@localhost")
    message["To"], message["Subject"], message["Date"] = to, subject, formatdate(localtime=True)
    message["Message-ID"] = make_msgid(domain=sender.rpartition("@")[2].rstrip(">"))
    message.set_content(body)
    return message


def send_message(message: EmailMessage, server: str) -> None:
    if not re.fullmatch(r"smtps?://([^/?#\[\]]*@)?[\w.-]+(:\d+)?/?", server):
        raise ValueError("SMTP_URL must be like smtps://USER:PASSWORD@HOST:465, with / ? # [ ] % percent-encoded.")
    url, tls = urlsplit(server), ssl.create_default_context()
    host = url.hostname or ""
    with (
        smtplib.SMTP_SSL(host, url.port or 465, timeout=30, context=tls)
        if url.scheme == "smtps"
        else smtplib.SMTP(host, url.port or 587, timeout=30)
    ) as smtp:
        smtp.ehlo_or_helo_if_needed()
        if url.scheme == "smtp" and (smtp.has_extn("starttls") or host not in ("localhost", "127.0.0.1")):
            smtp.starttls(context=tls)
        if url.username:
            smtp.login(unquote(url.username), unquote(url.password or ""))
        smtp.send_message(message)


def save_message(message: EmailMessage, output_directory: Path) -> Path:
    output_directory.mkdir(exist_ok=True)
    path = output_directory / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:8]}.eml"
    path.write_bytes(bytes(message))
    return path
