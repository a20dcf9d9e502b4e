import * as z from "zod";
import { parseDuration } from "../../base/duration.ts";
import { DunlinError } from "../../base/errors.ts";
import { intendedWord, quote, suggest } from "../../base/messages.ts";
import { DocumentError, formatPath, type Path } from "../../base/problems.ts";
import { tidyAmount, withoutExponent } from "../../base/units.ts";
import { outlined } from "./json-schema.ts";

/** Building blocks for schemas that read hand-written input and explain their errors. */

const ENTRIES_MAX = 256;

/**
 * `under` is where the value is in its document.
 * @throws a {@link DocumentError} that names each wrong field.
 */
export function validate<T>(
  schema: z.ZodType<T>,
  value: unknown,
  subject: string,
  under: Path = [],
): T {
  const result = schema.safeParse(value, { reportInput: true });
  if (result.success) return result.data;
  throw new DocumentError(
    result.error.issues.map((issue) => {
      const { problem, hint } = explain(issue);
      const message = `${formatPath(issue.path) || subject}: ${problem}`;
      return { message, hint, path: [...under, ...issue.path] };
    }),
  );
}

const SHAPES: Record<string, { name: string; hint: string }> = {
  record: { name: "a map", hint: "Write it as {KEY: value}." },
  array: { name: "a list", hint: "Write it as [a, b], or with a dash before each entry." },
  string: { name: "text", hint: "Give one value, in quotes if it is empty or has symbols in it." },
};

function kindOf(value: unknown): string {
  if (value === null) return "empty";
  return Array.isArray(value) ? "a list" : typeof value === "object" ? "a map" : "text";
}

function explain(issue: z.core.$ZodIssue): { problem: string; hint: string } {
  if (issue.code === "custom") return { problem: issue.message, hint: String(issue.params?.hint) };
  if (issue.input === undefined) {
    return { problem: "is missing", hint: `Add ${String(issue.path.at(-1) ?? "it")}.` };
  }
  if (issue.code === "invalid_type") {
    const { name, hint } = SHAPES[issue.expected] ?? { name: issue.expected, hint: "Correct it." };
    return { problem: `must be ${name}, not ${kindOf(issue.input)}`, hint };
  }
  if (issue.code === "too_big") {
    const unit = issue.origin === "array" ? "entries" : "characters";
    return { problem: `has more than ${issue.maximum} ${unit}`, hint: "Shorten it." };
  }
  if (issue.code === "too_small") return { problem: "is empty", hint: "Fill it in." };
  return { problem: issue.message, hint: "Correct that field." };
}

export function addProblem(
  context: z.RefinementCtx,
  message: string,
  hint: string,
  path: PropertyKey[] = [],
): never {
  context.addIssue({ code: "custom", message, path, params: { hint }, continue: false });
  return z.NEVER;
}

/** Lets a schema use a plain function that throws {@link DunlinError}. */
export function reading<In, Out>(
  read: (value: In) => Out,
): (value: In, context: z.RefinementCtx) => Out {
  return (value, context) => {
    try {
      return read(value);
    } catch (error) {
      if (!(error instanceof DunlinError)) throw error;
      return addProblem(context, error.message, error.hint);
    }
  };
}

/** Parses a part whose schema depends on the data, and reports its problems under `path`. */
export function parsePart<T>(
  schema: z.ZodType<T>,
  value: unknown,
  context: z.RefinementCtx,
  path: PropertyKey[] = [],
): T {
  const result = schema.safeParse(value, { reportInput: true });
  if (result.success) return result.data;
  for (const issue of result.error.issues) {
    const issuePath = [...path, ...issue.path];
    context.addIssue({ ...issue, path: issuePath, continue: false } as z.core.$ZodRawIssue);
  }
  return z.NEVER;
}

export function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Wrong names that Bacalhau's docs show, and that are too far from the right ones to pass for typos. */
const MISNAMED_FIELDS = new Map([
  ["inputs", "InputSources"],
  ["outputs", "ResultPaths"],
  ["resourcesconfig", "Resources"],
  ["path", "SourcePath"],
]);

function suggestField(typed: string, known: readonly string[]): string {
  // A TPU or an NPU is one letter from CPU, and a job that took that advice would run without it.
  if (known.includes("Custom") && (/^.pu$/i.test(typed) || !intendedWord(typed, known)))
    return `Use one of: ${known.join(", ")}. A custom resource is written like Custom: {tpu: 1}.`;
  const meant = MISNAMED_FIELDS.get(typed.toLowerCase());
  return suggest(meant && known.includes(meant) ? meant : typed, known);
}

/** A map with known keys, in any case. `null` and `""` mean absent; an unknown key is an error. */
export function fields<Shape extends z.ZodRawShape>(
  shape: Shape,
  ignored: readonly string[] = [],
): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const known = Object.keys(shape);
  const spelling = new Map([...known, ...ignored].map((key) => [key.toLowerCase(), key]));
  const schema = z.preprocess((value, context) => {
    if (value === undefined) return value;
    if (!isMap(value)) {
      const example = known
        .slice(0, 4)
        .map((key) => `${key}: …`)
        .join(", ");
      return addProblem(
        context,
        `must be a map, not ${kindOf(value)}`,
        `Write it as {${example}}.`,
      );
    }
    const respelt: Record<string, unknown> = {};
    for (const [typed, entry] of Object.entries(value).slice(0, ENTRIES_MAX)) {
      const key = spelling.get(typed.toLowerCase());
      if (key === undefined)
        addProblem(context, "is not a known field", suggestField(typed, known), [typed]);
      else if (key in respelt) addProblem(context, "is given twice", "Keep one of them.", [typed]);
      else respelt[key] = entry === null || entry === "" ? undefined : entry;
    }
    return respelt;
  }, z.object(shape));
  return outlined(schema, (writer) => {
    const { properties, ...rest } = writer.objectOf(shape);
    const passed = writer.isLenient ? ignored.map((key) => [key, { doNotSuggest: true }]) : [];
    return {
      ...rest,
      properties: { ...properties, ...Object.fromEntries(passed) },
      additionalProperties: false,
    };
  });
}

