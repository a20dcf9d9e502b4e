import type { TLSSocket } from "node:tls";
import type { HttpBindings } from "@hono/node-server";
import { type Context, Hono } from "hono";
import * as z from "zod";
import { DunlinError } from "../../core/base/errors.ts";
import { FAILURE_TEXT_MAX } from "../../core/base/failure.ts";
import { LOG_BYTES_MAX, OUTPUT_BYTES_MAX } from "../../core/base/frames.ts";
import { KiB, MiB } from "../../core/base/units.ts";
import { integer, oneOf, validate } from "../../core/jobfile/schema/fields.ts";
import { idSchema } from "../../core/jobfile/schema/node-schema.ts";
import { sha256Schema } from "../../core/jobfile/schema/spec-schema.ts";
import { bundleVersionSchema } from "../../core/jobfile/schema/upgrade-schema.ts";
import { type Execution, isKept, isPlaced, RUNS_MAX, refOf } from "../../core/model/execution.ts";
import { specFor } from "../../core/model/gang.ts";
import type { Job } from "../../core/model/job.ts";
import type { Node } from "../../core/model/node.ts";
import { resultBytesMax } from "../../core/model/task/lifecycle.ts";
import { OCI_DIGEST } from "../../core/model/task/oci.ts";
import { tunnelPath } from "../../core/model/tunnel.ts";
import { blobsNamedBy } from "../../core/model/uploads.ts";
import {
  type Abandonment,
  bundlePath,
  CA_PATH,
  CHECK_IN_PATH,
  ENROL_PATH,
  INSTALLER_PATH,
  type TagQuery,
  type UploadRef,
} from "../../core/protocol/transfers.ts";
import {
  checkInRequestSchema,
  enrolRequestSchema,
  greetingSchema,
} from "../../core/protocol/up-schema.ts";
import { commonProtocol, describeMismatch, PROTOCOLS } from "../../core/protocol/versions.ts";
import type { Authority } from "../access/authority.ts";
import type { BlobStore } from "../blobs/blob-store.ts";
import { forgetKeptResult, referenceUpload } from "../blobs/references.ts";
import { requestResult } from "../fleet/request-result.ts";
import { answerErrors } from "../http/errors.ts";
import { bodyChunks, readBody, readJson } from "../http/request-body.ts";
import { blobResponse } from "../http/streams.ts";
import { tunnelResponse } from "../http/websocket.ts";
import { wantsWebSocket } from "../http/websocket-upgrade.ts";
import type { ResultStorage } from "../jobs/result-storage.ts";
import type { Orchestrator } from "../orchestrator.ts";
import type { Bundles } from "../upgrades/bundles.ts";
import { type InstallerSource, installerScript } from "../upgrades/installer.ts";
import type { Enrolment } from "./enrolment.ts";
import { blobOf, listInputResults } from "./job-inputs.ts";
import { LogJoiner } from "./log-uploads.ts";
import type { Peers } from "./peers.ts";
import { resolveTag } from "./tags.ts";
import type { Tunnels } from "./tunnels.ts";
import type { UploadGate } from "./upload-gate.ts";

type Env = { Bindings: HttpBindings };

const JSON_BYTES_MAX = 256 * KiB;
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
const segmentPlaceSchema = z.object({ segment: offsetSchema, after: offsetSchema });

const tagQuerySchema: z.ZodType<TagQuery> = z.object({
  reference: z.string(),
  digest: z.string().regex(OCI_DIGEST).optional(),
});

const abandonSchema: z.ZodType<Abandonment> = z.object({
  reason: z.string().max(FAILURE_TEXT_MAX),
  isGone: z.boolean().optional(),
});

/** Only the steps of an upload can be signed. Any other parameter could read the object or change its access. */
const signingSchema = z
  .object({
    method: z.enum(["PUT", "POST", "DELETE"]),
    query: z
      .strictObject({
        uploads: z.literal(""),
        uploadId: z.string().min(1).max(1024),
        partNumber: z.string().max(5),
      })
      .partial()
      .default({}),
  })
  .refine(({ method, query }) => method !== "DELETE" || query.uploadId, {
    params: { hint: "Only an upload can be deleted." },
  });

interface AgentApiParts extends Orchestrator {
  authority: Authority;
  enrolment: Enrolment;
  peers: Peers;
  tunnels: Tunnels;
  blobs: BlobStore;
  gate: UploadGate;
  storage: ResultStorage;
  bundles: Bundles;
  installerSource(): InstallerSource;
}

