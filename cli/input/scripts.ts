import { realpath } from "node:fs/promises";
import { basename } from "node:path";
import { scriptEngineOf } from "../../core/model/task/engines/script.ts";

/** A task's program as it is sent: a script together with its imports, and a module as it is. */
export async function bundled(path: string, bytes: Uint8Array): Promise<Uint8Array> {
  const engine = scriptEngineOf(path);
  if (engine === undefined) return bytes;
  if (engine === "python") return (await import("./python/pack-script.ts")).packScript(path, bytes);
  const { compileScript } = await import("../../core/platform/compile-script.ts");
  // As in Node, the imports of a linked script lie beside the link's target.
  return compileScript({ name: basename(path), bytes, path: await realpath(path) });
}
