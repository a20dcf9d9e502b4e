import type { Wait } from "../runner-protocol.ts";
import { callHost } from "../to-host/stdio.ts";
import { sleepSync } from "../wasip1/poll.ts";

/** What a pollable waits for: a time, or an event on one of the agent's channels. */
export type Condition = { inMs: number } | Wait;

export const NOW: Condition = { inMs: 0 };
export const NEVER: Condition = { inMs: Number.POSITIVE_INFINITY };

export class Pollable {
  readonly condition: () => Condition;
  /** Called once the condition holds. It returns false if the operation needs further steps. */
  readonly confirm: () => boolean;

  constructor(condition: () => Condition, confirm = (): boolean => true) {
    this.condition = condition;
    this.confirm = confirm;
  }

  ready(): boolean {
    return check([this], false).length > 0;
  }

  block(): void {
    poll([this]);
  }
}

export function poll(pollables: Pollable[]): Uint32Array {
  if (pollables.length === 0) throw new RangeError("poll was given nothing to wait for");
  for (;;) {
    const ready = check(pollables, true);
    if (ready.length > 0) return Uint32Array.from(ready);
  }
}

/**
 * Returns the ready indexes. After blocking there may be none, as a timer shows only in the next
 * call.
 */
function check(pollables: Pollable[], blocks: boolean): number[] {
  const conditions = pollables.map(({ condition }) => condition());
  const waits = conditions.filter((each) => "handle" in each);
  const soonestMs = conditions.reduce(
    (least, each) => ("inMs" in each ? Math.min(least, Math.max(each.inMs, 0)) : least),
    blocks ? Number.POSITIVE_INFINITY : 0,
  );
  const ms = Number.isFinite(soonestMs) ? soonestMs : undefined;
  const { ready = [] } = waits.length > 0 ? callHost({ op: "wait", waits, ms }).head : {};
  if (waits.length === 0 && soonestMs > 0) sleepSync(soonestMs);
  let next = 0;
  return conditions.flatMap((each, index) =>
    ("inMs" in each ? each.inMs <= 0 : ready[next++]) && pollables[index]?.confirm() ? [index] : [],
  );
}
