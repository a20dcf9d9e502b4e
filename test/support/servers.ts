import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { onTestFinished } from "vitest";

/** An HTTP server on loopback for one test. It notes each request in `seen`. `tls` is `{ cert, key }`. */
export async function webServer(handle, host = "127.0.0.1", tls = undefined) {
  const seen = [];
  const server = (tls ? createSecureServer(tls) : createServer()).on(
    "request",
    (request, response) => {
      seen.push({ method: request.method, url: request.url, headers: request.headers });
      handle(request, response);
    },
  );
  await once(server.listen(0, host), "listening");
  onTestFinished(() => {
    server.close();
    server.closeAllConnections();
  });
  return { url: `${tls ? "https" : "http"}://${host}:${server.address().port}`, seen };
}

/**
 * Stands before a real server, to watch and to inject faults. `tap.fault` may take a request over
 * by answering true, and `tap.relay` may take over passing the reply's body on.
 */
export async function tapOn(target) {
  const tap = await webServer((request, response) => {
    if (tap.fault?.(request, response)) return;
    const { method, headers, url: path } = request;
    const upstream = forward(target, { method, headers, path, agent: false }, (reply) => {
      response.writeHead(reply.statusCode, reply.headers);
      if (!tap.relay?.(request, reply, response)) reply.pipe(response);
    });
    response.on("close", () => upstream.destroy());
    request.pipe(upstream.on("error", () => response.destroy()));
  });
  return tap;
}

/** Passes on that much of a body, and then calls `then` once it has left. */
export function passOnly(bytes, reply, response, then = () => {}) {
  let left = bytes;
  reply.on("error", () => {});
  reply.on("data", (chunk) => {
    if (left > 0) response.write(chunk.subarray(0, left), chunk.length >= left ? then : undefined);
    left -= chunk.length;
  });
  reply.on("end", () => left > 0 && response.end());
  return true;
}
