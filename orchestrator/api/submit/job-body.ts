import * as z from "zod";
import { DunlinError, invalid } from "../../../core/base/errors.ts";
import { quote } from "../../../core/base/messages.ts";
import { Document, parseDocument, type Source } from "../../../core/jobfile/document.ts";
import { placeholderWarnings } from "../../../core/jobfile/placeholder-warning.ts";
import { fields, integer, validate } from "../../../core/jobfile/schema/fields.ts";
import { readSubmission, type Submission } from "../../../core/jobfile/schema/job-schema.ts";
import { sha256Schema } from "../../../core/jobfile/schema/spec-schema.ts";
import {
  checkFileSize,
  DIGESTS_FIELD,
  type FileDigest,
  UPLOAD_BYTES_MAX,
} from "../../../core/model/uploads.ts";
import { readBody } from "../../http/request-body.ts";
import type { RouteContext } from "../framework/context.ts";
import { type Part, readForm } from "../framework/form.ts";
import { NAMESPACE } from "../framework/parameters.ts";
import type { Uploads } from "./inline-content.ts";

const digestsSchema = z.record(
  z.string(),
  fields({ SHA256: sha256Schema, Size: integer(1, Number.MAX_SAFE_INTEGER) }),
);

/** Reads a job sent as JSON or YAML under any Content-Type, or as a form with its files. */
export async function readJobBody(
  c: RouteContext,
): Promise<{ submission: Submission; uploads: Uploads }> {
  const namespace = NAMESPACE.of(c);
  const body = await readBody(c.env.incoming, UPLOAD_BYTES_MAX);
  const parts = await readForm(c.req.header("Content-Type"), body);
  if (!parts) return { submission: readBareJob(body, namespace), uploads: new Map() };

  const job = parts.find(({ field }) => field.toLowerCase() === "job");
  if (!job) throw invalid("The form has no field named job", "Add -F job=@job.yaml.");
  const submission = readJob(job.bytes, namespace);
  return { submission, uploads: uploadsOf(parts.filter((part) => part !== job)) };
}

/** A job may name an upload by its file name, or by its field's name, which can hold a path. */
export function uploadsOf(parts: Part[]): Uploads {
  const names = parts.map(({ fileName }) => fileName);
  const uploads = new Map<string, Uint8Array | FileDigest>();
  for (const { fileName, bytes } of parts) {
    const isUnique = names.indexOf(fileName) === names.lastIndexOf(fileName);
    if (fileName !== undefined && isUnique) uploads.set(fileName, bytes);
  }
  for (const { field, bytes } of parts)
    if (field !== DIGESTS_FIELD) uploads.set(field, bytes);
    else for (const [name, file] of Object.entries(digestsIn(bytes))) uploads.set(name, file);
  return uploads;
}

function digestsIn(bytes: Uint8Array): Record<string, FileDigest> {
  const digests = validate(digestsSchema, parseDocument(bytes), DIGESTS_FIELD);
  for (const [name, { Size }] of Object.entries(digests)) checkFileSize(quote(name), Size);
  return digests;
}

export function readJob(source: Source, namespace: string | undefined): Submission {
  const hint =
    "Send one job at a time, post them all to /jobs/batch, or use `dunlin job run`, which submits each in turn.";
  const submission = Document.onlyIn(source, hint).read((job) => readSubmission(job, namespace));
  const warnings = [...submission.warnings, ...placeholderWarnings(submission.spec)];
  return { ...submission, warnings };
}

function readBareJob(body: Buffer, namespace: string | undefined): Submission {
  try {
    return readJob(body, namespace);
  } catch (error) {
    throw (error instanceof DunlinError && explainCurlMistake(body, error)) || error;
  }
}

function explainCurlMistake(body: Buffer, error: DunlinError): DunlinError | undefined {
  const start = body.toString("utf8", 0, 256).trim();
  if (/^@?[\w./-]+\.(ya?ml|json)$/.test(start)) {
    return invalid(
      `The body is only the file's name, ${quote(start)}`,
      "Use curl --data-binary @FILE.",
    );
  }
  const isOneLineOfYaml = /^[^{[\0]/.test(start) && !body.includes("\n");
  if (!isOneLineOfYaml || error.code === "TooLarge") return undefined;
  return invalid(
    `${error.message} (the body has no line breaks)`,
    `curl -d strips newlines, which YAML needs: use curl --data-binary @job.yaml. Otherwise: ${error.hint}`,
  );
}
