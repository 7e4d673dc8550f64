# yaml-language-server: $schema=../../docs/agent.schema.json
name: react
action_type: react
instructions: Search the web for anything that changes with time. Answer in the language of the question.
max_steps: 6
tools: [web_search]
