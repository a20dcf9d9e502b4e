import { invalid } from "../base/errors.ts";
import { quote } from "../base/messages.ts";
import { type Constraint, LABEL_KEY, type Labels, matches, parseConstraint } from "./selectors.ts";

/** A job or a node, as a search sees it. */
export interface Searchable {
  name: string;
  id?: string;
  labels: Labels;
}

export type Search = (item: Searchable) => boolean;

const TERMS_MAX = 32;
const HINT =
  'Write words and selectors such as gpu, site=oslo, cores>2, !retired or site in (oslo,bergen). Put other text in "quotes".';

const KEY = String.raw`[a-z0-9][\w./-]*`;
const TERM = new RegExp(
  [
    String.raw`(?:(?<bareKey>[^\s,"=!<>]+)|"(?<quotedKey>[^"]+)")\s*(?<sign>==|!=|=)\s*(?:"(?<quotedValue>[^"]*)"?|(?<value>[^\s,]*))`,
    String.raw`(?<selector>${KEY}\s*[<>]\s*[^\s,]*|${KEY}\s+(?:in|notin)\s*\([^)]*\)?|!${KEY}(?![^\s,]))`,
    `"(?<phrase>[^"]*)"?`,
    String.raw`[^\s,]+`,
  ].join("|"),
  "g",
);

/**
 * Reads what people type into a search box: words and label selectors, with spaces or commas between
 * them. Every term must match, and case does not matter.
 * @throws if a selector is incomplete.
 */
export function parseSearch(text: string): Search {
  const whole = text.trim().toLowerCase();
  const found = [...whole.matchAll(TERM)];
  if (found.length > TERMS_MAX)
    throw invalid(`A search has at most ${TERMS_MAX} terms`, "Use fewer terms.");
  const terms = found.map(readTerm);
  // A name may look like a selector, as "made in (2020)" does.
  return (item) => terms.every((term) => term(item)) || item.name.toLowerCase().includes(whole);
}

/** The search that finds everything with this label. */
export function searchForLabel(key: string, value: string): string {
  const quoted = (text: string): string => `"${text.replaceAll('"', "'")}"`;
  return `${LABEL_KEY.test(key) ? key : quoted(key)}=${/[\s,"]|^=/.test(value) ? quoted(value) : value}`;
}

function readTerm({ 0: word, groups = {} }: RegExpExecArray): Search {
  const { bareKey, quotedKey, sign, quotedValue, value = "", selector, phrase } = groups;
  const key = bareKey ?? quotedKey;
  if (key)
    return byLabel({
      Key: key,
      Operator: sign === "!=" ? "!=" : "=",
      Values: [comparable(quotedValue ?? value)],
    });
  if (!selector) return byWord(phrase ?? word);
  try {
    return byLabel(parseConstraint(selector));
  } catch {
    throw invalid(`${quote(selector)} is not a label selector`, HINT);
  }
}

function byWord(word: string): Search {
  return ({ name, id, labels }) =>
    name.toLowerCase().includes(word) ||
    id?.startsWith(word) === true ||
    Object.entries(labels).some(
      ([key, value]) => key.toLowerCase() === word || value.toLowerCase().includes(word),
    );
}

function byLabel(constraint: Constraint): Search {
  const { Key } = constraint;
  const isNegation = matches({}, constraint);
  const holds = (key: string, labels: Labels): boolean =>
    matches({ [Key]: comparable(labels[key] ?? "") }, constraint);
  return ({ labels }) => {
    // Two labels may differ only in case, as GPU and gpu do.
    const keys = Object.keys(labels).filter((key) => comparable(key) === Key);
    return keys[isNegation ? "every" : "some"]((key) => holds(key, labels));
  };
}

/** A quoted key or value can't hold a double quote, so a single one stands for it. */
function comparable(value: string): string {
  return value.toLowerCase().replaceAll('"', "'");
}
