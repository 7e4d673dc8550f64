from typing import Annotated

from pydantic import BaseModel, Field
from pydantic_ai import Agent, ModelRetry, RunContext, Tool
from pydantic_ai.models.openai import OpenAIChatModel


class Pet(BaseModel):
    name: str


class Owner(BaseModel):
    pets: list[Pet]


def _roll(sides: Annotated[int, Field(description="Faces.", ge=2)], times: int = Field(3, description="Rolls.")) -> int:
    return sides * times


agent = Agent[str, str](OpenAIChatModel("some-model"), deps_type=str, tools=[Tool(_roll, name="roll")])


@agent.system_prompt
def prompt() -> str:
    return "Be kind."


@agent.tool
async def player(ctx: RunContext[str], greeting: str) -> str:
    """Greet the player."""
    return f"{greeting} {ctx.deps}"


@agent.tool_plain(retries=2)
def first_pet(owner: Owner) -> Pet:
    if not owner.pets:
        raise ModelRetry("Name a pet.")
    return owner.pets[0]


print(agent.run_sync("Play.", deps="Anne").output)
