// What must hold for any input. The runtime is the judge of what is valid, and of what can grow.
import assert from "node:assert/strict";
import {
  confine,
  OWN_MEMORIES,
  TABLE_ENTRIES_MAX,
} from "../../../dist/agent/engines/wasm/binary/confine.js";
import { RunError } from "../../../dist/core/base/failure.js";
import { KIND } from "../../../dist/core/model/wasm/definitions.js";
import { detectFeatures } from "../../../dist/core/model/wasm/detect-features.js";
import { name, u32 } from "../../../dist/core/model/wasm/reader.js";
import { Sections } from "../../../dist/core/model/wasm/sections.js";

/** The failures that a valid module may have. */
const REFUSALS = ["UnsupportedFeature", "TableLimit"];

/** Gives a word for what became of the input. */
export function check(input, ownFeatures) {
  const isValid = WebAssembly.validate(input);
  const lacking = detectFeatures(input).filter((feature) => !ownFeatures.includes(feature));
  if (isValid) assert.deepEqual(lacking, [], "It would be kept from a node that can run it");
  let confined;
  try {
    confined = confine(input);
  } catch (error) {
    if (!(error instanceof RunError)) throw error;
    const { code, message, hint } = error.failure;
    assert.ok(message && hint, "The refusal does not say why");
    assert.ok(!isValid || REFUSALS.includes(code), `A valid module ${message}`);
    return code;
  }
  assert.ok(isValid, "An invalid module was accepted");
  assert.ok(WebAssembly.validate(confined.bytes), "A valid module was broken");
  assert.ok(confined.bytes.length < 5 * input.length + 1024, "The module grew out of proportion");
  return checkCaps(confined);
}

function checkCaps({ bytes, memories }) {
  const module = new WebAssembly.Module(withAllExported(bytes));
  const imports = WebAssembly.Module.imports(module);
  const countMemories = (all) => all.filter(({ kind }) => kind === "memory").length;
  const exported = WebAssembly.Module.exports(module).filter((each) =>
    each.name.startsWith("fuzz"),
  );
  assert.equal(countMemories(exported), countMemories(imports), "It kept a memory of its own");

  let instance;
  try {
    const given = Object.create(null);
    for (const wanted of imports) {
      given[wanted.module] ??= Object.create(null);
      given[wanted.module][wanted.name] =
        wanted.module === OWN_MEMORIES
          ? new WebAssembly.Memory({ initial: memories[wanted.name].initial })
          : () => 0;
    }
    instance = new WebAssembly.Instance(module, given);
  } catch (error) {
    // It imports more than functions, has a segment out of bounds, or starts with too much memory.
    const expected = [WebAssembly.LinkError, WebAssembly.RuntimeError, RangeError];
    if (expected.some((type) => error instanceof type)) return "Unlinked";
    throw error;
  }
  const tables = exported
    .filter(({ kind }) => kind === "table")
    .map((each) => instance.exports[each.name]);
  // Filling a table takes time, and for a single one a refusal to pass the limit is proof enough.
  for (const table of tables) {
    grow(table, Math.max(TABLE_ENTRIES_MAX + 1 - table.length, 0));
    for (let step = 2 ** 18; tables.length > 1 && step >= 2 ** 14; step /= 2) grow(table, step);
  }
  const entries = tables.reduce((sum, { length }) => sum + length, 0);
  assert.ok(entries <= TABLE_ENTRIES_MAX, `Its tables grew to ${entries} entries`);
  return "Confined";
}

function grow(table, entries) {
  try {
    table.grow(entries, table.length > 0 ? table.get(0) : null);
  } catch (error) {
    // An empty table of references that can't be null has no value to grow with.
    if (!(error instanceof RangeError || table.length === 0)) throw error;
  }
}

/** Exports one memory and table after another until the runtime knows no more. No start function runs. */
function withAllExported(bytes) {
  let valid = bytes;
  for (const kind of [KIND.memory, KIND.table]) {
    for (let index = 0; ; index++) {
      const sections = new Sections(valid);
      sections.replace("start", []);
      sections.append("export", [[...name(`fuzz ${kind} ${index}`), kind, ...u32(index)]]);
      const next = sections.encode();
      if (!WebAssembly.validate(next)) break;
      valid = next;
    }
  }
  const sections = new Sections(valid);
  sections.replace("start", []);
  return sections.encode();
}
