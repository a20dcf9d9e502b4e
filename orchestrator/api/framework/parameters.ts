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

/** An empty value counts as absent, because some clients send every parameter. */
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

/** A list parameter, which may be repeated or comma-separated. */
export function wordsParameter<T>(name: string, word: z.ZodType<T>, help: string): Parameter<T[]> {
  return declare({ name, schema: list(word), help, in: "query" }, (values) =>
    values
      .flatMap((value) => value.split(","))
      .filter((each) => each !== "")
      .map((each) => validate(word, each, name)),
  );
}

export const durationSchema: z.ZodType<number> = text(64).transform(reading(parseDuration));

const DEFAULT_WAIT_MS = 30_000;

export const WAIT: Parameter<number | undefined> = declare(
  {
    name: "wait",
    schema: durationSchema,
    help: "Answers when the job ends, or after this long (30s if empty)",
    in: "query",
  },
  ([value = "false"]) => {
    if (/^false$/i.test(value)) return undefined;
    return /^(true)?$/i.test(value) ? DEFAULT_WAIT_MS : validate(durationSchema, value, "wait");
  },
);

export const LABELS: Parameter<Constraint[]> = declare(
  { name: "labels", schema: list(text()), help: "Selectors, such as site=oslo", in: "query" },
  (values) => values.flatMap(parseSelector),
);

const searchText = text(1024);

export const SEARCH_TERMS: Parameter<Search> = declare(
  {
    name: "q",
    schema: searchText,
    help: "Words and selectors in any case, such as `report team=red`. A word is a part of a name or of a label's value, or a label's key",
    in: "query",
  },
  ([value = ""]) => parseSearch(value && validate(searchText, value, "The search")),
);

/** The value is `undefined` if the parameter is absent or `*`. */
export const NAMESPACE: Parameter<string | undefined> = declare(
  {
    name: "namespace",
    schema: namespaceSchema,
    help: "Without it, a list covers every namespace, and other routes use `default`",
    in: "query",
  },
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
