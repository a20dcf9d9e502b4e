import assert from "node:assert";
import strict from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";
import { showAll } from "./lib/show.mjs";

const ring = () => {
  const node = {};
  return Object.assign(node, { next: node });
};
const fail = () => {
  throw Object.assign(new TypeError("bad input"), { code: "E_BAD" });
};
const holds = (check) => {
  try {
    return check() ?? true;
  } catch (error) {
    return error.code;
  }
};

for (const [a, b] of [
  [1, "1"],
  [0, -0],
  [Number.NaN, Number.NaN],
  [null, undefined],
  [
    [1, [2]],
    [1, ["2"]],
  ],
  [{ a: undefined }, {}],
  [
    { a: 1, b: 2 },
    { b: 2, a: 1 },
  ],
  [[], {}],
  [new Array(1), [undefined]],
  [Object.create(null), {}],
  [new Date(1), new Date(2)],
  [/a/g, /a/i],
  [new Set([1, { a: 1 }]), new Set([{ a: 1 }, 1])],
  [new Map([["a", 1]]), new Map([["a", 2]])],
  [Buffer.from("a"), Uint8Array.of(97)],
  [Uint8Array.of(1).buffer, Uint8Array.of(2).buffer],
  [new Error("a"), new Error("b")],
  [new URL("http://a"), new URL("http://b")],
  [ring(), ring()],
])
  console.log(
    isDeepStrictEqual(a, b),
    ...[assert.equal, assert.deepEqual, strict.equal, strict.notDeepEqual].map((check) =>
      holds(() => check(a, b)),
    ),
  );

await showAll(
  () => assert(0),
  () => assert.ok(false, new RangeError("own")),
  () => assert.match("abc", /b/),
  () => assert.doesNotMatch("abc", /b/),
  () => assert.ifError(new Error("a")),
  () =>
    [
      TypeError,
      /bad/,
      { code: "E_BAD", message: /input/ },
      () => true,
      RangeError,
      { code: "E" },
    ].map((expected) => holds(() => assert.throws(fail, expected))),
  () => assert.throws(() => {}),
  () => assert.doesNotThrow(fail),
  () => assert.rejects(async () => fail(), TypeError),
  () => assert.rejects(Promise.resolve()),
  () => assert.doesNotReject(async () => {}),
);
try {
  assert.strictEqual(1, 2, "own message");
} catch (error) {
  console.log(
    error instanceof assert.AssertionError,
    error.message.split("\n")[0],
    { ...error }.actual,
    error.operator,
  );
}
