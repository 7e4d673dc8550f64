// Follows a session's events, and connects again where it left off.

import { parse, path, send } from "./api.js";

const RETRY_MS = 1500;

// follow returns when the signal aborts, and throws if the session is not to be had.
// A hidden tab lets go of its connection, since a browser has only six for each server.
export async function follow(session, signal, { onConnect, onEvents }) {
  let last = 0;
  while (!signal.aborted) {
    const hidden = new AbortController();
    const either = AbortSignal.any([signal, hidden.signal]);
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal: either });
    try {
      if (document.hidden) continue;
      const response = await send(`${path("sessions", session, "events")}?follow=true&after=${last}`, { signal: either });
      onConnect();
      for await (const events of batches(response.body)) {
        for (const event of events) last = event.seq ?? last;
        onEvents(events);
      }
    } catch (error) {
      if (error.status < 429) throw error;
    } finally {
      await pause(either);
      hidden.abort();
    }
  }
}

function pause(signal) {
  return new Promise((resolve) => {
    signal.addEventListener("abort", resolve);
    setTimeout(resolve, signal.aborted ? 0 : RETRY_MS);
  });
}

async function* batches(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) return;
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    yield lines.filter((line) => line.startsWith("data:")).map((line) => parse(line.slice(5)));
  }
}
