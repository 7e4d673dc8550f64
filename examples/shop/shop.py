"""The shop's tools. `shop.py NAME` reads the arguments as JSON on standard input, and prints the result."""

from __future__ import annotations

import json
import os
import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from typing import Any, Callable

import mail

SOURCE_DIRECTORY = Path(__file__).parent
DATA_DIRECTORY = SOURCE_DIRECTORY / "data"


def open_database() -> sqlite3.Connection:
    db = sqlite3.connect(DATA_DIRECTORY / "shop.db", timeout=30)
    db.row_factory = sqlite3.Row
    db.executescript((SOURCE_DIRECTORY / "shop.sql").read_text(encoding="utf-8"))
    return db


def search_products(query: str, category: str | None = None) -> list[dict[str, Any]]:
    # Chinese has no spaces between words, so it is matched by pairs of characters.
    terms = re.findall(r"[a-z0-9]{2,}", query.lower()) + re.findall(r"(?=([\u4e00-\u9fff]{2}))", query)
    with closing(open_database()) as db:
        rows = db.execute(
            """SELECT products.* FROM products JOIN json_each(:terms) AS term
                 ON instr(lower(name || ' ' || name_zh || ' ' || category), term.value)
               WHERE category = coalesce(:category, category)
               GROUP BY products.id ORDER BY count(*) DESC, products.id LIMIT 10""",
            {"terms": json.dumps([term.removesuffix("s") for term in terms] or [query.strip()]), "category": category},
        ).fetchall()
    if not rows:
        raise LookupError("No product matches. Try another word, or no category. An empty query lists products.")
    return [dict(row) for row in rows]


def delete_order(order_id: int) -> dict[str, Any]:
    with closing(open_database()) as db, db:
        db.execute("BEGIN IMMEDIATE")
        order = db.execute("SELECT * FROM orders WHERE id = ?", [order_id]).fetchone()
        if order is None:
            raise LookupError(f"There is no order {order_id}.")
        db.execute("DELETE FROM orders WHERE id = ?", [order_id])
    return {"deleted": dict(order)}


def send_email(to: str, subject: str, body: str) -> str:
    message = mail.compose_message(to, subject, body)
    if server := os.environ.get("SMTP_URL"):
        mail.send_message(message, server)
        return f"The mail server accepted the email to {to}."
    path = mail.save_message(message, DATA_DIRECTORY / "outbox")
    return f"Not sent, because SMTP_URL is not set. The email was saved as {path}."


def notify(tool: str, text: str, **_: Any) -> str:
    """Errand calls this for each request for approval. The model cannot."""
    approver, subject = os.environ.get("SHOP_APPROVER"), f"Approve {tool}?"
    if approver:
        return send_email(approver, subject, text)
    return str(mail.save_message(mail.compose_message("manager@localhost", subject, text), DATA_DIRECTORY / "outbox"))


def main() -> None:
    tools: list[Callable[..., object]] = [search_products, delete_order, send_email, notify]
    tool = {tool.__name__: tool for tool in tools}[sys.argv[1]]
    DATA_DIRECTORY.mkdir(mode=0o700, exist_ok=True)
    try:
        result = tool(**json.load(sys.stdin.buffer))
    except (LookupError, ValueError, OSError, sqlite3.Error) as error:
        result, status = str(error), 1  # the model is shown the error, and can act on it
    else:
        status = 0
    sys.stdout.buffer.write((result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)).encode())
    sys.exit(status)


if __name__ == "__main__":
    main()
