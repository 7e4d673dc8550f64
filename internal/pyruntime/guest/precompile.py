"""Turns a JSON object of sources into a marshalled dict of their code."""

import json
import marshal
import sys

sources: dict[str, str] = json.load(sys.stdin.buffer)
code = {name: compile(source, f"<{name}>", "exec", dont_inherit=True) for name, source in sources.items()}
marshal.dump(code, sys.stdout.buffer)
