import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { WebSocket } from "ws";

/** Reads a job's log as Bacalhau's clients do. `done` gives the close code, or the refusal. */
export function dialLogs(api, id, query = "", options = {}) {
  const url = `${api.url.replace(/^http/, "ws")}/api/v1/orchestrator/jobs/${id}/logs${query}`;
  const socket = new WebSocket(url, { headers: api.headers, ...options });
  onTestFinished(() => socket.terminate());
  const messages = [];
  socket.on("message", (data) => messages.push(JSON.parse(data))).on("error", () => {});
  const text = (type) =>
    messages
      .filter(({ value }) => value && (type ?? value.Type) === value.Type)
      .map(({ value }) => value.Line)
      .join("");
  const done = new Promise((resolve) => {
    socket.on("close", (code) => resolve({ code, messages }));
    socket.on("unexpected-response", async (_, response) => resolve(await json(response)));
  });
  return { socket, text, done };
}
