import { invalid } from "../base/errors.ts";
import { quote } from "../base/messages.ts";

export type Labels = Record<string, string>;

export const OPERATORS = ["=", "==", "!=", "in", "notin", "exists", "!", "gt", "lt"] as const;
export type Operator = (typeof OPERATORS)[number];

export interface Constraint {
  Key: string;
  Operator: Operator;
  Values: string[];
}

const KEY = String.raw`[A-Za-z0-9][\w./-]{0,252}`;
const INTEGER = /^-?\d+$/;
const PREFERENCE_PREFIX = "favour_";

export const LABEL_KEY = new RegExp(`^${KEY}$`);
export const LABEL_VALUE_LENGTH_MAX = 256;
export const LABEL_KEY_HINT = "Use letters, digits and . _ / -, starting with a letter or digit.";

export function matches(labels: Labels, { Key, Operator, Values }: Constraint): boolean {
  const value = Object.hasOwn(labels, Key) ? labels[Key] : undefined;
  if (value === undefined) return Operator === "!" || Operator === "!=" || Operator === "notin";
  switch (Operator) {
    case "=":
    case "==":
    case "in":
      return Values.includes(value);
    case "!=":
    case "notin":
      return !Values.includes(value);
    case "gt":
      return INTEGER.test(value) && Number(value) > Number(Values[0]);
    case "lt":
      return INTEGER.test(value) && Number(value) < Number(Values[0]);
    case "exists":
      return true;
    case "!":
      return false;
  }
}

export function matchesAll(labels: Labels, constraints: readonly Constraint[]): boolean {
  return constraints.every((constraint) => matches(labels, constraint));
}

/** A key that starts with `favour_` ranks nodes by the rest of the key, and excludes none. */
export function isPreference({ Key }: Constraint): boolean {
  return Key.startsWith(PREFERENCE_PREFIX);
}

export function matchesRequired(labels: Labels, constraints: readonly Constraint[]): boolean {
  return constraints.every((constraint) => isPreference(constraint) || matches(labels, constraint));
}

export function preferencesOf(constraints: readonly Constraint[]): Constraint[] {
  return constraints
    .filter(isPreference)
    .map((constraint) => ({ ...constraint, Key: constraint.Key.slice(PREFERENCE_PREFIX.length) }));
}

/** @throws if the values don't suit the operator. */
export function checkConstraint(constraint: Constraint): Constraint {
  const { Operator, Values } = constraint;
  const refuse = (needs: string): Error =>
    invalid(
      `the operator ${quote(Operator)} takes ${needs}`,
      "= and != take one value, in and notin a list, gt and lt a whole number, exists and ! none.",
    );
  if (Operator === "exists" || Operator === "!") {
    if (Values.length > 0) throw refuse("no values");
  } else if (Operator === "in" || Operator === "notin") {
    if (Values.length === 0) throw refuse("at least one value");
  } else if (Values.length !== 1) {
    throw refuse("exactly one value");
  } else if ((Operator === "gt" || Operator === "lt") && !INTEGER.test(Values[0] ?? "")) {
    throw refuse("a whole number");
  }
  return constraint;
}

export const CONSTRAINTS_MAX = 64;
const SELECTOR_LENGTH_MAX = 4096;
/** A job's label may have any key. A selector writes such a key as a JSON string. */
const QUOTED_KEY = String.raw`"(?:[^"\\\p{Cc}]|\\["\\])+"`;
const ANY_KEY = `${KEY}|${QUOTED_KEY}`;
/** A comma ends a term, except between brackets or in a quoted key. */
const TERM = new RegExp(String.raw`(?:[\s!]{0,64}${QUOTED_KEY})?(?:[^,(]|\([^)]*)*`, "gu");
const PRESENCE = new RegExp(`^(!?)\\s*(${ANY_KEY})$`, "u");
const COMPARISON = new RegExp(`^(${ANY_KEY})\\s*(==|!=|=|>|<)([^=<>()]*)$`, "u");
const MEMBERSHIP = new RegExp(`^(${ANY_KEY})\\s+(in|notin)\\s*\\(([^()]+)\\)$`, "u");

/** Reads a Kubernetes label selector, such as `site in (oslo,bergen),!retired`. */
export function parseSelector(text: string): Constraint[] {
  const terms = text.slice(0, SELECTOR_LENGTH_MAX).match(TERM)?.filter(Boolean) ?? [];
  if (text.length > SELECTOR_LENGTH_MAX || terms.length > CONSTRAINTS_MAX) {
    throw invalid(
      `A selector has at most ${SELECTOR_LENGTH_MAX} characters and ${CONSTRAINTS_MAX} terms`,
      "Use fewer terms.",
    );
  }
  return terms
    .map((term) => term.trim())
    .filter((term) => term !== "")
    .map((term) => checkConstraint(parseTerm(term)));
}

function parseTerm(term: string): Constraint {
  const [, negated, present] = PRESENCE.exec(term) ?? [];
  if (present) return { Key: unquoted(present), Operator: negated ? "!" : "exists", Values: [] };

  const [, Key, sign, values = ""] = COMPARISON.exec(term) ?? MEMBERSHIP.exec(term) ?? [];
  if (!Key) {
    throw invalid(
      `${quote(term)} is not a label selector`,
      "Write terms like site=oslo, site!=oslo, site in (a,b), cores>2, camera or !camera.",
    );
  }
  const Operator = (sign === ">" ? "gt" : sign === "<" ? "lt" : sign) as Operator;
  return { Key: unquoted(Key), Operator, Values: values.split(",").map((value) => value.trim()) };
}

function unquoted(key: string): string {
  return key.startsWith('"') ? JSON.parse(key) : key;
}

/** A label's key as a selector writes it. */
export function formatLabelKey(key: string): string {
  return LABEL_KEY.test(key) ? key : JSON.stringify(key);
}

/** One term of a selector over nodes' labels. */
export function parseConstraint(text: string): Constraint {
  const [only, ...others] = parseSelector(text);
  if (only && !LABEL_KEY.test(only.Key))
    throw invalid(`${quote(only.Key)} is not a label's key`, LABEL_KEY_HINT);
  if (only && others.length === 0) return only;
  throw invalid(`${quote(text)} is not one condition`, "Give each its own entry, like site=oslo.");
}

export function formatConstraint(constraint: Constraint): string {
  const { Operator, Values } = constraint;
  const Key = formatLabelKey(constraint.Key);
  if (Operator === "exists") return Key;
  if (Operator === "!") return `!${Key}`;
  if (Operator === "in" || Operator === "notin") return `${Key} ${Operator} (${Values.join(",")})`;
  return `${Key}${Operator === "gt" ? ">" : Operator === "lt" ? "<" : Operator}${Values[0]}`;
}

/** Reads `KEY=VALUE` pairs, as flags and form fields give them. */
export function parsePairs(pairs: readonly string[]): Labels {
  return Object.fromEntries(
    pairs.map((pair) => {
      const at = pair.indexOf("=");
      if (at < 1) throw invalid(`${quote(pair)} is not KEY=VALUE`, "Write it like site=oslo.");
      return [pair.slice(0, at), pair.slice(at + 1)];
    }),
  );
}
