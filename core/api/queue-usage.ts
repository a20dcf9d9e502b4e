import type { QueueView } from "./replies/index.ts";

/** One queue's usage of one pool. */
export type QueuePoolUsage = QueueView["Pools"][number];

export function isActive({ Used, WaitingJobs }: QueuePoolUsage): boolean {
  return WaitingJobs > 0 || Object.values(Used).some((amount) => amount > 0);
}

export function waitingIn({ Pools }: QueueView): number {
  return Pools.reduce((sum, { WaitingJobs }) => sum + WaitingJobs, 0);
}
