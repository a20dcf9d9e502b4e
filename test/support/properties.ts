import fc from "fast-check";
import { expect, test } from "vitest";
import { DunlinError } from "../../core/base/errors.ts";

/** Vitest loads this before each test file, so every use of fast-check has the same seed. */

function wholeNumberIn(variable, fallback) {
  const typed = process.env[variable] || `${fallback}`;
  if (/^[1-9]\d*$/.test(typed)) return Number(typed);
  throw new Error(`${variable} must be a whole number above 0, not ${typed}`);
}

const numRuns = wholeNumberIn("PROPERTY_RUNS", 100);
fc.configureGlobal({ seed: wholeNumberIn("PROPERTY_SEED", 1), numRuns });

/** For a property that needs more runs than most, or can afford fewer. */
export const effort = (factor) => ({ numRuns: Math.ceil(numRuns * factor) });

/** A test that `check` passes for all values of the arbitraries. */
export function property(name, arbitraries, check, factor = 5) {
  const holds = async (...values) => void (await check(...values));
  test(name, () => {
    expect.hasAssertions();
    return fc.assert(fc.asyncProperty(...arbitraries, holds), effort(factor));
  });
}

/** What `read` gives, or nothing if it refuses with the product's own error and a hint. */
export function unlessRefused(read, Refusal = DunlinError) {
  const accept = (error) => {
    if (!(error instanceof Refusal)) throw error;
    expect(error.hint ?? error.failure?.hint ?? error.message).toMatch(/\w/);
    expect(error.message).not.toMatch(/\[object Object]/);
  };
  try {
    const result = read();
    return result instanceof Promise ? result.catch(accept) : result;
  } catch (error) {
    return accept(error);
  }
}

export const anyText = fc.string({ unit: "binary" });
export const bytes = (maxLength) =>
  fc.uint8Array({ maxLength, size: "max" }).map((array) => Buffer.from(array));

/** Text made of a grammar's own tokens, which gets further into a parser than random text. */
export const soup = (...tokens) => fc.string({ unit: fc.constantFrom(...tokens) });
export const joined = (...parts) => fc.tuple(...parts).map((values) => values.join(""));

function edited(whole, item, rebuild) {
  const edit = fc.tuple(fc.nat(), fc.nat(1), fc.array(item, { maxLength: 1 }));
  return fc.tuple(whole, fc.array(edit, { minLength: 1, maxLength: 3 })).map(([value, edits]) => {
    const items = [...value];
    for (const [at, removed, added] of edits)
      items.splice(at % (items.length + 1), removed, ...added);
    return rebuild(items);
  });
}

const SLIPS = fc.constantFrom(..."0a.,:/-_=%@*![](){}<>\"'\\# \n\0é\u202f😀");

/** A good input with up to three characters added, dropped or changed. */
export const mistyped = (text) => edited(text, SLIPS, (characters) => characters.join(""));
export const damaged = (whole) => edited(whole, fc.nat(255), (items) => Buffer.from(items));

/** A good document with one value, at any depth, replaced or removed. */
export function misfilled(document) {
  const pathsIn = (value) =>
    Object.entries(typeof value === "object" ? (value ?? {}) : {}).flatMap(([key, child]) => [
      [key],
      ...pathsIn(child).map((path) => [key, ...path]),
    ]);
  const odd = fc.constantFrom(undefined, "", -1, 2 ** 53, [[]], { toString: 1, valueOf: 1 });
  const value = fc.oneof(odd, fc.jsonValue({ maxDepth: 2 }), fc.constant(mistyped));
  return fc.tuple(document, fc.nat(), value).chain(([original, index, chosen]) => {
    const paths = pathsIn(original);
    const path = paths[index % paths.length];
    const parentIn = (root) => path.slice(0, -1).reduce((parent, key) => parent[key], root);
    const was = JSON.stringify(parentIn(original)[path.at(-1)] ?? "").replace(/^"|"$/g, "");
    return (chosen === mistyped ? mistyped(fc.constant(was)) : fc.constant(chosen)).map((now) => {
      const copy = structuredClone(original);
      parentIn(copy)[path.at(-1)] = now;
      return copy;
    });
  });
}

/** A function that cuts a buffer into chunks, some of them empty. */
export const chunking = fc.array(fc.nat(40), { maxLength: 30 }).map((sizes) => (buffer) => {
  let at = 0;
  const chunks = sizes.map((size) => {
    at += size;
    return buffer.subarray(at - size, at);
  });
  return [...chunks, buffer.subarray(at)];
});

export async function collect(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}
