import { buffer } from "node:stream/consumers";
import { transpileBytes } from "@bytecodealliance/jco-transpile";
import { messageOf } from "../../../../core/base/errors.ts";
import { outlineOf } from "../binary/outline.ts";
import { encodeMessage, INVALID_COMPONENT_EXIT_CODE, type Transpiled } from "../runner-protocol.ts";

/**
 * jco 0.25.0 passes an empty string without calling the guest's allocator, which the canonical ABI
 * requires. The preview 1 adapter then garbles empty arguments and variables.
 */
const EMPTY_STRING_SHORTCUT = /if \(s\.length === 0\) return \{\s*ptr: 1,\s*len: 0\s*\};/;

/** Reads a component on stdin, writes jco's output on stdout, and exits. */
export async function transpileAndExit(): Promise<never> {
  const source = await buffer(process.stdin);
  const [stream, output, code] = await transpile(source).then(
    (bytes) => [process.stdout, bytes, 0] as const,
    (error: unknown) => [process.stderr, messageOf(error), INVALID_COMPONENT_EXIT_CODE] as const,
  );
  await new Promise((resolve) => stream.write(output, resolve));
  process.exit(code);
}

async function transpile(source: Uint8Array): Promise<Uint8Array> {
  const { component, restore } = outlineOf(source);
  const { files, exports } = await transpileBytes(component, {
    name: "component",
    instantiation: "sync",
    perfSyncFastPath: true,
    emitTypescriptDeclarations: false,
    base64Cutoff: 0,
  });
  const modules = Object.entries(files)
    .filter(([name]) => name.endsWith(".wasm"))
    .map(([name, bytes]) => [name, restore(bytes)] as const);
  // The glue becomes a function, because a module could not be collected after it leaves the cache.
  const code = new TextDecoder()
    .decode(files["component.js"])
    .replace(/^export /gm, "")
    .replace(EMPTY_STRING_SHORTCUT, "");
  const head: Transpiled = {
    glue: `"use strict";\n${code}\nreturn instantiate;`,
    exports: exports.map(([name]) => name),
    modules: modules.map(([name, { length }]) => ({ name, size: length })),
  };
  return encodeMessage({ head, bytes: Buffer.concat(modules.map(([, bytes]) => bytes)) });
}
