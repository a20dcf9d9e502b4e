import { DunlinError } from "../../core/base/errors.ts";
import {
  TASK_PORT_TUNNELS_MAX,
  TUNNELS,
  TUNNELS_MAX,
  type TunnelRequest,
} from "../../core/model/tunnel.ts";
import { withDeadline } from "../../core/platform/clock.ts";
import { newTag } from "../../core/platform/ids.ts";
import { abortable, deferred } from "../../core/platform/promises.ts";
import type { TunnelStream } from "../../core/remote/tunnel-stream.ts";
import type { Orchestrator } from "../orchestrator.ts";
import { audit } from "../state/audit.ts";

/** This covers a repeat of the question, and fits within a client's timeout. */
const OPEN_MS_MAX = 26_000;
/** A browser opens many connections, so the same action is audited once in this time. */
const AUDIT_INTERVAL_MS = 60_000;

export interface TunnelUse {
  nodeId: string;
  request: TunnelRequest;
  /** The entry for the audit log. It is stored before the node is asked. */
  audit?: { by: string; message: string };
  /** Aborts when the user leaves, which ends the tunnel if it is not open yet. */
  signal: AbortSignal;
}

type Parts = Pick<Orchestrator, "writer" | "nodeQueries" | "clock" | "random">;

/** Asks nodes to dial tunnels, and matches each one that arrives with its user. */
export class Tunnels {
  readonly #parts: Parts;
  readonly #awaited = new Map<string, (tunnel: TunnelStream) => void>();
  readonly #counts = new Map<string, number>();
  /** The recent entries of the audit log, oldest first. */
  readonly #audited = new Map<string, { atMs: number; stored: Promise<void> }>();
  #total = 0;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Returns the tunnel once the node has accepted the request. @throws the node's refusal. */
  async open({ nodeId, request, audit, signal }: TunnelUse): Promise<TunnelStream> {
    const { nodeQueries, clock, random } = this.#parts;
    this.#requireAble(nodeId, request.kind === "task-port" ? TASK_PORT_TUNNELS_MAX : TUNNELS_MAX);
    const tunnelId = newTag(random);
    const key = `${nodeId} ${tunnelId}`;
    const dialled = deferred<TunnelStream>();
    const asking = new AbortController();
    let tunnel: TunnelStream | undefined;
    this.#count(nodeId, 1);
    this.#awaited.set(key, (arrived) => {
      tunnel = arrived.once("close", () => this.#count(nodeId, -1));
      asking.abort();
      dialled.resolve(arrived);
    });
    try {
      if (audit) await this.#audit(audit);
      void nodeQueries.request(nodeId, { type: "tunnel", tunnelId, request }, asking.signal);
      await withDeadline(clock, { afterMs: OPEN_MS_MAX, signal }, (deadline) =>
        abortable(
          dialled.promise.then((arrived) => arrived.opened),
          deadline,
        ).catch((error: unknown) => {
          throw deadline.aborted
            ? unreachable(nodeId, "did not answer, so its link may be down")
            : error;
        }),
      );
      return await dialled.promise;
    } catch (error) {
      if (tunnel) tunnel.destroy();
      else this.#count(nodeId, -1);
      throw signal.aborted ? new DunlinError("BadRequest", "The user has left", "") : error;
    } finally {
      asking.abort();
      this.#awaited.delete(key);
    }
  }

  /** Returns what takes the node's end of that tunnel, if it was asked for and is still wanted. */
  claim(nodeId: string, tunnelId: string): ((tunnel: TunnelStream) => void) | undefined {
    const key = `${nodeId} ${tunnelId}`;
    if (!this.#awaited.has(key)) return undefined;
    return (tunnel) => {
      const take = this.#awaited.get(key);
      this.#awaited.delete(key);
      if (take) take(tunnel);
      else tunnel.destroy();
    };
  }

  #requireAble(nodeId: string, limits: typeof TUNNELS_MAX): void {
    const { state } = this.#parts.writer;
    if (!state.presence(nodeId).connected) throw unreachable(nodeId, "is not connected");
    if (!state.node(nodeId)?.info.features?.includes(TUNNELS))
      throw new DunlinError(
        "BadRequest",
        `${nodeId} has an agent that is too old for this`,
        `Run \`dunlin node upgrade ${nodeId}\`.`,
      );
    const isNodeFull = (this.#counts.get(nodeId) ?? 0) >= limits.node;
    if (isNodeFull || this.#total >= limits.orchestrator)
      throw new DunlinError(
        "ResourceExhausted",
        isNodeFull
          ? `${nodeId} has its limit of ${limits.node} tunnels open`
          : `The orchestrator has its limit of ${limits.orchestrator} tunnels open`,
        "Close some connections.",
      );
  }

  #count(nodeId: string, change: number): void {
    const count = (this.#counts.get(nodeId) ?? 0) + change;
    this.#total += change;
    if (count > 0) this.#counts.set(nodeId, count);
    else this.#counts.delete(nodeId);
  }

  #audit({ by, message }: NonNullable<TunnelUse["audit"]>): Promise<void> {
    const { writer, clock } = this.#parts;
    const [key, atMs] = [`${by}\n${message}`, clock.monotonicMs()];
    for (const [old, entry] of this.#audited) {
      if (atMs - entry.atMs < AUDIT_INTERVAL_MS) break;
      this.#audited.delete(old);
    }
    const recent = this.#audited.get(key);
    if (recent) return recent.stored;
    const stored = writer.write((transaction) => audit(transaction, by, message));
    this.#audited.set(key, { atMs, stored });
    stored.catch(() => this.#audited.delete(key));
    return stored;
  }
}

function unreachable(nodeId: string, problem: string): DunlinError {
  const hint = `\`dunlin node describe ${nodeId}\` shows what was last heard from it.`;
  return new DunlinError("ServiceUnavailable", `${nodeId} ${problem}`, hint);
}
