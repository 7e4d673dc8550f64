"""Does a scripted workload with a peer, without streaming, which is their cheaper way. See internal/work."""

import json
import sys
from typing import Any


def lookup(key: str) -> str:
    """Look up the record with a key.

    Args:
        key: the key
    """
    return "record " + "0123456789 abcd " * 256 + key


def run_smolagents(job: dict[str, Any], tasks: list[str]) -> list[str]:
    from concurrent.futures import ThreadPoolExecutor

    import smolagents  # type: ignore[import-not-found]

    model, tools = smolagents.OpenAIModel("scripted", job["url"], "none"), [smolagents.tool(lookup)]

    def create_agent() -> Any:
        settings = {"max_steps": job["steps"] + 1, "verbosity_level": smolagents.LogLevel.OFF}
        if job["contestant"] == "smolagents-code":
            return smolagents.CodeAgent(tools, model, additional_authorized_imports=job["imports"], **settings)
        return smolagents.ToolCallingAgent(tools, model, **settings)

    if job["at_once"]:  # an agent holds the state of its run, so each needs its own
        with ThreadPoolExecutor(len(tasks)) as pool:
            return list(pool.map(lambda task: str(create_agent().run(task)), tasks))
    agent = create_agent()
    return [str(agent.run(task)) for task in tasks]


def run_pydantic_ai(job: dict[str, Any], tasks: list[str]) -> list[str]:
    import asyncio

    import pydantic_ai  # type: ignore[import-not-found]
    from pydantic_ai.models.openai import OpenAIChatModel  # type: ignore[import-not-found]
    from pydantic_ai.providers.openai import OpenAIProvider  # type: ignore[import-not-found]

    model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=job["url"], api_key="none"))
    agent = pydantic_ai.Agent(model, tools=[lookup])

    async def run(task: str) -> str:
        return str((await agent.run(task, usage_limits=pydantic_ai.UsageLimits(request_limit=job["steps"] + 1))).output)

    async def run_all() -> list[str]:
        return await asyncio.gather(*map(run, tasks)) if job["at_once"] else [await run(task) for task in tasks]

    return asyncio.run(run_all())


def main() -> None:
    job = json.loads(sys.argv[1])
    run_peer = run_pydantic_ai if job["contestant"] == "pydantic-ai" else run_smolagents
    for n, answer in enumerate(run_peer(job, [f"Do job #{n}." for n in range(job["runs"])])):
        if not answer.endswith(f"Finished job {n}."):
            sys.exit(f"run {n} has the wrong answer {answer[:200]!r}")


if __name__ == "__main__":
    main()
