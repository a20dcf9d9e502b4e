import { invalid } from "../../base/errors.ts";
import { quote, suggest } from "../../base/messages.ts";
import type { Labels } from "../selectors.ts";
import type { S3PublisherParams } from "./storage.ts";

/** The placeholders in the key of an S3 result, such as `logs/{label:site}/{nodeID}/{date}`. */

const PLACEHOLDER = /\{([^{}]*)\}/g;
const LABEL_PREFIX = "label:";
const NAMES = [
  "jobID",
  "executionID",
  "nodeID",
  "nodeName",
  "partitionIndex",
  "date",
  "time",
] as const;

export interface KeyFacts {
  jobId: string;
  executionId: string;
  partition: number;
  nodeName: string;
  labels: Labels;
  atMs: number;
}

export function placeholdersIn(template: string): string[] {
  return [...template.matchAll(PLACEHOLDER)].map(([, name = ""]) => name);
}

/** Whether each execution's result gets a key of its own. */
export function isUniqueKey({
  Key,
  Encoding,
}: Pick<S3PublisherParams, "Key" | "Encoding">): boolean {
  const isNamedForExecution = Encoding === "gzip" && Key.endsWith("/");
  return isNamedForExecution || placeholdersIn(Key).includes("executionID");
}

/** The key, with the execution's ID added if it has none. */
export function uniqueKey(params: Pick<S3PublisherParams, "Key" | "Encoding">): string {
  const { Key, Encoding } = params;
  if (isUniqueKey(params)) return Key;
  return Encoding === "gzip"
    ? `${Key.replace(/\.tar\.gz$/, "")}-{executionID}`
    : `${Key.replace(/\/+$/, "")}/{executionID}`;
}

export function labelsIn(template: string): string[] {
  return placeholdersIn(template)
    .filter((name) => name.startsWith(LABEL_PREFIX))
    .map((name) => name.slice(LABEL_PREFIX.length));
}

/** @throws if a placeholder is not known, since results would then overwrite each other. */
export function checkKeyTemplate(template: string): string {
  const unknown = placeholdersIn(template).find(
    (name) => !name.startsWith(LABEL_PREFIX) && !NAMES.some((known) => known === name),
  );
  if (unknown === undefined) return template;
  throw invalid(
    `${quote(`{${unknown}}`)} is not a placeholder`,
    suggest(
      `{${unknown}}`,
      [...NAMES, `${LABEL_PREFIX}KEY`].map((name) => `{${name}}`),
    ),
  );
}

export function expandKey(template: string, facts: KeyFacts): string {
  const utc = new Date(facts.atMs).toISOString().replace(/\D/g, "");
  const values: Record<(typeof NAMES)[number], string> = {
    jobID: facts.jobId,
    executionID: facts.executionId,
    nodeID: facts.nodeName,
    nodeName: facts.nodeName,
    partitionIndex: String(facts.partition),
    date: utc.slice(0, 8),
    time: utc.slice(8, 14),
  };
  const byName = new Map([
    ...Object.entries(values),
    ...Object.entries(facts.labels).map(([key, value]) => [LABEL_PREFIX + key, value] as const),
  ]);
  return template.replace(PLACEHOLDER, (_, name: string) => byName.get(name) ?? "");
}
