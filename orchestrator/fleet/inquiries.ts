import { BID_TTL_MS } from "../../core/model/execution.ts";
import type { Answer } from "../../core/model/report.ts";
import { withDeadline } from "../../core/platform/clock.ts";
import { newTag } from "../../core/platform/ids.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { abortable, deferred, inLanes } from "../../core/platform/promises.ts";
import type { Assignment, Inquiry } from "../../core/protocol/messages.ts";

const NODES_AT_ONCE = 256;

/** Asks nodes what they would answer, for a dry run. Nothing is stored, and nothing is sent twice. */
export class Inquiries {
  readonly #platform: Platform;
  readonly #send: (nodeId: string, inquiry: Inquiry) => void;
  readonly #waiting = new Map<string, (answer: Answer) => void>();

  constructor(platform: Platform, send: (nodeId: string, inquiry: Inquiry) => void) {
    this.#platform = platform;
    this.#send = send;
  }

  /** A node that stays silent for as long as it would have to bid is left out. */
  async ask(
    nodeIds: string[],
    assignment: Assignment,
    signal: AbortSignal,
  ): Promise<Map<string, Answer>> {
    const { clock, random } = this.#platform;
    const inquiryId = newTag(random);
    const answers = new Map<string, Answer>();
    await inLanes(
      nodeIds,
      Math.min(NODES_AT_ONCE, nodeIds.length),
      signal,
      async (nodeId, signal) => {
        const answered = deferred<Answer>();
        this.#waiting.set(`${inquiryId} ${nodeId}`, answered.resolve);
        this.#send(nodeId, { type: "inquiry", inquiryId, assignment });
        const answer = await withDeadline(clock, { afterMs: BID_TTL_MS, signal }, (patience) =>
          abortable(answered.promise, patience),
        ).catch(() => undefined);
        this.#waiting.delete(`${inquiryId} ${nodeId}`);
        if (answer) answers.set(nodeId, answer);
      },
    );
    return answers;
  }

  take(nodeId: string, inquiryId: string, answer: Answer): void {
    this.#waiting.get(`${inquiryId} ${nodeId}`)?.(answer);
  }
}
