import { expect, test } from "vitest";
import { failure } from "../../../core/base/failure.ts";
import { bench } from "../../../test/support/scheduler.ts";

const SUPPORT = { runtime: "node", version: "22.0.0", features: ["multi-memory"] };
const NOT_VALID = failure("InvalidModule", "EntryModule is not valid WebAssembly: bad opcode", "");
const FAILED = [{ after: { state: "Failed", failure: NOT_VALID } }];

/** Nodes whose names start with "new" advertise their features, and the others do not. */
function fleetOf(...names) {
  const fleet = bench(Object.fromEntries(names.map((name) => [name, { labels: { name } }])));
  for (const name of names) {
    const { info } = fleet.state.node(name);
    info.sources = ["inline"];
    if (name.startsWith("new")) info.wasm = SUPPORT;
  }
  const placed = () => [...fleet.state.executionsOf("j")].find(({ state }) => state === "Assigned");
  return { ...fleet, placed };
}

const needing = (...WasmFeatures) => {
  const Source = { Type: "inline", Params: { Blob: "a".repeat(64), Size: 9, WasmFeatures } };
  return { Engine: { Type: "wasm", Params: { EntryModule: { Source } } } };
};

test.for([
  ["multi-memory", "new"],
  ["exnref", "old"],
])("a module that uses %s goes to the %s agent", ([feature, wanted]) => {
  const fleet = fleetOf("old", "new");
  fleet.submit("j", "100m", {}, needing(feature));
  expect(fleet.placed().nodeId).toBe(wanted);
});

test("what an agent without features calls invalid is tried on one that has them, and ends there", () => {
  const fleet = fleetOf("old-1", "old-2", "new");
  fleet.submit("j", "100m");
  expect(fleet.placed().nodeId).toBe("old-1");
  fleet.finish(fleet.placed(), NOT_VALID);
  expect(fleet.placed().nodeId).toBe("new");
  expect(fleet.finish(fleet.placed(), NOT_VALID).jobs).toMatchObject(FAILED);
});

test("among agents without features, an invalid module fails at once", () => {
  const fleet = fleetOf("old-1", "old-2");
  fleet.submit("j", "100m");
  expect(fleet.finish(fleet.placed(), NOT_VALID).jobs).toMatchObject(FAILED);
});
