import { missing, wrongType } from "../errors.ts";
import { inspect } from "../inspect.ts";
import { isDeepEqual } from "./deep-equal.ts";

type Message = string | Error | undefined;
type Details = { message?: string; actual?: unknown; expected?: unknown; operator?: string };
type Outcome = { error: unknown } | undefined;

class AssertionError extends Error {
  constructor({ message, actual, expected, operator }: Details) {
    const show = (value: unknown): string => inspect(value, { depth: 8 });
    super(message ?? `${show(actual)} ${operator} ${show(expected)}`);
    Object.defineProperty(this, "name", { value: "AssertionError", writable: true });
    const generatedMessage = message === undefined;
    Object.assign(this, { generatedMessage, code: "ERR_ASSERTION", actual, expected, operator });
  }
}

function failWith(message: Message, details: Details): never {
  throw message instanceof Error ? message : new AssertionError({ ...details, message });
}

function comparison(operator: string, holds: (actual: unknown, expected: unknown) => boolean) {
  return (actual: unknown, expected: unknown, message?: Message): void => {
    if (!holds(actual, expected)) failWith(message, { actual, expected, operator });
  };
}

// biome-ignore lint/suspicious/noDoubleEquals: The loose assertions are defined by it.
const isLooselyEqual = (a: unknown, b: unknown): boolean => a == b || Object.is(a, b);

function isExpected(error: unknown, expected: unknown): boolean {
  if (expected === undefined) return true;
  if (expected instanceof RegExp) return expected.test(String(error));
  if (typeof expected === "function") {
    if (expected.prototype !== undefined && error instanceof expected) return true;
    const isClass = expected === Error || expected.prototype instanceof Error;
    return !isClass && expected(error) === true;
  }
  const names = [
    ...Object.keys(expected as object),
    ...(expected instanceof Error ? ["name", "message"] : []),
  ];
  return names.every((name) => {
    const [wanted, actual] = [expected, error].map((each) => Object(each)[name]);
    if (wanted instanceof RegExp && typeof actual === "string") return wanted.test(actual);
    return isDeepEqual(actual, wanted, true);
  });
}

function outcomeOf(run: () => unknown): Outcome {
  if (typeof run !== "function") throw wrongType("fn", "a function", run);
  try {
    run();
    return undefined;
  } catch (error) {
    return { error };
  }
}

function settled(run: Promise<unknown> | (() => Promise<unknown>)): Promise<Outcome> {
  return (typeof run === "function" ? run() : run).then(
    () => undefined,
    (error: unknown) => ({ error }),
  );
}

function expectError(operator: string, outcome: Outcome, rest: unknown[]): void {
  const [expected, message] = (
    typeof rest[0] === "string" ? [undefined, ...rest] : rest
  ) as Message[];
  const what = operator === "throws" ? "exception" : "rejection";
  if (!outcome) failWith(`Missing expected ${what}${message ? `: ${message}` : "."}`, { operator });
  if (!isExpected(outcome.error, expected))
    failWith(message, { actual: outcome.error, expected, operator });
}

function expectNoError(operator: string, outcome: Outcome, [expected]: unknown[]): void {
  if (!outcome) return;
  if (typeof expected !== "string" && !isExpected(outcome.error, expected)) throw outcome.error;
  failWith(`Got unwanted exception: ${outcome.error}`, { actual: outcome.error, operator });
}

function ok(actual: unknown, message?: Message): void {
  if (!actual) failWith(message, { actual, expected: true, operator: "==" });
}

const common = {
  ...missing("assert", "CallTracker partialDeepStrictEqual"),
  AssertionError,
  ok,
  fail: (message: Message = "Failed") => failWith(message, { operator: "fail" }),
  strictEqual: comparison("strictEqual", Object.is),
  notStrictEqual: comparison("notStrictEqual", (a, b) => !Object.is(a, b)),
  deepStrictEqual: comparison("deepStrictEqual", (a, b) => isDeepEqual(a, b, true)),
  notDeepStrictEqual: comparison("notDeepStrictEqual", (a, b) => !isDeepEqual(a, b, true)),
  match: comparison("match", (a, b) => typeof a === "string" && (b as RegExp).test(a)),
  doesNotMatch: comparison(
    "doesNotMatch",
    (a, b) => typeof a === "string" && !(b as RegExp).test(a),
  ),
  ifError(actual: unknown): void {
    if (actual === undefined || actual === null) return;
    const message = `ifError got unwanted exception: ${(actual as Error).message ?? inspect(actual)}`;
    failWith(message, { actual, expected: null, operator: "ifError" });
  },
  throws: (run: () => unknown, ...rest: unknown[]) => expectError("throws", outcomeOf(run), rest),
  doesNotThrow: (run: () => unknown, ...rest: unknown[]) =>
    expectNoError("doesNotThrow", outcomeOf(run), rest),
  rejects: async (run: Promise<unknown>, ...rest: unknown[]) =>
    expectError("rejects", await settled(run), rest),
  doesNotReject: async (run: Promise<unknown>, ...rest: unknown[]) =>
    expectNoError("doesNotReject", await settled(run), rest),
};

export const strict = Object.assign(ok.bind(undefined), common, {
  equal: common.strictEqual,
  notEqual: common.notStrictEqual,
  deepEqual: common.deepStrictEqual,
  notDeepEqual: common.notDeepStrictEqual,
});
Object.assign(strict, { strict });

export const assert = Object.assign(ok.bind(undefined), common, {
  strict,
  equal: comparison("==", isLooselyEqual),
  notEqual: comparison("!=", (a, b) => !isLooselyEqual(a, b)),
  deepEqual: comparison("deepEqual", (a, b) => isDeepEqual(a, b, false)),
  notDeepEqual: comparison("notDeepEqual", (a, b) => !isDeepEqual(a, b, false)),
});
