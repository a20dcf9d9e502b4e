import { failure } from "../../core/base/failure.ts";
import { type Execution, isKept } from "../../core/model/execution.ts";
import type { Report } from "../../core/model/report.ts";
import type { Envelope, Up } from "../../core/protocol/messages.ts";
import { refKeyOf } from "../blobs/references.ts";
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
  const fresh = taken < 0 ? [] : message.reports.slice(taken);
  if (fresh.length === 0) return;
  const reports = await Promise.all(fresh.map((report) => withoutLostUploads(transaction, report)));

  const ended: Execution[] = [];
  for (const report of reports) {
    if (state.execution(report.jobId, report.executionId)) continue;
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

/** A report may outlast a restore that its uploads did not. A job must not complete with a result that is gone. */
async function withoutLostUploads(transaction: Transaction, report: Report): Promise<Report> {
  if (report.type !== "finished") return report;
  const { output, published } = report.outcome;
  const result =
    published?.Type === "local" && !isKept(report.outcome) ? published.Params.Blob : undefined;
  for (const [kind, digest] of [
    ["log", output?.blob],
    ["result", result],
  ] as const) {
    if (digest === undefined || (await transaction.get(refKeyOf({ ...report, kind }))) === digest)
      continue;
    const hint = "It was uploaded after the backup that was restored had been made.";
    return {
      ...report,
      outcome: {
        failure: failure("Interrupted", `The orchestrator no longer has the run's ${kind}`, hint),
      },
    };
  }
  return report;
}
