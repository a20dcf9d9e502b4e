import { firingOf, successorOf } from "../../core/model/derived-ids.ts";
import type { ExecutionRef } from "../../core/model/execution.ts";
import type { Report } from "../../core/model/report.ts";
import type { BlobClient } from "./blob-client.ts";
import type { Outbox } from "./outbox.ts";

/** The execution that a report brings to the orchestrator's notice, if the node has started one by itself. */
export function introducedBy(report: Report): string | undefined {
  if (report.type === "fired") return firingOf(report, report.slotMs).executionId;
  return report.type === "restarted" ? successorOf(report).executionId : undefined;
}

/** After an outage a transfer may get through before the report that makes its execution known. */
export function onceIntroduced(blobs: BlobClient, outbox: Outbox): BlobClient {
  const known = ({ executionId }: ExecutionRef, signal: AbortSignal): Promise<void> =>
    outbox.whenTaken((report) => introducedBy(report) === executionId, signal);
  return {
    download: (ref, file, signal) =>
      known(ref, signal).then(() => blobs.download(ref, file, signal)),
    append: (ref, offset, bytes, signal, place) =>
      known(ref, signal).then(() => blobs.append(ref, offset, bytes, signal, place)),
    endLog: (ref, end, signal) => known(ref, signal).then(() => blobs.endLog(ref, end, signal)),
    upload: (ref, file, signal) => known(ref, signal).then(() => blobs.upload(ref, file, signal)),
    secrets: (ref, signal) => known(ref, signal).then(() => blobs.secrets(ref, signal)),
    abandon: (ref, why, signal) => blobs.abandon(ref, why, signal),
    presign: (ref, request, signal) =>
      known(ref, signal).then(() => blobs.presign(ref, request, signal)),
  };
}
