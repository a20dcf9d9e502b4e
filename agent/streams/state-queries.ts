import { FAILURE_TEXT_MAX, failureOf } from "../../core/base/failure.ts";
import { Mask } from "../../core/base/mask.ts";
import type { Cancel, Clock } from "../../core/platform/clock.ts";
import {
  STATE_BYTES_MAX,
  type StateQuestion,
  type StateReply,
} from "../../core/protocol/messages.ts";
import type { StoredState } from "./stored-state.ts";

/** A copy is dropped once no part of it has been asked for in this time. */
const COPY_KEPT_MS = 60_000;
const COPIES_MAX = 4;

/** Shows and resets handlers' states. A state is sent in parts, which all come from one copy of it. */
export class StateQueries {
  readonly #clock: Clock;
  /** By the ID of the read, least recently used first. */
  readonly #copies = new Map<string, { json: Buffer; cancelExpiry: Cancel }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** `state` is undefined if the job has not started on this node yet. */
  async answer(
    { inquiryId, request }: StateQuestion,
    state: StoredState | undefined,
    secrets: readonly string[],
  ): Promise<StateReply> {
    const reply = { type: "state", inquiryId, part: "", bytes: 0 } as const;
    try {
      if (request.action === "reset") {
        await state?.reset(inquiryId);
        return reply;
      }
      const { readId, offset } = request;
      let json = this.#copies.get(readId)?.json;
      if (offset === 0) json ??= Buffer.from(Mask.json(secrets, (await state?.show()) ?? "{}"));
      if (!json) return { ...reply, problem: "It restarted, or has too many readers. Try again" };
      if (json.length > STATE_BYTES_MAX.part) this.#keep(readId, json);
      const part = json.toString("base64", offset, offset + STATE_BYTES_MAX.part);
      return { ...reply, part, bytes: json.length };
    } catch (error) {
      const problem = Mask.text(secrets, failureOf(error).message);
      return { ...reply, problem: problem.slice(0, FAILURE_TEXT_MAX) };
    }
  }

  close(): void {
    for (const readId of this.#copies.keys()) this.#drop(readId);
  }

  #keep(readId: string, json: Buffer): void {
    this.#drop(readId);
    const cancelExpiry = this.#clock.after(COPY_KEPT_MS, () => this.#drop(readId));
    this.#copies.set(readId, { json, cancelExpiry });
    const [oldest = ""] = this.#copies.keys();
    if (this.#copies.size > COPIES_MAX) this.#drop(oldest);
  }

  #drop(readId: string): void {
    this.#copies.get(readId)?.cancelExpiry();
    this.#copies.delete(readId);
  }
}