/** The HTTPS API for agents. Apart from enrolment and bundles, a node sees only its own executions' data. */
export function createAgentApi(parts: AgentApiParts): Hono<Env> {
  const { records, watchers, writer, resultRequests, secrets, blobOwners, logger } = parts;
  const { authority, enrolment, peers, blobs, gate, storage, bundles, installerSource } = parts;
  const app = new Hono<Env>();
  answerErrors(app, logger);

  function memberOf(c: Context<Env>): Node {
    const node = writer.state.member(peers.identify(c.env.incoming.socket as TLSSocket));
    if (node) return node;
    throw new DunlinError(
      "Unauthorized",
      "This needs a member's certificate",
      "Enrol first, or check in for a new one.",
    );
  }

  /** The execution in the path, which must be this node's and still open to uploads. */
  async function ownExecution(
    c: Context<Env>,
  ): Promise<{ job: Job; execution: Execution; keyId: string }> {
    const node = memberOf(c);
    const ref = validate(executionRefSchema, c.req.param(), "The execution");
    const execution = await records.execution(ref);
    const latest = execution?.nodeId === node.id ? await records.job(ref.jobId) : undefined;
    const job = execution && latest && (await records.jobVersion(latest, execution.jobVersion));
    const isKeptResult = execution && isKept(execution) && c.req.param("kind") === "result";
    if (!execution || !job || (execution.output && !isKeptResult)) {
      throw new DunlinError(
        "NotFound",
        "This node has no such open execution",
        "It may have ended.",
      );
    }
    return { job, execution, keyId: node.keyId };
  }

  const uploadRef = (c: Context<Env>): UploadRef =>
    validate(uploadRefSchema, c.req.param(), "The upload");

  // The reference is stored at once. The report may come a week later, and the blob would look unused until then.
  const addRef = (upload: UploadRef, digest: string): Promise<void> =>
    writer.write((transaction) => referenceUpload(transaction, upload, digest));
  const joiner = new LogJoiner(blobs, addRef);

  function finishResultRequest(execution: Execution, problem?: string): void {
    resultRequests.finish(execution, problem);
    watchers.notify(execution.jobId);
  }

  app.get(CA_PATH, (c) => c.json({ ca: authority.caCertificate }));

  app.post(ENROL_PATH, async (c) => {
    const body = await bodyOf(c, z.unknown());
    const { protocols } = validate(greetingSchema, body, "The request");
    if (commonProtocol(PROTOCOLS, protocols) === undefined) {
      const { message, hint } = describeMismatch(protocols, PROTOCOLS);
      throw new DunlinError("BadRequest", message, hint);
    }
    const reply = await enrolment.enrol(validate(enrolRequestSchema, body, "The request"));
    logger.info({ node: reply.name }, "Node enrolled");
    return c.json(reply);
  });

  app.post(CHECK_IN_PATH, async (c) => {
    const body = await bodyOf(c, z.unknown());
    const greeting = validate(greetingSchema, body, "The request");
    return c.json(
      commonProtocol(PROTOCOLS, greeting.protocols) === undefined
        ? await enrolment.refuseIncompatible(greeting)
        : await enrolment.checkIn(validate(checkInRequestSchema, body, "The request")),
    );
  });

  // These routes need no certificate, because a device installs before it has a key. They hold no secrets.
  app.get(INSTALLER_PATH, async (c) => {
    const version = validate(bundleVersionSchema.optional(), c.req.query("version"), "version");
    return c.text(
      await installerScript(installerSource(), (await bundles.ofVersion(version)).bundles),
    );
  });

  app.get(bundlePath(":digest"), async (c) => {
    const digest = validate(sha256Schema, c.req.param("digest"), "The digest");
    if (!(await bundles.hasPart(digest)))
      throw new DunlinError("NotFound", "No bundle has that part", "It may have been removed.");
    return blobResponse(blobs, digest, c.req.header("Range"));
  });

  app.get(tunnelPath(":tunnelId"), (c) => {
    const take = parts.tunnels.claim(memberOf(c).id, c.req.param("tunnelId") ?? "");
    if (!take || !wantsWebSocket(c.env.incoming))
      throw new DunlinError("NotFound", "Nobody waits for that tunnel", "The user may have left.");
    return tunnelResponse(c.env.incoming, parts.clock, take);
  });

  app.get(`${EXECUTION}/blobs/:digest`, async (c) => {
    const { job } = await ownExecution(c);
    const digest = c.req.param("digest");
    if (!blobsNamedBy(job.spec).includes(digest))
      throw new DunlinError("NotFound", "The job names no such blob", "Check the digest.");
    return blobResponse(blobs, digest, c.req.header("Range"));
  });

  app.get(`${EXECUTION}/input-results`, async (c) => {
    const { job, execution } = await ownExecution(c);
    const { input = "", cursor } = c.req.query();
    const found = Object.entries(job.inputs ?? {}).find(([key]) => key === input);
    if (!found)
      throw new DunlinError("NotFound", "The job has no such input", "Check its sources.");
    return c.json(await listInputResults(parts, found[1], { cursor, isBid: !isPlaced(execution) }));
  });

  app.get(`${EXECUTION}/input-results/:fromJobId/:fromVersion/:fromId`, async (c) => {
    const { job } = await ownExecution(c);
    const { fromJobId: jobId, fromVersion, fromId: executionId } = c.req.param();
    const ref = validate(
      executionRefSchema,
      { jobId, jobVersion: fromVersion, executionId },
      "The result",
    );
    const isInput = Object.values(job.inputs ?? {})
      .flat()
      .some((part) => part.jobId === jobId && part.version === ref.jobVersion);
    const run = isInput ? await records.execution(ref) : undefined;
    if (run && isKept(run)) await requestResult(parts, run, c.req.raw.signal);
    const digest = run && blobOf(run);
    // The node that ran it could claim any digest.
    if (!digest || !(await blobOwners.include(digest, [job.spec.Namespace])))
      throw new DunlinError(
        "NotFound",
        "The job reads no such result",
        "It may have been removed.",
      );
    return blobResponse(blobs, digest, c.req.header("Range"));
  });

  app.post(`${EXECUTION}/secrets`, async (c) => {
    const { job, execution, keyId } = await ownExecution(c);
    if (!isPlaced(execution))
      throw new DunlinError(
        "Forbidden",
        "This node has not been given the job to run",
        "A bid gets no secrets.",
      );
    return c.json(await secrets.releaseTo(keyId, specFor(job.spec, execution)));
  });

  app.post(`${EXECUTION}/tags`, async (c) => {
    const { execution } = await ownExecution(c);
    const { reference, digest } = await bodyOf(c, tagQuerySchema);
    // A node that only bids has no say in what the job runs.
    const query = { reference, digest: isPlaced(execution) ? digest : undefined };
    return c.json({ digest: await writer.write((each) => resolveTag(each, execution, query)) });
  });

  app.patch(UPLOAD, async (c) => {
    const { job, execution } = await ownExecution(c);
    const upload = uploadRef(c);
    const offset = validate(offsetSchema, c.req.query("offset"), "offset");
    // Gzip can add a little to data that does not compress.
    const archiveBytesMax =
      (resultBytesMax(specFor(job.spec, execution).Tasks) + OUTPUT_BYTES_MAX) * 1.01 + MiB;
    const bytesMax = upload.kind === "log" ? LOG_BYTES_MAX : archiveBytesMax;
    const isRotated = upload.kind === "log" && c.req.query("segment") !== undefined;
    const place = isRotated && validate(segmentPlaceSchema, c.req.query(), "The segment");
    return gate.append(c.env, { job, execution, upload }, offset, async () => {
      const chunks = bodyChunks(c.env.incoming);
      // An agent that was downgraded to a version without rotation sends its whole log again.
      if (upload.kind === "log" && !place) await blobs.logs.discard(upload);
      const size = place
        ? await blobs.logs.append(upload, offset, place, chunks)
        : await blobs.append(upload, offset, chunks, bytesMax);
      if (upload.kind === "log") watchers.notify(upload.jobId);
      return size;
    });
  });

  app.post(`${UPLOAD}/commit`, async (c) => {
    const { job, execution } = await ownExecution(c);
    const upload = uploadRef(c);
    const digest = validate(sha256Schema, c.req.query("sha256"), "sha256");
    const size = validate(offsetSchema, c.req.query("size"), "size");
    const from = validate(offsetSchema.optional(), c.req.query("from"), "from");
    const target = { job, execution, upload };
    if (upload.kind === "log" && from !== undefined)
      return gate.commit(c.env, target, { digest, size: blobs.logs.bytesOf(upload) }, () =>
        joiner.commit(upload, { from, size, sha256: digest }),
      );
    const isDivisible = c.req.query("divisible") === "true";
    return gate.commit(c.env, { ...target, isDivisible }, { digest, size }, async () => {
      // Knowing a digest does not prove possession, so the upload is skipped only if the namespace owns the blob.
      const isOwned = await blobOwners.include(digest, [execution.namespace]);
      const record = (): Promise<void> => addRef(upload, digest);
      const state = await blobs.commit(upload, digest, size, { isOwned, record });
      if (state.committed && isKept(execution)) finishResultRequest(execution);
      return state;
    });
  });

  app.post(`${UPLOAD}/abandon`, async (c) => {
    const { execution } = await ownExecution(c);
    const { reason, isGone } = await bodyOf(c, abandonSchema);
    if (isGone && isKept(execution))
      await writer.write((transaction) => forgetKeptResult(transaction, refOf(execution)));
    finishResultRequest(execution, reason);
    return c.json({});
  });

  app.post(`${UPLOAD}/presign`, async (c) => {
    const { job, execution } = await ownExecution(c);
    if (specFor(job.spec, execution).Tasks[0].Publisher.Type !== "s3managed")
      throw new DunlinError(
        "Forbidden",
        "The job's publisher is not s3managed",
        "Use the publisher that the job names.",
      );
    return c.json({
      url: await storage.presignManaged(refOf(execution), await bodyOf(c, signingSchema)),
    });
  });

  return app;
}

async function bodyOf<T>(c: Context<Env>, schema: z.ZodType<T>): Promise<T> {
  return validate(schema, readJson(await readBody(c.env.incoming, JSON_BYTES_MAX)), "The request");
}
