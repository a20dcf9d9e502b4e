import { BID_TTL_MS } from "../../core/model/execution.ts";
import type { Answer } from "../../core/model/report.ts";
import { withDeadline } from "../../core/platform/clock.ts";
import { newTag } from "../../core/platform/ids.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { abortable, deferred, inLanes } from "../../core/platform/promises.ts";
import type { Assignment, Down, Up } from "../../core/protocol/messages.ts";

const NODES_AT_ONCE = 256;
const ROLL_CALL = { tries: 3, eachMs: 3000 };

type Question = Extract<Down, { inquiryId: string }>;
type Reply = Extract<Up, { inquiryId: string }>;

/** Questions to nodes that change nothing, and so are not stored. */
export class Inquiries {
  readonly #platform: Platform;
  /** Answers false if the node is not connected. */
  readonly #send: (nodeId: string, question: Question) => boolean;
  readonly #waiting = new Map<string, (reply: Reply) => void>();

  constructor(platform: Platform, send: (nodeId: string, question: Question) => boolean) {
    this.#platform = platform;
    this.#send = send;
  }

  /** For a dry run. A node that stays silent for as long as it would have to bid is left out. */
  async ask(
    nodeIds: string[],
    assignment: Assignment,
    signal: AbortSignal,
  ): Promise<Map<string, Answer>> {
    const question = {
      type: "inquiry",
      inquiryId: newTag(this.#platform.random),
      assignment,
    } as const;
    const answers = new Map<string, Answer>();
    await inLanes(
      nodeIds,
      Math.min(NODES_AT_ONCE, nodeIds.length),
      signal,
      async (nodeId, signal) => {
        const reply = await this.#put(nodeId, question, BID_TTL_MS, signal);
        if (reply?.type === "opinion") answers.set(nodeId, reply.answer);
      },
    );
    return answers;
  }

  /** Which agent is connected as this node, if one is. A connection may long outlive its agent. */
  async rollCall(nodeId: string): Promise<string | undefined> {
    const question = { type: "roll-call", inquiryId: newTag(this.#platform.random) } as const;
    for (let tries = 0; tries < ROLL_CALL.tries; tries++) {
      const reply = await this.#put(nodeId, question, ROLL_CALL.eachMs);
      if (reply?.type === "present") return reply.instance;
    }
    return undefined;
  }

  take(nodeId: string, reply: Reply): void {
    this.#waiting.get(`${reply.inquiryId} ${nodeId}`)?.(reply);
  }

  async #put(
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
      return await withDeadline(this.#platform.clock, { afterMs, signal }, (patience) =>
        abortable(replied.promise, patience),
      ).catch(() => undefined);
    } finally {
      this.#waiting.delete(key);
    }
  }
}
