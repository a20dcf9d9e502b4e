import type { Presence, Vitals } from "../../core/model/node.ts";
import { Alarm, type Clock } from "../../core/platform/clock.ts";
import { REDIAL_MS_MAX, SILENCE_MS_MAX } from "../../core/protocol/messages.ts";
import type { Moment } from "../scheduler/plan/evaluation.ts";
import { VitalsHistory } from "./vitals-history.ts";

/** In a fleet where some node arrives every minute, a dead node must still be taken for lost. */
const GRACE_MS_MAX = 600_000;

/** Which nodes are connected, and since when. */
export class Liveness {
  readonly vitals = new VitalsHistory();
  readonly #clock: Clock;
  readonly #now: () => Moment;
  readonly #nodes = new Map<string, { presence: Presence; alarm: Alarm }>();
  #defaultPresence: Presence;
  #resetSteadyMs: number;

  constructor(clock: Clock, now: () => Moment) {
    this.#clock = clock;
    this.#now = now;
    this.#resetSteadyMs = now().steadyMs;
    this.#defaultPresence = this.#initialPresence(SILENCE_MS_MAX);
  }

  /** Forgets all connections. While there is no broker, no node counts as silent. */
  reset({ hasBroker }: { hasBroker: boolean }): void {
    this.close();
    this.#nodes.clear();
    this.#resetSteadyMs = this.#now().steadyMs;
    this.#defaultPresence = this.#initialPresence(
      hasBroker ? SILENCE_MS_MAX : Number.POSITIVE_INFINITY,
    );
  }

  of(nodeId: string): Presence {
    return this.#nodes.get(nodeId)?.presence ?? this.#defaultPresence;
  }

  silentMs(nodeId: string): number {
    return this.#now().steadyMs - (this.of(nodeId).heardSteadyMs ?? 0);
  }

  /** Marks the node as connected, and calls `onSilent` if it then sends nothing for too long. */
  connect(nodeId: string, onSilent: (nodeId: string) => void): void {
    if (!this.#nodes.has(nodeId)) this.#extendGrace();
    const alarm = this.#set(nodeId, true);
    this.recordMessage(nodeId);
    const check = (): void => {
      const silentMs = this.silentMs(nodeId);
      if (silentMs >= SILENCE_MS_MAX) onSilent(nodeId);
      else alarm.set(SILENCE_MS_MAX - silentMs, check);
    };
    check();
  }

  recordMessage(nodeId: string, vitals?: Vitals): void {
    const known = this.#nodes.get(nodeId);
    if (!known) return;
    const { wallMs: heardAtMs, steadyMs: heardSteadyMs } = this.#now();
    if (vitals) this.vitals.add(nodeId, { ...vitals, atMs: heardAtMs });
    const clockSkewMs = vitals?.wallMs === undefined ? undefined : vitals.wallMs - heardAtMs;
    known.presence = {
      ...known.presence,
      heardAtMs,
      heardSteadyMs,
      ...(vitals && { vitals, clockSkewMs }),
    };
  }

  disconnect(nodeId: string): void {
    if (this.of(nodeId).connected) this.#set(nodeId, false).clear();
  }

  close(): void {
    for (const { alarm } of this.#nodes.values()) alarm.clear();
  }

  forget(nodeId: string): void {
    this.#nodes.get(nodeId)?.alarm.clear();
    this.#nodes.delete(nodeId);
    this.vitals.forget(nodeId);
  }

  /** The orchestrator's own downtime does not count as silence, so each node gets the full timeout again. */
  #initialPresence(timeoutMs: number): Presence {
    const { wallMs, steadyMs } = this.#now();
    return { connected: false, sinceMs: wallMs, sinceSteadyMs: steadyMs + timeoutMs };
  }

  /** A large fleet may need longer than the timeout to reconnect, so the others get time while nodes arrive. */
  #extendGrace(): void {
    const { steadyMs } = this.#now();
    const { sinceSteadyMs } = this.#defaultPresence;
    const untilMs = Math.min(steadyMs + REDIAL_MS_MAX, this.#resetSteadyMs + GRACE_MS_MAX);
    if (sinceSteadyMs > steadyMs && sinceSteadyMs < untilMs)
      this.#defaultPresence = { ...this.#defaultPresence, sinceSteadyMs: untilMs };
  }

  #set(nodeId: string, connected: boolean): Alarm {
    const { wallMs: sinceMs, steadyMs: sinceSteadyMs } = this.#now();
    const alarm = this.#nodes.get(nodeId)?.alarm ?? new Alarm(this.#clock);
    const presence = { ...this.of(nodeId), connected, sinceMs, sinceSteadyMs };
    this.#nodes.set(nodeId, { presence, alarm });
    return alarm;
  }
}
