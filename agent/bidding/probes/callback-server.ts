import { once } from "node:events";
import { createServer, type IncomingMessage, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import type { Decision } from "../../../core/model/execution.ts";
import type { Logger } from "../../../core/platform/logger.ts";
import { deferred } from "../../../core/platform/promises.ts";
import type { Store } from "../../../core/platform/store.ts";
import { keys } from "../../store/layout.ts";
import { ANSWER_BYTES_MAX, type ProbeAnswer, parseAnswer } from "./contract.ts";

const LOOPBACK = "127.0.0.1";
const USAGE = 'POST {"shouldBid": true} or {"shouldBid": false, "reason": "…"}.';

type Decide = (decision: Decision) => Promise<void>;

export type Callbacks = Pick<CallbackServer, "open">;

/** Provides the URLs at which held bids are approved or rejected. */
export class CallbackServer {
  readonly #server: Server;
  readonly #waiting = new Map<string, Decide>();
  readonly #resumed = deferred();

  private constructor() {
    this.#server = createServer((request, response) => {
      this.#answer(request).then(
        ([status, Message]) =>
          response
            .writeHead(status, { "Content-Type": "application/json", Allow: "POST" })
            .end(`${JSON.stringify({ Message })}\n`),
        () => response.destroy(),
      );
    });
  }

  /** The server uses the same port at each start, so that its URLs survive a restart. */
  static async start(store: Store, logger: Logger): Promise<CallbackServer> {
    const callbacks = new CallbackServer();
    const listen = (port: number): Promise<unknown> =>
      once(callbacks.#server.listen(port, LOOPBACK), "listening");
    const earlier = await store.get<number>(keys.callbackPort);
    await listen(earlier ?? 0).catch(() => {
      logger.warn({ port: earlier }, "The callbacks' port is taken, so earlier URLs won't work");
      return listen(0);
    });
    if (callbacks.#port !== earlier)
      await store.commit([{ key: keys.callbackPort, value: callbacks.#port }], { sync: true });
    return callbacks;
  }

  /** Requests wait for this call, because held bids are unknown until the agent has resumed them. */
  beginAnswering(): void {
    this.#resumed.resolve();
  }

  /** `decide` is called at most once, and the HTTP reply is sent when it resolves. */
  open(token: string, decide: Decide): { url: string; close(): void } {
    const path = `/bids/${token}`;
    this.#waiting.set(path, decide);
    return {
      url: `http://${LOOPBACK}:${this.#port}${path}`,
      close: () => this.#waiting.delete(path),
    };
  }

  close(): void {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  get #port(): number {
    return (this.#server.address() as AddressInfo).port;
  }

  async #answer(request: IncomingMessage): Promise<[status: number, message: string]> {
    if (request.method !== "POST") return [405, USAGE];
    let text = "";
    for await (const chunk of request.setEncoding("utf8").iterator({ destroyOnReturn: false })) {
      text += chunk;
      if (text.length > ANSWER_BYTES_MAX) return [413, `The body is too long. ${USAGE}`];
    }
    await this.#resumed.promise;

    const path = request.url ?? "";
    const decide = this.#waiting.get(path);
    if (!decide) return [404, "No bid waits at this URL. It was decided, or is no longer needed."];
    const { shouldBid, shouldWait, reason } = decisionIn(text);
    if (shouldBid === undefined || shouldWait) return [400, `The body has no decision. ${USAGE}`];
    this.#waiting.delete(path);
    await decide({ approves: shouldBid, reason });
    return [200, shouldBid ? "The bid is approved." : "The bid is rejected."];
  }
}

function decisionIn(text: string): ProbeAnswer {
  try {
    return parseAnswer(text) ?? {};
  } catch {
    return {};
  }
}
