import type { MiddlewareHandler } from "hono";
import type * as z from "zod";
import { parseDuration } from "../../../core/base/duration.ts";
import { invalid } from "../../../core/base/errors.ts";
import { intendedWord, quote } from "../../../core/base/messages.ts";
import { flag, list, reading, text, validate } from "../../../core/jobfile/schema/fields.ts";
import { namespaceSchema } from "../../../core/jobfile/schema/job-schema.ts";
import { DEFAULT_NAMESPACE } from "../../../core/model/job-spec.ts";
import { parseSearch, type Search } from "../../../core/model/search.ts";
import { type Constraint, parseSelector } from "../../../core/model/selectors.ts";
import { requireNamespace, sees } from "../../access/caller.ts";
import type { Env, Parameter, RouteContext } from "./context.ts";

/** Refuses a likely misspelling of a known parameter. Other unknown ones pass, because clients send them. */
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

/** A parameter whose value `read` makes from all the texts that were given for it. */
function declare<T>(
  name: string,
  schema: z.ZodType,
  help: string,
  read: (values: string[]) => T,
  place: Parameter<T>["in"] = "query",
): Parameter<T> {
  const of = ({ req, var: { parameters } }: RouteContext): T => {
    if (!parameters.includes(parameter)) throw new Error(`${req.path} does not list ${name}`);
    return read(place === "query" ? (req.queries(name) ?? []) : [req.header(name) ?? ""]);
  };
  const parameter: Parameter<T> = { name, schema, help, in: place, of };
  return parameter;
}

/** An empty value counts as absent, because some clients send every parameter. */
export function parameter<T>(
  name: string,
  schema: z.ZodType<T>,
  help: string,
  place: Parameter<T>["in"] = "query",
): Parameter<T | undefined> {
  const read = ([value]: string[]): T | undefined =>
    value ? validate(schema, value, name) : undefined;
  return declare(name, schema, help, read, place);
}

/** `?follow`, `?follow=1` and `?follow=true` all mean yes. */
export function flagParameter(name: string, help: string): Parameter<boolean> {
  const read = ([value = "0"]: string[]): boolean =>
    value !== "0" && (value === "" || value === "1" || validate(flag, value, name));
  return declare(name, flag, help, read);
}

/** A list parameter, which may be repeated or comma-separated. */
export function wordsParameter<T>(name: string, word: z.ZodType<T>, help: string): Parameter<T[]> {
  return declare(name, list(word), help, (values) =>
    values
      .flatMap((value) => value.split(","))
      .filter((each) => each !== "")
      .map((each) => validate(word, each, name)),
  );
}

export const durationSchema: z.ZodType<number> = text(64).transform(reading(parseDuration));

const DEFAULT_WAIT_MS = 30_000;

export const WAIT: Parameter<number | undefined> = declare(
  "wait",
  durationSchema,
  "Answers when the job ends, or after this long (30s if empty)",
  ([value = "false"]) => {
    if (/^false$/i.test(value)) return undefined;
    return /^(true)?$/i.test(value) ? DEFAULT_WAIT_MS : validate(durationSchema, value, "wait");
  },
);

export const LABELS: Parameter<Constraint[]> = declare(
  "labels",
  list(text()),
  "Selectors, such as site=oslo",
  (values) => values.flatMap(parseSelector),
);

const searchText = text(1024);

export const SEARCH_TERMS: Parameter<Search> = declare(
  "q",
  searchText,
  "Words and selectors in any case, such as `report team=red`. A word is a part of a name or of a label's value, or a label's key",
  ([value = ""]) => parseSearch(value && validate(searchText, value, "The search")),
);

/** The value is `undefined` if the parameter is absent or `*`. */
export const NAMESPACE: Parameter<string | undefined> = declare(
  "namespace",
  namespaceSchema,
  "Without it, a list covers every namespace, and other routes use `default`",
  ([value]) => (value && value !== "*" ? validate(namespaceSchema, value, "namespace") : undefined),
);

/** Matches the requested namespace, or else every namespace that the caller may see. */
export function namespaceFilter(c: RouteContext): (namespace: string) => boolean {
  const asked = NAMESPACE.of(c);
  if (asked !== undefined) requireNamespace(c.var.caller, asked);
  return (namespace) => (asked ?? namespace) === namespace && sees(c.var.caller, namespace);
}

/** The single namespace that a change applies to. */
export function oneNamespace(c: RouteContext): string {
  if (c.req.query("namespace") === "*")
    throw invalid("namespace: must be one namespace here", "Name it.");
  const namespace = NAMESPACE.of(c) ?? DEFAULT_NAMESPACE;
  requireNamespace(c.var.caller, namespace);
  return namespace;
}
