import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { formatDuration } from "../../../../core/model/duration.ts";
import { RunError } from "../../../../core/model/failure.ts";
import { KiB } from "../../../../core/model/resources.ts";
import { Alarm, type Clock, withDeadline } from "../../../../core/platform/clock.ts";
import { abortable, whenAborted } from "../../../../core/platform/promises.ts";
import { headerListOf, USUAL_STALL_MS } from "../../../../core/remote/http.ts";
import { type OpenPort, portInUse } from "../../ports.ts";
import { Backlog } from "./backlog.ts";
import type { Channel, Item } from "./channels.ts";
import { endToEnd } from "./http-client.ts";

const WAITING_MAX = 128;
const CONNECTIONS_MAX = 256;

/** So much of a body is held each way, so that a slow client of the usual kind holds nobody up. */
const BUFFER_BYTES = 128 * KiB;

/** Longer than any wait for a client, so that no client can have a handler killed. */
const HANDLER_QUIET_MS_MAX = 2 * USUAL_STALL_MS;

export interface Serving {
  ports: OpenPort[];
  clock: Clock;
  onListening(): void;
  kill(reason: RunError): void;
}

interface Arrival {
  request: IncomingMessage;
  response: ServerResponse;
  /** The start of its body, and the rest. */
  first: Uint8Array[];
  rest: AsyncIterator<Uint8Array>;
}

/** Serves a `wasi:http` handler's ports, and gives it the requests in turn. */
export async function* serveHttp(serving: Serving, signal: AbortSignal): AsyncGenerator<Item> {
  const { ports, clock, kill } = serving;
  const waiting = new Backlog<Arrival>(WAITING_MAX, signal);
  const stuck = new Alarm(clock);
  const onMovement = (): void => stuck.set(HANDLER_QUIET_MS_MAX, () => kill(stuckHandler()));
  whenAborted(signal, () => stuck.clear());
  for (const { Static, HostNetwork = "0.0.0.0" } of ports) {
    const server = createServer((request, response) => {
      receive(request, response).then(
        (arrival) =>
          waiting.offer(arrival) || refuse(response, 503, "Too many requests are waiting."),
        () => response.destroy(),
      );
    }).on("error", () => {});
    server.maxConnections = CONNECTIONS_MAX;
    try {
      await once(server.listen(Static, HostNetwork), "listening");
    } catch {
      return kill(portInUse(Static));
    }
    whenAborted(signal, () => {
      server.closeAllConnections();
      server.close();
    });
  }
  serving.onListening();

  for await (const arrival of waiting) {
    const { method, url: target, rawHeaders, socket } = arrival.request;
    if (socket.destroyed) continue;
    onMovement();
    yield {
      note: { method, target, headers: endToEnd(headerListOf(rawHeaders)) },
      caller: (signal) => exchange(arrival, { clock, signal, onMovement }),
    };
    // The handler has returned, since the next one is asked for.
    stuck.clear();
  }
}

async function receive(request: IncomingMessage, response: ServerResponse): Promise<Arrival> {
  const rest: AsyncIterator<Uint8Array> = request[Symbol.asyncIterator]();
  const first: Uint8Array[] = [];
  for (let size = 0; size < BUFFER_BYTES; ) {
    const { done, value } = await rest.next();
    if (done) break;
    first.push(value);
    size += value.length;
  }
  return { request, response, first, rest };
}

function exchange(
  { response, first, rest }: Arrival,
  { clock, signal, onMovement }: { clock: Clock; signal: AbortSignal; onMovement(): void },
): Channel {
  const gone = new AbortController();
  response.once("close", () => gone.abort(new Error("the client has gone")));
  signal.addEventListener("abort", () => {
    if (!response.headersSent) refuse(response, 500, "The handler gave no response.");
    else if (!response.writableEnded) response.destroy();
    void discard(rest);
  });
  const fromClient = async <T>(work: Promise<T>): Promise<T> => {
    try {
      return await withDeadline(clock, { afterMs: USUAL_STALL_MS, signal: gone.signal }, (signal) =>
        abortable(work, signal),
      );
    } catch (error) {
      work.catch(() => {});
      if (!signal.aborted) response.destroy();
      throw error;
    } finally {
      if (!signal.aborted) onMovement();
    }
  };

  async function* body(): AsyncGenerator<Item> {
    if (first.length > 0) yield { bytes: Buffer.concat(first.splice(0)) };
    for (;;) {
      const { done, value } = await fromClient(rest.next());
      if (done) return;
      yield { bytes: value };
    }
  }

  return {
    items: body(),
    async put({ note, bytes }, isLast) {
      gone.signal.throwIfAborted();
      onMovement();
      if (note) {
        for (const [name, value] of endToEnd(note.headers ?? []))
          response.appendHeader(name, value);
        response.writeHead(note.status ?? 200);
      }
      if (isLast) return void response.end(bytes);
      if (bytes && !response.write(bytes) && response.writableLength > BUFFER_BYTES)
        await fromClient(once(response, "drain"));
    },
  };
}

/** A client may not read its reply before it has sent all. */
async function discard(chunks: AsyncIterator<Uint8Array>): Promise<void> {
  while (!(await chunks.next().catch(() => ({ done: true }))).done);
}

function refuse(response: ServerResponse, status: number, reason: string): void {
  for (const name of response.getHeaderNames()) response.removeHeader(name);
  response
    .writeHead(status, { "content-type": "text/plain", connection: "close" })
    .end(`${reason}\n`);
}

function stuckHandler(): RunError {
  return new RunError(
    "ExecutionTimeout",
    `The handler was killed after ${formatDuration(HANDLER_QUIET_MS_MAX)} in which its request did not move`,
    "It takes one request at a time. Answer sooner, or send the reply in parts.",
  );
}
