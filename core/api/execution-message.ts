import type { ExecutionView } from "./replies/index.ts";

/** The message to show a person. While a node is disconnected, the stored message may no longer be true. */
export function executionMessage({ NodeID, ComputeState }: ExecutionView): string {
  const { Message = "", Details } = ComputeState;
  return Details?.NodeOffline ? `${NodeID} is disconnected. Last known: ${Message}` : Message;
}
