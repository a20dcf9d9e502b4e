import type { TLSSocket } from "node:tls";
import type { HttpBindings } from "@hono/node-server";
import { type Context, Hono } from "hono";
import { z } from "zod";
import { DunlinError } from "../../core/model/errors.ts";
import { RUNS_MAX } from "../../core/model/execution.ts";
import { LOG_BYTES_MAX, OUTPUT_BYTES_MAX } from "../../core/model/frames.ts";
import type { Job } from "../../core/model/job.ts";
import { KiB, MiB } from "../../core/model/resources.ts";
import { integer, oneOf, validate } from "../../core/model/schema/fields.ts";
import { idSchema } from "../../core/model/schema/node-schema.ts";
import { sha256Schema } from "../../core/model/schema/spec-schema.ts";
import { diskBytesMax, isInline, sourcesOf } from "../../core/model/task.ts";
import {
  CA_PATH,
  ENROL_PATH,
  type UploadRef,
  type UploadState,
} from "../../core/protocol/transfers.ts";
import { enrolRequestSchema } from "../../core/protocol/up-schema.ts";
import { answerErrors } from "../http/errors.ts";
import { readBody, readJson } from "../http/request-body.ts";
import { blobResponse } from "../http/streams.ts";
import type { Orchestrator } from "../orchestrator.ts";
import type { BlobStore } from "../state/blob-store.ts";
import type { Authority } from "./authority.ts";
import type { Enrolment } from "./enrolment.ts";
import { peerKeyId } from "./peer.ts";

type Env = { Bindings: HttpBindings };

const ENROL_BYTES_MAX = 256 * KiB;
const EXECUTION = "/v1/executions/:jobId/:jobVersion/:executionId";
const UPLOAD = `${EXECUTION}/runs/:run/:kind`;

const offsetSchema = integer(0, Number.MAX_SAFE_INTEGER);
const executionRefSchema = z.object({
  jobId: idSchema,
  jobVersion: offsetSchema,
  executionId: idSchema,
});
const uploadRefSchema = executionRefSchema.extend({
  run: integer(1, RUNS_MAX),
  kind: oneOf(["log", "result"]),
});

export interface AgentApiOptions {
  orchestrator: Orchestrator;
  authority: Authority;
  enrolment: Enrolment;
  blobs: BlobStore;
}

/** What agents reach over HTTPS. Past enrolment, a node sees only its own executions' data. */
export function createAgentApi({
  orchestrator,
  authority,
  enrolment,
  blobs,
}: AgentApiOptions): Hono<Env> {
  const { records, watchers, writer, logger } = orchestrator;
  const app = new Hono<Env>();
  answerErrors(app, logger);

  /** The job of the execution in the path, which must be this node's and still open to uploads. */
  async function ownJob(c: Context<Env>): Promise<Job> {
    const node = writer.state.member(peerKeyId(c.env.incoming.socket as TLSSocket));
    if (!node) {
      throw new DunlinError("Unauthorized", "This needs a member's certificate", "Enrol first.");
    }
    const ref = validate(executionRefSchema, c.req.param(), "The execution");
    const execution = await records.execution(ref);
    const latest = execution?.nodeId === node.id ? await records.job(ref.jobId) : undefined;
    const job = execution && latest && (await records.jobVersion(latest, execution.jobVersion));
    if (!execution || !job || execution.output) {
      throw new DunlinError(
        "NotFound",
        "This node has no such open execution",
        "It may have ended.",
      );
    }
    return job;
  }

  const uploadRef = (c: Context<Env>): UploadRef =>
    validate(uploadRefSchema, c.req.param(), "The upload");

  app.get(CA_PATH, (c) => c.json({ ca: authority.caCertificate }));

  app.post(ENROL_PATH, async (c) => {
    const body = readJson(await readBody(c.env.incoming, ENROL_BYTES_MAX));
    const reply = await enrolment.enrol(validate(enrolRequestSchema, body, "The request"));
    logger.info({ node: reply.name }, "Node enrolled");
    return c.json(reply);
  });

  app.get(`${EXECUTION}/blobs/:digest`, async (c) => {
    const job = await ownJob(c);
    const digest = c.req.param("digest");
    const isNamed = job.spec.Tasks.flatMap(sourcesOf)
      .filter(isInline)
      .some(({ Params }) => "Blob" in Params && Params.Blob === digest);
    if (!isNamed)
      throw new DunlinError("NotFound", "The job names no such blob", "Check the digest.");
    return blobResponse(blobs, digest, c.req.header("Range"));
  });

  app.patch(UPLOAD, async (c) => {
    const job = await ownJob(c);
    const upload = uploadRef(c);
    const offset = validate(offsetSchema, c.req.query("offset"), "offset");
    // Gzip can add a little to data that does not compress.
    const resultBytesMax = (diskBytesMax(job.spec.Tasks[0]) + OUTPUT_BYTES_MAX) * 1.01 + MiB;
    const bytesMax = upload.kind === "log" ? LOG_BYTES_MAX : resultBytesMax;
    const chunks = c.env.incoming.iterator({ destroyOnReturn: false });
    const size = await blobs.append(upload, offset, chunks, bytesMax);
    if (upload.kind === "log") watchers.notify(upload.jobId);
    return c.json({ size, committed: false } satisfies UploadState);
  });

  app.post(`${UPLOAD}/commit`, async (c) => {
    await ownJob(c);
    const upload = uploadRef(c);
    const digest = validate(sha256Schema, c.req.query("sha256"), "sha256");
    const size = validate(offsetSchema, c.req.query("size"), "size");
    return c.json(await blobs.commit(upload, digest, size));
  });

  return app;
}
