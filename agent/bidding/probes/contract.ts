import { KiB } from "../../../core/base/units.ts";
import type { BidRequest } from "../strategies.ts";

/** A probe's request and answer, in a form that suits both versions of Bacalhau's contract. */

export const ANSWER_BYTES_MAX = 64 * KiB;
const REASON_LENGTH_MAX = 500;
const UNREADABLE = 'its answer does not end with JSON like {"shouldBid": true}';

export interface ProbeAnswer {
  shouldBid?: boolean;
  shouldWait?: boolean;
  reason?: string;
}

/** @throws if the probe could not be called, or its answer could not be parsed. */
export type Probe = (question: Question, signal: AbortSignal) => Promise<ProbeAnswer>;

export type Question = Record<string, unknown>;

export function questionFor(request: BidRequest): Question {
  const { assignment, task, tasks, nodeName, callback, isDryRun } = request;
  const { execution, spec } = assignment;
  // A probe that looks only at the first task must still see each of them.
  const Tasks = [task, ...tasks.filter((each) => each !== task)];
  return {
    Job: { ID: execution.jobId, Version: execution.jobVersion, ...spec, Tasks },
    node_id: nodeName,
    job_id: execution.jobId,
    execution_id: execution.executionId,
    spec: task,
    callback,
    dry_run: isDryRun,
  };
}

/**
 * Parses the whole text, or else its last line. Keys are case-insensitive, as in Go.
 * @throws if the text looks like a malformed answer, because a misread no must not become a yes.
 */
export function parseAnswer(text: string): ProbeAnswer | undefined {
  const trimmed = text.trim();
  let fields = fieldsIn(trimmed) ?? fieldsIn(trimmed.slice(trimmed.lastIndexOf("\n") + 1));
  // Bacalhau's older callback wraps its decision in `response`.
  if (fields?.has("response")) fields = fieldsOf(fields.get("response"));
  const [shouldBid, shouldWait] = ["shouldbid", "shouldwait"].map((name) => {
    const value = fields?.get(name) ?? "";
    // As text, `[true]` would be a yes and `[]` no answer.
    if (typeof value === "object") throw new Error(UNREADABLE);
    const word = String(value).toLowerCase();
    if (!/^(true|false|)$/.test(word)) throw new Error(UNREADABLE);
    return word === "" ? undefined : word === "true";
  });
  if (shouldBid === undefined && shouldWait === undefined && /should_?(bid|wait)/i.test(text))
    throw new Error(UNREADABLE);
  if (!fields) return undefined;
  const reason = fields.get("reason");
  return {
    shouldBid,
    shouldWait,
    reason: typeof reason === "string" ? oneLine(reason) : undefined,
  };
}

function fieldsIn(json: string): Map<string, unknown> | undefined {
  try {
    return fieldsOf(JSON.parse(json));
  } catch {
    return undefined;
  }
}

export function oneLine(text: string): string | undefined {
  return (
    text
      .replace(/[\s\p{Cc}]+/gu, " ")
      .trim()
      .slice(0, REASON_LENGTH_MAX) || undefined
  );
}

function fieldsOf(value: unknown): Map<string, unknown> {
  const entries = typeof value === "object" ? Object.entries(value ?? {}) : [];
  return new Map(entries.map(([key, each]) => [key.toLowerCase().replaceAll("_", ""), each]));
}
