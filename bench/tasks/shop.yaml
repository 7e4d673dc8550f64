tools: [tools.py]
