import { amountOf, kindsOf } from "../model/resources.ts";
import type { QueueView } from "./replies/index.ts";

/** One queue's usage of one pool. */
export type QueuePoolUsage = QueueView["Pools"][number];

export function isActive({ Used, WaitingJobs }: QueuePoolUsage): boolean {
  return WaitingJobs > 0 || kindsOf(Used).some((kind) => amountOf(Used, kind) > 0);
}

export function waitingIn({ Pools }: QueueView): number {
  return Pools.reduce((sum, { WaitingJobs }) => sum + WaitingJobs, 0);
}
