from typing import Optional

from smolagents import CodeAgent, InferenceClientModel, PythonInterpreterTool, Tool, tool

interpreter = PythonInterpreterTool()


@tool
def travel_time(start: str, hours: Optional[int] = None) -> str:
    """Time of a journey.

    Args:
        start: Where it begins.
        hours: When to leave.
    """
    return f"{start} {hours}"


class Shout(Tool):
    name = "shout"
    description = "Make text loud."
    inputs = {"text": {"type": "string", "description": "What to say."}}
    output_type = "string"

    def setup(self):
        self.mark = "!"

    def forward(self, text):
        return travel_time(text).upper() + self.mark


@tool
def borrowed(code: str) -> str:
    """Uses the package itself.

    Args:
        code: Python.
    """
    return interpreter(code)


agent = CodeAgent(tools=[travel_time, Shout(), borrowed], model=InferenceClientModel())
print(agent.run("How long to Paris?"))
