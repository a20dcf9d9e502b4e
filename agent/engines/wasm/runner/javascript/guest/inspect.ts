// Node's own formatter, so that console.log prints what Node prints.

import "./web-globals.ts";

export {
  format,
  formatWithOptions,
  inspect,
  stripVTControlCharacters,
} from "node-inspect-extracted";

// The formatter can't look inside these, and would print them as empty or as pending.
for (const [sample, text] of [
  [new Map().keys(), "[Map Iterator] { <items unknown> }"],
  [new Set().keys(), "[Set Iterator] { <items unknown> }"],
  [Promise.resolve(), "Promise { <state unknown> }"],
] as const)
  Object.defineProperty(Object.getPrototypeOf(sample), Symbol.for("nodejs.util.inspect.custom"), {
    value: () => text,
    writable: true,
  });
