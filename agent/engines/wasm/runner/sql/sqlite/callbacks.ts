import { KIND } from "../../../../../../core/model/wasm/definitions.ts";
import { name, u32 } from "../../../../../../core/model/wasm/reader.ts";
import { Sections } from "../../../../../../core/model/wasm/sections.ts";

/** The result's type and then the parameters': `v` is none, `i` is i32 and `j` is i64. */
export type Callback = [signature: string, call: (...args: never[]) => unknown];

const VALUE_TYPES: Record<string, number> = { i: 0x7f, j: 0x7e };
const FUNCTION_TYPE = 0x60;
const EMPTY_MODULE = Uint8Array.of(0, 0x61, 0x73, 0x6d, 1, 0, 0, 0);

const modules = new Map<string, WebAssembly.Module>();

/**
 * Adds functions to a module's table, and returns their C pointers. A table takes only Wasm
 * functions, so they pass through a small module that imports and exports them.
 */
export function addCallbacks(table: WebAssembly.Table, callbacks: Callback[]): number[] {
  const signatures = callbacks.map(([signature]) => signature);
  const module = modules.get(signatures.join()) ?? compile(signatures);
  modules.set(signatures.join(), module);
  const host = Object.fromEntries(callbacks.map(([, call], index) => [index, call]));
  const { exports } = new WebAssembly.Instance(module, { host });
  const first = table.grow(callbacks.length);
  return callbacks.map((_, index) => {
    table.set(first + index, exports[index]);
    return first + index;
  });
}

function compile(signatures: string[]): WebAssembly.Module {
  const vector = (letters: string): number[] => {
    const types = [...letters].flatMap((letter) => VALUE_TYPES[letter] ?? []);
    return [...u32(types.length), ...types];
  };
  const entry = (index: number): number[] => [...name(`${index}`), KIND.function, ...u32(index)];
  const sections = new Sections(EMPTY_MODULE);
  sections.append(
    "type",
    signatures.map((each) => [FUNCTION_TYPE, ...vector(each.slice(1)), ...vector(each.charAt(0))]),
  );
  sections.append(
    "import",
    signatures.map((_, index) => [...name("host"), ...entry(index)]),
  );
  sections.append(
    "export",
    signatures.map((_, index) => entry(index)),
  );
  return new WebAssembly.Module(sections.encode() as BufferSource);
}
