import util, { format, inspect, parseArgs, promisify } from "node:util";
import { showAll } from "./lib/show.mjs";

const cycle = {
  when: new Date(0),
  tags: new Map([["a", new Set([/x/g])]]),
  bytes: Uint8Array.of(1),
};
Object.assign(cycle, { self: cycle, sparse: new Array(2), boxed: Object(1n) });

await showAll(
  () =>
    parseArgs({
      options: { since: { type: "string" }, verbose: { type: "boolean", short: "v" } },
      allowPositionals: true,
    }),
  () =>
    parseArgs({
      args: ["-n1", "-n", "2"],
      options: {
        n: { type: "string", short: "n", multiple: true },
        d: { type: "string", default: "x" },
      },
    }),
  () => parseArgs({ args: ["--a=1", "--", "-b"], strict: false }),
  () => parseArgs({}),
  () => parseArgs({ args: ["--n"], options: { n: { type: "string" } } }),
  () => format("%s:%d", "a", 1, { b: 2 }),
  () =>
    inspect({ b: [[[[1]]]], a: "x" }, { depth: null, sorted: true, colors: true, compact: false }),
  () => inspect({ [inspect.custom]: () => "custom" }),
  () => util.stripVTControlCharacters("\x1b[31mred\x1b[0m"),
  () => promisify((value, done) => done(null, value))(1),
  () => promisify((done) => done(new RangeError("no")))(),
  () => promisify(setTimeout)(1, "late"),
  () => new Promise((resolve) => util.callbackify(async () => 2)((...all) => resolve(all))),
  () => [
    util.types.isDate(new Date()),
    util.types.isPromise({}),
    util.isDeepStrictEqual([1], ["1"]),
  ],
  () => structuredClone(cycle),
  () => {
    const copy = structuredClone(new TypeError("bad", { cause: { a: 1 } }));
    return [copy instanceof TypeError, copy.message, copy.cause];
  },
  () =>
    structuredClone(
      new (class Point {
        x = 1;
      })(),
    ),
  () => structuredClone({ call() {} }),
);