function asText(value: unknown): unknown {
  return typeof value === "number" || typeof value === "boolean" ? String(value) : value;
}

/** Text as it was typed. */
export function text(lengthMax = 4096): z.ZodType<string> {
  const schema = z
    .preprocess(asText, z.string().max(lengthMax))
    .transform((value, context) =>
      value.includes("\0") ? addProblem(context, "contains a NUL character", "Remove it.") : value,
    );
  return outlined(schema, ({ isLenient }) => ({
    type: isLenient ? ["string", "number", "boolean"] : "string",
  }));
}

export function matching(pattern: RegExp, what: string, hint: string): z.ZodType<string> {
  return text().transform((value, context) =>
    pattern.test(value.trim())
      ? value.trim()
      : addProblem(context, `${quote(value)} is not ${what}`, hint),
  );
}

export function integer(min: number, max: number): z.ZodType<number> {
  const schema = text().transform((value, context) => {
    const number = /^\s*[+-]?\d+(\.0+)?\s*$/.test(withoutExponent(value))
      ? Number(value)
      : Number.NaN;
    if (number >= min && number <= max) return number;
    return addProblem(
      context,
      `${quote(value)} is not a whole number from ${min} to ${max}`,
      "Use digits only, within that range.",
    );
  });
  return outlined(schema, () => ({ type: "integer", minimum: min, maximum: max }));
}

/** One of the given words, in any case. */
export function oneOf<const Word extends string>(words: readonly Word[]): z.ZodType<Word> {
  const schema = text().transform(
    (value, context) =>
      words.find((word) => word.toLowerCase() === value.trim().toLowerCase()) ??
      addProblem(context, `${quote(value)} is not a known value`, suggest(value, words)),
  );
  return outlined(schema, () => ({ type: "string", enum: words }));
}

export function checkDuration(typed: string): string {
  parseDuration(typed);
  return tidyAmount(typed).replace(/[\d.]$/, "$&s");
}

/** A duration, which keeps the units that it was typed in. */
export const duration: z.ZodType<string> = text(64).transform(reading(checkDuration));

export const flag: z.ZodType<boolean> = outlined(
  matching(/^(true|false|yes|no)$/i, "true or false", "Write true or false.").transform((word) =>
    /^(true|yes)$/i.test(word),
  ),
  () => ({ type: "boolean" }),
);

export function list<T>(item: z.ZodType<T>, lengthMax = ENTRIES_MAX): z.ZodType<T[]> {
  return boundedList(item, 0, lengthMax).default([]);
}

/** The length is checked first, so that a long list costs nothing. */
export function boundedList<T>(
  item: z.ZodType<T>,
  minItems: number,
  maxItems: number,
): z.ZodType<T[]> {
  const schema = z.array(z.unknown()).min(minItems).max(maxItems).pipe(z.array(item));
  return outlined(schema, (writer) => ({
    type: "array",
    items: writer.of(item),
    minItems,
    maxItems,
  }));
}

/** One of two schemas, chosen by a test. Unlike a union, it reports only that schema's errors. */
export function either<A, B>(
  isFirst: (value: unknown) => boolean,
  first: z.ZodType<A>,
  second: z.ZodType<B>,
): z.ZodType<A | B> {
  const schema = z
    .unknown()
    .transform((value, context) =>
      parsePart<A | B>(isFirst(value) ? first : second, value, context),
    );
  return outlined(schema, (writer) => ({ anyOf: [writer.of(first), writer.of(second)] }));
}

/** A map whose keys are the user's own, so their case is kept. */
export function textMap<Value = string>(
  keyPattern: RegExp,
  keyHint: string,
  value: z.ZodType<Value> = text() as z.ZodType<Value>,
): z.ZodType<Record<string, Value>> {
  return z
    .preprocess(
      (map, context) => {
        if (!isMap(map)) return map;
        const entries = Object.entries(map);
        if (entries.length > ENTRIES_MAX) {
          return addProblem(context, `has more than ${ENTRIES_MAX} entries`, "Use fewer.");
        }
        for (const [key] of entries) {
          const isUsable = keyPattern.test(key) && key !== "__proto__";
          if (!isUsable) addProblem(context, `${quote(key)} can't be a key`, keyHint);
        }
        return Object.fromEntries(entries.map(([key, entry]) => [key, entry ?? ""]));
      },
      z.record(z.string(), value),
    )
    .default({});
}

/** A map whose keys are only shown and compared, so they may be any line of text. */
export function freeTextMap<Value = string>(
  value?: z.ZodType<Value>,
): z.ZodType<Record<string, Value>> {
  return textMap(
    /^(?!\s)[^\p{Cc}\p{Cs}]{1,253}(?<!\s)$/u,
    "Use up to 253 characters on one line, with no space at either end.",
    value,
  );
}
