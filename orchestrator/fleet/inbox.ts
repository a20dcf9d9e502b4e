import { failure } from "../../core/base/failure.ts";
import { type Execution, isKept } from "../../core/model/execution.ts";
import type { Report } from "../../core/model/report.ts";
import type { Envelope, Up } from "../../core/protocol/messages.ts";
import { refKeyOf } from "../blobs/references.ts";
import { keys } from "../state/layout.ts";
import type { Transaction } from "../state/transaction.ts";

/** Applies a node's reports once each and in order. Reports after a gap are ignored until they are resent. */
export async function takeReports(
  transaction: Transaction,
  nodeId: string,
  message: Envelope & Extract<Up, { type: "reports" }>,
): Promise<void> {
  const { state } = transaction;
  const node = state.node(nodeId);
  if (node?.incarnation !== message.incarnation) return;

  // After a restore, the node has already dropped reports whose acknowledgement this store lacks.
  const acked = Math.max(node.reportsAcked, message.oldest - 1);
  const duplicates = acked + 1 - message.first;
  const fresh = duplicates < 0 ? [] : message.reports.slice(duplicates);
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

/** Fails a run whose uploads were lost in a restore, so that no job completes with a missing result. */
async function withoutLostUploads(transaction: Transaction, report: Report): Promise<Report> {
  if (report.type !== "finished") return report;
  const { output, published } = report.outcome;
  const result =
    published?.Type === "local" && !isKept(report.outcome) ? published.Params.Blob : undefined;
  const digests = { log: output?.blob, result };
  for (const kind of ["log", "result"] as const) {
    const digest = digests[kind];
    if (digest === undefined || (await transaction.get(refKeyOf({ ...report, kind }))) === digest)
      continue;
    const message = `The orchestrator no longer has the run's ${kind}`;
    const hint = "It was uploaded after the restored backup was made.";
    return { ...report, outcome: { failure: failure("Interrupted", message, hint) } };
  }
  return report;
}
