import fc from "fast-check";
import { expect, test } from "vitest";
import { applyChanges, STATE_LENGTH_MAX } from "../../agent/engines/handler-protocol.ts";
import { HandlerState } from "../../agent/engines/wasm/runner/javascript/guest/handler-state.ts";
import { property } from "../support/properties.ts";

const longList = (length) => Array.from({ length }, (_, index) => ({ at: index }));
const value = fc.oneof(
  fc.integer(),
  fc.constant({ small: [1] }),
  fc.constant("x".repeat(300)),
  fc.constant(longList(300)),
  fc.constant({ a: longList(300), b: { c: "y".repeat(300) }, c: 1 }),
);
const key = fc.constantFrom("a", "b", "c", "0", "299");
const step = fc.record({
  path: fc.array(key, { maxLength: 3 }),
  action: fc.constantFrom("set", "delete", "shift", "move", "empty", "reverse"),
  key,
  value,
});
const call = fc.record({
  steps: fc.array(step, { maxLength: 4 }),
  fails: fc.boolean(),
  reports: fc.boolean(),
});

function take(state, { path, action, key, value }) {
  let at = state;
  for (const name of path) if (typeof at[name] === "object") at = at[name];
  if (Array.isArray(at)) {
    if (action === "set") at.push(structuredClone(value));
    else if (action === "delete") at.pop();
    else if (action === "empty") at.length = Math.min(at.length, 1);
    else if (action === "move") at.splice(1, 2);
    else at[action]();
  } else if (action === "set") at[key] = structuredClone(value);
  else if (action === "move") [at[key], at.a] = [at.a, at[key]];
  else delete at[key];
}

const plain = (state) => JSON.parse(JSON.stringify(state));

property(
  "a state is what the calls that succeeded made of it, and its reports rebuild it",
  [fc.array(call, { maxLength: 12, size: "max" })],
  (calls) => {
    const [state, log] = [new HandlerState({}), []];
    let expected = {};
    for (const { steps, fails, reports } of calls) {
      const [live, copy] = [state.use(), plain(expected)];
      for (const each of steps) for (const target of [live, copy]) take(target, each);
      if (fails) state.undo();
      else {
        state.keep();
        expected = plain(copy);
      }
      if (!reports) continue;
      const report = state.report();
      if (report?.kind === "whole") log.length = 0;
      if (report) log.push(report.json);
      expect(applyChanges(JSON.parse(`[${log}]`).flat())).toEqual(expected);
    }
    expect(plain(state.use())).toEqual(expected);
  },
);

test.each([
  [(state) => (state.seen = new Set()), "state.seen is a Set"],
  [(state) => state.list.push({ at: 0 / 0 }), "state.list[300].at is NaN"],
  [(state) => (state.list[0].self = state), "contains itself"],
  [(state) => (state.text = "x".repeat(STATE_LENGTH_MAX)), `the limit is ${STATE_LENGTH_MAX}`],
])("a change that can't be stored is refused and undone: %#", (change, message) => {
  const state = new HandlerState({ list: longList(300) });
  change(state.use());
  expect(() => state.keep()).toThrow(message);
  state.undo();
  expect(plain(state.use())).toEqual({ list: longList(300) });
});

test("a change to one key of a large state is reported alone", () => {
  const state = new HandlerState(Object.fromEntries(longList(1000).map((each) => [each.at, each])));
  for (const expected of [expect.any(String), '[[["7"],{"at":9}]]']) {
    state.use()[7].at++;
    state.keep();
    expect(state.report().json).toEqual(expected);
  }
});
