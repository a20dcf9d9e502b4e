import { DunlinError } from "../../../core/model/errors.ts";
import { isKept } from "../../../core/model/execution.ts";
import { text } from "../../../core/model/schema/fields.ts";
import { outputEntries, packArchive } from "../../../core/platform/archive.ts";
import { blobResponse, requireBlob, streamResponse } from "../../http/streams.ts";
import { departureOf, type Services } from "../context.ts";
import { recallResult } from "../kept-result.ts";
import { readLog } from "../log-reader.ts";
import type { AddRoute } from "../operation.ts";
import { parameter } from "../parameters.ts";
import { RESULTS_PATH } from "../result-links.ts";

const SIGNING = ["expires", "signature"].map((name) =>
  parameter(name, text(256), "As in the link that the job's /results gave"),
);

export function resultRoutes(add: AddRoute, services: Services): void {
  const { records, blobs, links } = services;
  add(`GET ${RESULTS_PATH}/:jobId/:jobVersion/:archive`, {
    id: "downloadResult",
    summary: "A result's archive, for whoever has its signed link",
    role: "anyone",
    parameters: SIGNING,
    streams: ["application/gzip"],
    also: { 206: "The Range that was asked for" },
    async handle(c) {
      links.verify(c.req.url);
      const { jobId = "", jobVersion, archive = "" } = c.req.param();
      const executionId = archive.replace(/\.tar\.gz$/, "");
      const execution = await records.execution({
        jobId,
        jobVersion: Number(jobVersion),
        executionId,
      });
      if (!execution?.output || !execution.published) {
        throw new DunlinError("NotFound", "That result is gone", "Run the job again.");
      }
      if (isKept(execution)) await recallResult(services, execution, departureOf(c));
      const { Blob } = execution.published.Params;
      if (Blob) return blobResponse(blobs, Blob, c.req.header("Range"), "application/gzip");

      // A task without result directories uploads no archive: its log is all there is.
      if (execution.output.blob) await requireBlob(blobs, execution.output.blob);
      const entries = outputEntries(execution.output, () => readLog(services, execution));
      const chunks = { [Symbol.asyncIterator]: () => packArchive(entries)[Symbol.asyncIterator]() };
      return streamResponse(chunks, { headers: { "Content-Type": "application/gzip" } });
    },
  });
}
