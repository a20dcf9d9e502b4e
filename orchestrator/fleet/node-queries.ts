import { BID_TTL_MS } from "../../core/model/execution.ts";
import type { Answer } from "../../core/model/report.ts";
import { withDeadline } from "../../core/platform/clock.ts";
import { newTag } from "../../core/platform/ids.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { abortable, deferred, forEachConcurrently } from "../../core/platform/promises.ts";
import type { Assignment, Question, Reply } from "../../core/protocol/messages.ts";

const NODES_AT_ONCE = 256;
const INSTANCE_QUERY = { tries: 3, eachMs: 3000 };

/** The second try covers a lost message, and both together fit within a client's timeout. */
const REQUEST = { tries: 2, eachMs: 13_000 };

type WithoutId<Each> = Each extends unknown ? Omit<Each, "inquiryId"> : never;
export type NodeRequest = WithoutId<Question>;

/** Read-only queries to nodes. They change nothing, and so are not stored. */
export class NodeQueries {
  readonly #platform: Platform;
  /** Returns false if the node is not connected. */
  readonly #send: (nodeId: string, question: Question) => boolean;
  readonly #waiting = new Map<string, (reply: Reply) => void>();

  constructor(platform: Platform, send: (nodeId: string, question: Question) => boolean) {
    this.#platform = platform;
    this.#send = send;
  }

  /** Asks nodes whether they would bid, for a dry run. A node that misses the bid timeout is left out. */
  async ask(
    nodeIds: string[],
    assignment: Assignment,
    signal: AbortSignal,
  ): Promise<Map<string, Answer>> {
    const inquiryId = newTag(this.#platform.random);
    const question: Question = { type: "inquiry", inquiryId, assignment };
    const answers = new Map<string, Answer>();
    const concurrency = Math.min(NODES_AT_ONCE, nodeIds.length);
    await forEachConcurrently(nodeIds, concurrency, signal, async (nodeId, signal) => {
      const reply = await this.#askOnce(nodeId, question, BID_TTL_MS, signal);
      if (reply?.type === "opinion") answers.set(nodeId, reply.answer);
    });
    return answers;
  }

  /** The instance ID of the agent that answers as this node, if any. A connection may outlive its agent. */
  async connectedInstance(nodeId: string): Promise<string | undefined> {
    const reply = await this.#askWithRetry(nodeId, { type: "roll-call" }, INSTANCE_QUERY);
    return reply?.type === "present" ? reply.instance : undefined;
  }

  /** Returns undefined if the node does not answer. */
  request(nodeId: string, request: NodeRequest, signal: AbortSignal): Promise<Reply | undefined> {
    return this.#askWithRetry(nodeId, request, REQUEST, signal);
  }

  onReply(nodeId: string, reply: Reply): void {
    this.#waiting.get(`${reply.inquiryId} ${nodeId}`)?.(reply);
  }

  async #askWithRetry(
    nodeId: string,
    request: NodeRequest,
    { tries, eachMs }: typeof REQUEST,
    signal?: AbortSignal,
  ): Promise<Reply | undefined> {
    const question = { ...request, inquiryId: newTag(this.#platform.random) };
    for (let left = tries; left > 0 && !signal?.aborted; left--) {
      const reply = await this.#askOnce(nodeId, question, eachMs, signal);
      if (reply) return reply;
    }
    return undefined;
  }

  async #askOnce(
    nodeId: string,
    question: Question,
    afterMs: number,
    signal?: AbortSignal,
  ): Promise<Reply | undefined> {
    const key = `${question.inquiryId} ${nodeId}`;
    const replied = deferred<Reply>();
    this.#waiting.set(key, replied.resolve);
    try {
      if (!this.#send(nodeId, question)) return undefined;
      return await withDeadline(this.#platform.clock, { afterMs, signal }, (deadline) =>
        abortable(replied.promise, deadline),
      ).catch(() => undefined);
    } finally {
      this.#waiting.delete(key);
    }
  }
}
