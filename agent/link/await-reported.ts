import { firingOf, successorOf } from "../../core/model/derived-ids.ts";
import type { ExecutionRef } from "../../core/model/execution.ts";
import type { Report } from "../../core/model/report.ts";
import type { BlobClient } from "./blob-client.ts";
import type { Outbox } from "./outbox.ts";

/** The ID of the execution that a report announces, if the node started that execution itself. */
export function introducedBy(report: Report): string | undefined {
  if (report.type === "fired") return firingOf(report, report.slotMs).executionId;
  return report.type === "restarted" ? successorOf(report).executionId : undefined;
}

/** Delays each transfer until its execution's report is acknowledged, which an outage may hold up. */
export function afterReported(blobs: BlobClient, outbox: Outbox): BlobClient {
  const known = ({ executionId }: ExecutionRef, signal: AbortSignal): Promise<void> =>
    outbox.whenAcknowledged((report) => introducedBy(report) === executionId, signal);
  return {
    download: (ref, file, signal) =>
      known(ref, signal).then(() => blobs.download(ref, file, signal)),
    inputResults: (ref, query, signal) =>
      known(ref, signal).then(() => blobs.inputResults(ref, query, signal)),
    append: (ref, offset, bytes, signal, place) =>
      known(ref, signal).then(() => blobs.append(ref, offset, bytes, signal, place)),
    endLog: (ref, end, signal) => known(ref, signal).then(() => blobs.endLog(ref, end, signal)),
    upload: (ref, file, signal) => known(ref, signal).then(() => blobs.upload(ref, file, signal)),
    secrets: (ref, signal) => known(ref, signal).then(() => blobs.secrets(ref, signal)),
    resolveTag: (ref, query, signal) =>
      known(ref, signal).then(() => blobs.resolveTag(ref, query, signal)),
    abandon: (ref, why, signal) => blobs.abandon(ref, why, signal),
    presign: (ref, request, signal) =>
      known(ref, signal).then(() => blobs.presign(ref, request, signal)),
  };
}
