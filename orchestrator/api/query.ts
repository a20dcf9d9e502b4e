import type { MiddlewareHandler } from "hono";
import type { z } from "zod";
import { parseDuration } from "../../core/model/duration.ts";
import { DunlinError, invalid } from "../../core/model/errors.ts";
import { DEFAULT_NAMESPACE, type Job } from "../../core/model/job.ts";
import {
  flag,
  integer,
  matching,
  reading,
  text,
  validate,
} from "../../core/model/schema/fields.ts";
import { namespaceSchema } from "../../core/model/schema/job-schema.ts";
import { type Constraint, parseSelector } from "../../core/model/selectors.ts";
import { intendedWord, quote } from "../../core/model/wording.ts";
import type { Records } from "../state/records.ts";
import type { Env, RouteContext } from "./context.ts";

const PAGE_SIZE = { usual: 100, max: 1000 };

const PARAMS =
  `all_job_versions event_type execution_id filter-approval filter-status follow format include
  job_version labels limit namespace next_token order_by reason reverse since stream tail wait`.split(
    /\s+/,
  );

/** Clients send parameters that mean nothing here, but a slip for one that does must not pass. */
export const refuseMisspeltParams: MiddlewareHandler<Env> = (c, next) => {
  for (const name of Object.keys(c.req.query())) {
    const intended = PARAMS.includes(name) ? undefined : intendedWord(name, PARAMS);
    if (intended)
      throw invalid(`${quote(name)} is not a known parameter`, `Did you mean ${intended}?`);
  }
  return next();
};

/** A query parameter. An empty one counts as absent, since some clients send them all. */
export function param<T>(c: RouteContext, name: string, schema: z.ZodType<T>): T | undefined {
  const value = c.req.query(name);
  return value ? validate(schema, value, name) : undefined;
}

/** `?follow`, `?follow=1` and `?follow=true` all mean yes. */
export function flagParam(c: RouteContext, name: string): boolean {
  const value = c.req.query(name);
  if (value === undefined || value === "0") return false;
  return value === "" || value === "1" || validate(flag, value, name);
}

export const durationSchema: z.ZodType<number> = text(64).transform(reading(parseDuration));

export function labelsParam(c: RouteContext): Constraint[] {
  return (c.req.queries("labels") ?? []).flatMap(parseSelector);
}

/** The namespace to list, or `undefined` for all of them. */
export function namespaceParam(c: RouteContext): string | undefined {
  return c.req.query("namespace") === "*" ? undefined : param(c, "namespace", namespaceSchema);
}

export interface Paging {
  limit: number;
  after: string | undefined;
  reverse: boolean;
}

const tokenSchema = matching(/^[\w-]{1,400}$/, "a page's token", "Pass NextToken as it came.");

export function pagingParams(c: RouteContext): Paging {
  const limit = param(c, "limit", integer(0, 2 ** 32)) || PAGE_SIZE.usual;
  const token = param(c, "next_token", tokenSchema);
  const after = token && Buffer.from(token, "base64url").toString("latin1");
  if (after !== undefined && !/^@[\x20-\x7e]*$/.test(after)) {
    throw invalid("next_token: is not a page's token", "Pass NextToken as it came.");
  }
  return {
    limit: Math.min(limit, PAGE_SIZE.max),
    after: after?.slice(1),
    reverse: param(c, "reverse", flag) ?? c.req.query("reverse") === "",
  };
}

/** Never empty, even at the very start: an empty token means that there is no next page. */
export function pageToken(cursor: string | undefined): string {
  return Buffer.from(`@${cursor ?? ""}`).toString("base64url");
}

/** One page of a list that is already in memory and in order. */
export function pageOf<T>(
  items: readonly T[],
  { limit, after, reverse }: Paging,
): { items: T[]; token: string } {
  const start = Math.max(0, Number(after) || 0);
  const end = start + limit;
  return {
    items: (reverse ? items.toReversed() : items).slice(start, end),
    token: end < items.length ? pageToken(String(end)) : "",
  };
}

/** The job in the path, at the version asked for here or in `job_version`. */
export async function jobParam(c: RouteContext, records: Records, asked = 0): Promise<Job> {
  const reference = validate(text(1024), c.req.param("id"), "The job");
  const latest = await records.findJob(reference, namespaceParam(c) ?? DEFAULT_NAMESPACE);
  const version =
    asked || param(c, "job_version", integer(0, Number.MAX_SAFE_INTEGER)) || latest.version;
  const job = await records.jobVersion(latest, version);
  if (job) return job;
  throw new DunlinError(
    "NotFound",
    `The job has no version ${version}`,
    `The latest is ${latest.version}.`,
  );
}
