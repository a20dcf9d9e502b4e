import type { MiddlewareHandler } from "hono";
import type * as z from "zod";
import { parseDuration } from "../../core/model/duration.ts";
import { DunlinError, invalid } from "../../core/model/errors.ts";
import type { Job } from "../../core/model/job.ts";
import { DEFAULT_NAMESPACE } from "../../core/model/job-spec.ts";
import type { Node } from "../../core/model/node.ts";
import {
  flag,
  integer,
  list,
  matching,
  reading,
  text,
  validate,
} from "../../core/model/schema/fields.ts";
import { namespaceSchema } from "../../core/model/schema/job-schema.ts";
import { type Constraint, parseSelector } from "../../core/model/selectors.ts";
import { intendedWord, listSome, quote } from "../../core/model/wording.ts";
import { requireNamespace, sees } from "../access/caller.ts";
import { nodeNamed } from "../fleet/roster.ts";
import type { LiveState } from "../state/live-state.ts";
import type { Records } from "../state/records.ts";
import type { Env, Parameter, RouteContext } from "./context.ts";
import type { Listing } from "./replies/index.ts";

const PAGE_SIZE = { usual: 100, max: 1000 };

/** Clients send parameters that mean nothing here, but a slip for one that does must not pass. */
export function refuseMisspelt(parameters: Parameter<unknown>[]): MiddlewareHandler<Env> {
  const known = [
    ...new Set(parameters.filter((each) => each.in === "query").map(({ name }) => name)),
  ];
  return (c, next) => {
    for (const name of Object.keys(c.req.query())) {
      const intended = known.includes(name) ? undefined : intendedWord(name, known);
      if (intended)
        throw invalid(`${quote(name)} is not a known parameter`, `Did you mean ${intended}?`);
    }
    return next();
  };
}

function declare<T>(facts: Omit<Parameter<T>, "of">, read: (values: string[]) => T): Parameter<T> {
  const parameter: Parameter<T> = {
    ...facts,
    of({ req, var: { parameters } }) {
      if (!parameters.includes(parameter))
        throw new Error(`${req.path} does not list ${facts.name}`);
      return read(
        facts.in === "query" ? (req.queries(facts.name) ?? []) : [req.header(facts.name) ?? ""],
      );
    },
  };
  return parameter;
}

/** An empty one counts as absent, since some clients send them all. */
export function parameter<T>(
  name: string,
  schema: z.ZodType<T>,
  help: string,
  place: Parameter<T>["in"] = "query",
): Parameter<T | undefined> {
  return declare({ name, schema, help, in: place }, ([value]) =>
    value ? validate(schema, value, name) : undefined,
  );
}

/** `?follow`, `?follow=1` and `?follow=true` all mean yes. */
export function flagParameter(name: string, help: string): Parameter<boolean> {
  return declare(
    { name, schema: flag, help, in: "query" },
    ([value = "0"]) =>
      value !== "0" && (value === "" || value === "1" || validate(flag, value, name)),
  );
}

/** It may be repeated, or have commas between its words. */
export function wordsParameter<T>(name: string, word: z.ZodType<T>, help: string): Parameter<T[]> {
  return declare({ name, schema: list(word), help, in: "query" }, (values) =>
    values
      .flatMap((value) => value.split(","))
      .filter((each) => each !== "")
      .map((each) => validate(word, each, name)),
  );
}

export const durationSchema: z.ZodType<number> = text(64).transform(reading(parseDuration));

const USUAL_WAIT_MS = 30_000;

export const WAIT: Parameter<number | undefined> = declare(
  {
    name: "wait",
    schema: durationSchema,
    help: "Answers when the job ends, or after this long (30s if empty)",
    in: "query",
  },
  ([value = "false"]) => {
    if (/^false$/i.test(value)) return undefined;
    return /^(true)?$/i.test(value) ? USUAL_WAIT_MS : validate(durationSchema, value, "wait");
  },
);

export const LABELS: Parameter<Constraint[]> = declare(
  { name: "labels", schema: list(text()), help: "Selectors, such as site=oslo", in: "query" },
  (values) => values.flatMap(parseSelector),
);

