tools: []
agents:
  - name: assistant
    description: Looks up weather, products, orders and exchange rates. Give it a question.
    tools: [tools.py]
