import { DunlinError, invalid } from "../../../core/base/errors.ts";
import { listSome, quote, suggest } from "../../../core/base/messages.ts";
import { integer, text, validate } from "../../../core/jobfile/schema/fields.ts";
import type { Job } from "../../../core/model/job.ts";
import type { JobSpec } from "../../../core/model/job-spec.ts";
import { DEFAULT_NAMESPACE } from "../../../core/model/job-spec.ts";
import type { Node } from "../../../core/model/node.ts";
import { sees } from "../../access/caller.ts";
import { type NodeRef, nodeNamed } from "../../fleet/node-registry.ts";
import { keys } from "../../state/layout.ts";
import type { Records } from "../../state/records.ts";
import type { Writer } from "../../state/writer.ts";
import type { Parameter, RouteContext } from "./context.ts";
import { flagParameter, NAMESPACE, parameter } from "./parameters.ts";

const idSchema = text(1024);

/** The `:id` in the path. */
export function idOf(c: RouteContext): string {
  return validate(idSchema, c.req.param("id"), "The name or ID");
}

export const KEY_ID = parameter(
  "key_id",
  text(64),
  "The node's KeyID. Answers 409 if its name now belongs to another device",
);
const EXACT = flagParameter("exact", "Matches only the full name, and not a prefix");
export const ONE_NODE: Parameter<unknown>[] = [EXACT, KEY_ID];

/** The node in the path, by its full name. */
export function nodeRefParam(c: RouteContext): NodeRef {
  const [id, keyId] = [idOf(c), KEY_ID.of(c)];
  return keyId === undefined ? id : { id, keyId };
}

/** The node in the path, by its name or a unique prefix. */
export async function nodeParam(c: RouteContext, writer: Writer): Promise<Node> {
  const name = idOf(c);
  const isWhole = EXACT.of(c) || KEY_ID.of(c) || writer.state.node(name);
  const ids = isWhole ? [] : writer.state.nodeIds().filter((id) => id.startsWith(name));
  // A request for a removed pi-1 must not reach pi-10. A transaction also sees an unsynced removal.
  if (ids.length === 0 || (await writer.write((each) => each.get(keys.formerName(name)))))
    return nodeNamed(writer.state, nodeRefParam(c));
  if (ids.length > 1) {
    const message = `Several nodes start with ${quote(name)}: ${listSome(ids, 5)}`;
    throw new DunlinError("BadRequest", message, "Give more of the name.");
  }
  return nodeNamed(writer.state, ids[0] ?? name);
}

export function jobNamedBy(c: RouteContext, records: Records, reference: string): Promise<Job> {
  const namespace = NAMESPACE.of(c) ?? DEFAULT_NAMESPACE;
  return records.findJob(reference, namespace, ({ spec }) => sees(c.var.caller, spec.Namespace));
}

export const JOB_VERSION = parameter(
  "job_version",
  integer(0, Number.MAX_SAFE_INTEGER),
  "By default the latest",
);
export const ALL_VERSIONS = flagParameter("all_job_versions", "Includes every version of the job");
export const ONE_JOB: Parameter<unknown>[] = [NAMESPACE, JOB_VERSION];

export const EXPECTED_LATEST = parameter(
  "expected_version",
  integer(1, Number.MAX_SAFE_INTEGER),
  "Answers 409 unless this is the job's latest version",
);
export const JOB_CHANGE: Parameter<unknown>[] = [...ONE_JOB, EXPECTED_LATEST];

/** The latest version of the job in the path. */
export async function latestJobParam(c: RouteContext, records: Records): Promise<Job> {
  const latest = await jobNamedBy(c, records, idOf(c));
  const expected = c.var.parameters.includes(EXPECTED_LATEST) ? EXPECTED_LATEST.of(c) : undefined;
  if (expected === undefined || expected === latest.version) return latest;
  throw new DunlinError(
    "ResourceInUse",
    `The job is now at version ${latest.version}, not ${expected}`,
    "Nothing was changed. Look at the latest version, and then decide again.",
  );
}

/** The job in the path, at version `asked`, or else at `job_version`, or else at its latest version. */
export async function jobParam(c: RouteContext, records: Records, asked = 0): Promise<Job> {
  const latest = await latestJobParam(c, records);
  const version = asked || JOB_VERSION.of(c) || latest.version;
  const job = await records.jobVersion(latest, version);
  if (job) return job;
  throw new DunlinError(
    "NotFound",
    `The job has no version ${version}`,
    `The latest is ${latest.version}. Old ones are removed after a time.`,
  );
}

export const STEP = parameter("step", text(64), "One step of a workflow");

/** @throws if the request names a step that the job does not have. */
export function stepParam(c: RouteContext, { spec }: { spec: JobSpec }): string | undefined {
  const step = STEP.of(c);
  const names = spec.Steps?.map(({ Name }) => Name) ?? [];
  if (step === undefined || names.includes(step)) return step;
  throw invalid(
    `The job has no step ${quote(step)}`,
    spec.Steps ? suggest(step, names) : "It is not a workflow.",
  );
}
