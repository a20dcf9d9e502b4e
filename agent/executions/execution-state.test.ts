import { expect, test } from "vitest";
import { STOPPED, SUSPENDED } from "../engines/engine.ts";
import { CANCELLED, ExecutionStateMachine, TASK_ENDED, TRANSITIONS } from "./execution-state.ts";

const STATES = Object.keys(TRANSITIONS);
const UNHEALTHY = new Error("unhealthy");

function after(events, state = "preparing") {
  const machine = new ExecutionStateMachine(state);
  for (const event of events.split(" ")) machine.dispatch(event, UNHEALTHY);
  return machine;
}

/** The states that one or more events lead to, without the event `except`. */
function reachableFrom(state, except) {
  const nextOf = (from) =>
    Object.entries(TRANSITIONS[from]).flatMap(([event, to]) => (event === except ? [] : to));
  const reached = new Set(nextOf(state));
  for (const each of reached) for (const next of nextOf(each)) reached.add(next);
  return [...reached];
}

test.for([
  ["start publish end", "finished"],
  ["start publish end withdraw", "removed"],
  ["withdraw start", "withdrawn"],
  ["withdraw end", "removed"],
  ["start abort publish", "publishing"],
  ["start abort replace", "replaced"],
  ["start replace end", "finished"],
  ["start replace withdraw end", "removed"],
  ["start withdraw publish", "publishingWithdrawn"],
  ["start publish withdraw end", "removed"],
  ["start publish abort replace", "publishing"],
  ["start withdraw suspend end", "suspended"],
  ["start suspend withdraw publish end", "suspended"],
  ["end suspend withdraw", "suspended"],
])("the events %j lead to %s", ([events, state]) => {
  expect(after(events).state).toBe(state);
});

test.for([
  ["start publish end", undefined, undefined, undefined],
  ["start abort", UNHEALTHY, undefined, undefined],
  ["start replace", STOPPED, undefined, undefined],
  ["start withdraw", STOPPED, STOPPED, undefined],
  ["start suspend", SUSPENDED, undefined, SUSPENDED],
  ["start abort withdraw", UNHEALTHY, STOPPED, undefined],
  ["start withdraw suspend", STOPPED, STOPPED, SUSPENDED],
  ["start suspend withdraw", SUSPENDED, undefined, SUSPENDED],
])("the events %j cancel each step for its first reason", ([events, ...reasons]) => {
  const machine = after(events);
  const steps = ["task", "packing", "publishing"];
  expect(steps.map((step) => machine.signalOf(step).reason)).toEqual(reasons);
});

test("every state is reachable, and none is entered twice", () => {
  const initial = ["preparing", "pendingRestart"];
  const reached = initial.flatMap((state) => reachableFrom(state));
  expect(new Set([...initial, ...reached])).toEqual(new Set(STATES));
  for (const state of STATES) expect(reachableFrom(state)).not.toContain(state);
});

test("a cancelled or ended execution never runs again", () => {
  for (const state of [...CANCELLED, ...TASK_ENDED])
    expect(reachableFrom(state)).not.toContain("running");
});

test("only a withdrawal lets a listed execution be removed", () => {
  for (const state of ["preparing", "pendingRestart"])
    expect(reachableFrom(state, "withdraw")).not.toContain("removed");
});

test.for(STATES)("%s reaches a final state after a shutdown or a withdrawal", (state) => {
  for (const events of ["suspend end", "end suspend", "withdraw end", "end withdraw"])
    expect(["removed", "suspended"]).toContain(after(events, state).state);
});

test("a repeated event is ignored", () => {
  const machine = after("start");
  expect([machine.dispatch("withdraw"), machine.dispatch("withdraw")]).toEqual([true, false]);
});

test("a wait ends when one of its states is entered, even if that state is left at once", async () => {
  const machine = new ExecutionStateMachine("preparing");
  const seen = [];
  for (const state of ["preparing", "publishing", "removed"])
    void machine.until([state]).then(() => seen.push(state));
  for (const event of ["start", "publish", "end"]) machine.dispatch(event);
  await new Promise(setImmediate);
  expect(seen).toEqual(["preparing", "publishing"]);
});
