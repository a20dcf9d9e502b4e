import { invalid } from "../../../core/base/errors.ts";
import { integer, validate } from "../../../core/jobfile/schema/fields.ts";
import { sha256Schema } from "../../../core/jobfile/schema/spec-schema.ts";
import { requireNamespace } from "../../access/caller.ts";
import { bodyChunks } from "../../http/request-body.ts";
import type { Services } from "../framework/context.ts";
import { idOf } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { flagParameter, NAMESPACE, oneNamespace, parameter } from "../framework/parameters.ts";
import { readJobBody } from "../submit/job-body.ts";
import { dryRunSubmit } from "../submit/submission.ts";

const CHECK = flagParameter("check", "First checks the job as a submission would");
const SIZE = parameter("size", integer(1, Number.MAX_SAFE_INTEGER), "The whole file's bytes");
const OFFSET = parameter(
  "offset",
  integer(0, Number.MAX_SAFE_INTEGER),
  "Where in the file the body starts; by default 0. Unless this is Received, the body is ignored",
);

/** Files that are uploaded before their job, in as many requests as it takes. */
export function uploadRoutes(add: AddRoute, services: Services): void {
  const { fileUploads } = services;

  add("POST jobs/uploads", {
    id: "checkUploads",
    summary: "Says how much has arrived of each file that a job's form names by its digest",
    parameters: [NAMESPACE, CHECK],
    takes: "job",
    reply: "JobUploadsReply",
    async handle(c) {
      const body = await readJobBody(c);
      const { Namespace } = body.submission.spec;
      requireNamespace(c.var.caller, Namespace);
      if (CHECK.of(c)) await dryRunSubmit(services, c, body);
      const Items = [];
      for (const file of body.uploads.values())
        if ("SHA256" in file) Items.push(await fileUploads.stateOf(Namespace, file));
      return { Namespace, Items };
    },
  });

  add("PATCH uploads/:id", {
    id: "uploadFile",
    summary: "Adds bytes to the file with this SHA-256. An empty body asks how many have arrived",
    parameters: [NAMESPACE, SIZE, OFFSET],
    takes: "file",
    reply: "UploadView",
    handle(c) {
      const [SHA256, Size] = [validate(sha256Schema, idOf(c), "The digest"), SIZE.of(c)];
      if (Size === undefined) throw invalid("size: is missing", "Add ?size= and the file's bytes.");
      const chunks = bodyChunks(c.env.incoming);
      return fileUploads.append(oneNamespace(c), { SHA256, Size }, OFFSET.of(c) ?? 0, chunks);
    },
  });
}
