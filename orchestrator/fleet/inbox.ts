import type { Execution } from "../../core/model/execution.ts";
import type { Envelope, Up } from "../../core/protocol/messages.ts";
import { keys } from "../state/layout.ts";
import type { Transaction } from "../state/transaction.ts";

/** Takes a node's reports once each, and in order. After a gap it waits for them to come again. */
export async function takeReports(
  transaction: Transaction,
  nodeId: string,
  message: Envelope & Extract<Up, { type: "reports" }>,
): Promise<void> {
  const { state } = transaction;
  const node = state.node(nodeId);
  if (node?.incarnation !== message.incarnation) return;

  // If this store was restored, the node has dropped reports that it no longer remembers taking.
  const acked = Math.max(node.reportsAcked, message.oldest - 1);
  const taken = acked + 1 - message.first;
  const reports = taken < 0 ? [] : message.reports.slice(taken);
  if (reports.length === 0) return;

  const ended: Execution[] = [];
  for (const report of reports) {
    if (report.type !== "finished" || state.execution(report.jobId, report.executionId)) continue;
    const stored = await transaction.get<Execution>(keys.execution(report));
    if (stored) ended.push(stored);
  }
  transaction.evaluate({
    type: "node-reported",
    nodeId,
    reports,
    ended,
    acked: acked + reports.length,
  });
}
