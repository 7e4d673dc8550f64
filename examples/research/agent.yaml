# yaml-language-server: $schema=../../docs/agent.schema.json
name: manager
action_type: code
instructions: Get each fact from search, and do the arithmetic in Python. Give the URL of the source of every number.
imports: [time, numpy, pandas]
tools: []
agents:
  - name: search
    description: Researches one question on the web, and answers with its sources. Give it the whole question.
    action_type: tool_calling
    instructions: Search, then read the best pages. Give each figure with its unit, its year and the URL of its page.
    max_steps: 10
    tools: [web_search, visit_webpage]