/** Gives `undefined` for all of them too. */
export const NAMESPACE: Parameter<string | undefined> = declare(
  {
    name: "namespace",
    schema: namespaceSchema,
    help: "For a list, all by default. Otherwise, default",
    in: "query",
  },
  ([value]) => (value && value !== "*" ? validate(namespaceSchema, value, "namespace") : undefined),
);

/** Lets through the namespace that is asked for, or else all that the caller may see. */
export function namespaceFilter(c: RouteContext): (namespace: string) => boolean {
  const asked = NAMESPACE.of(c);
  if (asked !== undefined) requireNamespace(c.var.caller, asked);
  return (namespace) => (asked ?? namespace) === namespace && sees(c.var.caller, namespace);
}

/** The namespace that a change is for. */
export function oneNamespace(c: RouteContext): string {
  if (c.req.query("namespace") === "*")
    throw invalid("namespace: must be one namespace here", "Name it.");
  const namespace = NAMESPACE.of(c) ?? DEFAULT_NAMESPACE;
  requireNamespace(c.var.caller, namespace);
  return namespace;
}

export interface Paging {
  limit: number;
  after: string | undefined;
  reverse: boolean;
}

const tokenSchema = matching(/^[\w-]{1,400}$/, "a page's token", "Pass NextToken as it came.");

const LIMIT = parameter(
  "limit",
  integer(0, 2 ** 32),
  `Of a page: ${PAGE_SIZE.usual}, and at most ${PAGE_SIZE.max}`,
);
const NEXT_TOKEN = parameter("next_token", tokenSchema, "From the page before");
const REVERSE = flagParameter("reverse", "Turns the order round");
export const PAGING: Parameter<unknown>[] = [LIMIT, NEXT_TOKEN, REVERSE];

export function pagingParams(c: RouteContext): Paging {
  const limit = LIMIT.of(c) || PAGE_SIZE.usual;
  const token = NEXT_TOKEN.of(c);
  const after = token && Buffer.from(token, "base64url").toString("latin1");
  if (after !== undefined && !/^@[\x20-\x7e]*$/.test(after)) {
    throw invalid("next_token: is not a page's token", "Pass NextToken as it came.");
  }
  return {
    limit: Math.min(limit, PAGE_SIZE.max),
    after: after?.slice(1),
    reverse: REVERSE.of(c),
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

export function listing<T>(c: RouteContext, all: readonly T[]): Listing<T> {
  const { items, token } = pageOf(all, pagingParams(c));
  return { Items: items, NextToken: token };
}

const idSchema = text(1024);

/** The `:id` in the path. */
export function idOf(c: RouteContext): string {
  return validate(idSchema, c.req.param("id"), "The name or ID");
}

/** The node in the path, by its name or the start of it. */
export function nodeParam(c: RouteContext, state: LiveState): Node {
  const name = idOf(c);
  const ids = state.node(name) ? [name] : state.nodeIds().filter((id) => id.startsWith(name));
  if (ids.length > 1) {
    const message = `Several nodes start with ${quote(name)}: ${listSome(ids, 5)}`;
    throw new DunlinError("BadRequest", message, "Give more of the name.");
  }
  return nodeNamed(state, ids[0] ?? name);
}

export function jobNamedBy(c: RouteContext, records: Records, reference: string): Promise<Job> {
  const namespace = NAMESPACE.of(c) ?? DEFAULT_NAMESPACE;
  return records.findJob(reference, namespace, ({ spec }) => sees(c.var.caller, spec.Namespace));
}

const JOB_VERSION = parameter(
  "job_version",
  integer(0, Number.MAX_SAFE_INTEGER),
  "By default the latest",
);
export const ONE_JOB: Parameter<unknown>[] = [NAMESPACE, JOB_VERSION];

/** The job in the path, at the version asked for here or in `job_version`. */
export async function jobParam(c: RouteContext, records: Records, asked = 0): Promise<Job> {
  const reference = idOf(c);
  const latest = await jobNamedBy(c, records, reference);
  const version = asked || JOB_VERSION.of(c) || latest.version;
  const job = await records.jobVersion(latest, version);
  if (job) return job;
  throw new DunlinError(
    "NotFound",
    `The job has no version ${version}`,
    `The latest is ${latest.version}. Old ones are removed after a time.`,
  );
}
