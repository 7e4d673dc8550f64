"""Drives a server with OpenAI's own client. The arguments are its URL and a client's token."""

import sys

import openai
from openai.types.chat import ChatCompletion, ChatCompletionMessageParam

client = openai.OpenAI(base_url=sys.argv[1] + "/v1", api_key=sys.argv[2])


def user(text: str) -> list[ChatCompletionMessageParam]:
    return [{"role": "user", "content": text}]


def refused(kind: type[openai.APIError], model: str, text: str, key: str = sys.argv[2], stream: bool = False) -> str:
    try:
        list(client.with_options(api_key=key).chat.completions.create(model=model, messages=user(text), stream=stream))
    except kind as error:
        return error.message
    raise AssertionError(f"{text} was not refused")


assert [model.id for model in client.models.list()] == ["shop"]
assert client.models.retrieve("shop").object == "model"

raw = client.chat.completions.with_raw_response.create(model="shop", messages=user("你好 <world>"), temperature=0.2)
whole = ChatCompletion.model_validate_json(raw.text)
assert whole.choices[0].message.content == "你好 <world>", whole
assert whole.choices[0].finish_reason == "stop" and whole.usage and whole.usage.total_tokens > 0, whole

with client.chat.completions.stream(
    model="shop", messages=user("send"), stream_options={"include_usage": True}
) as stream:
    joined = stream.get_final_completion()
assert joined.choices[0].message.content == "sent" and joined.usage, joined

paused = client.chat.completions.create(model="shop", messages=user("ask"))
assert "waiting for approval" in (paused.choices[0].message.content or ""), paused

assert "shop" in refused(openai.NotFoundError, "gpt-4o", "Hello.")
assert "token" in refused(openai.AuthenticationError, "shop", "Hello.", key="wrong")
assert "no credit" in refused(openai.InternalServerError, "shop", "fail")
assert "no credit" in refused(openai.APIError, "shop", "fail", stream=True)
