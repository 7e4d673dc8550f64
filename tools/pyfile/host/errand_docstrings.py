"""Parses the docstring of a tool."""

from __future__ import annotations

import re

ARGUMENTS = r"(?:Keyword )?(?:Args|Arguments|Parameters|Params)|参数(?:说明)?"
SECTION = re.compile(rf"(?:({ARGUMENTS})|Returns?|Yields|Raises|Examples?|Notes?|返回值?|异常|示例)\s*[:：]?", re.I)
SPHINX = re.compile(r":(?:param|arg)\s+(?:[^:]*\s)?(\w+)\s*:\s*(.*)")
ENTRY = re.compile(r"[-*\s]*(\w+)\s*(?:[(（].*?[)）])?\s*(?:[:：]\s*(.*))?")


def parse_docstring(text: str, names: list[str]) -> tuple[str, dict[str, str]]:
    """Return the description and the per-parameter notes of a docstring in Google's, NumPy's or Sphinx's style."""
    description_lines: list[str] = []
    notes: dict[str, str] = {}
    listing = underlined = False
    name = ""
    for raw in text.splitlines():
        line = raw.strip()
        section, sphinx, entry = SECTION.fullmatch(line), SPHINX.fullmatch(line), ENTRY.fullmatch(line)
        if line.startswith("---") and not line.strip("-"):
            underlined = True
        elif section:
            listing, name = bool(section[1]), ""
            description_lines += [] if listing else [line]
        elif sphinx:
            name = sphinx[1]
            notes[name] = sphinx[2]
        elif listing and entry and entry[1] in names and entry[1] not in notes:
            name = entry[1]
            notes[name] = "" if underlined else entry[2] or ""  # NumPy has the type here
        elif name and raw.startswith(" "):
            notes[name] = f"{notes[name]} {line}".strip()
        elif not line.startswith((":type", ":rtype")):
            name = name if not line else ""
            description_lines.append(line)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(description_lines)).strip(), notes
