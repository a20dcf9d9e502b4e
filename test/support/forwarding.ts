import { buffer } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import { expect } from "vitest";
import { webServer } from "./servers.ts";

export const numbers = (count, from = 0) =>
  Array.from({ length: count }, (_, n) => String(from + n));

/**
 * A server that stores batches of lines, and ignores a key that it already has. `server.answer` may
 * return a status to refuse a batch, or "lost" to store it and give no answer.
 */
export async function ingestServer(tls) {
  const [requests, stored] = [[], new Map()];
  const handle = async (request, response) => {
    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    const { headers } = request;
    const text = String(headers["content-encoding"] === "gzip" ? gunzipSync(body) : body);
    const batch = { key: headers["idempotency-key"], body, lines: text.split("\n").slice(0, -1) };
    requests.push(batch);
    const answer = server.answer?.(batch, response);
    if (typeof answer === "number") return response.writeHead(answer).end(server.says);
    stored.set(batch.key, batch.lines);
    if (answer !== "lost") response.end("ok");
  };
  const server = await webServer(handle, "127.0.0.1", tls);
  return Object.assign(server, {
    requests,
    lines: () => [...stored.values()].flat(),
    expectOneBodyForEachKey() {
      for (const { key, body } of requests)
        expect(body.equals(requests.find((first) => first.key === key).body)).toBe(true);
    },
  });
}
