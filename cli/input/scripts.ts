import { basename } from "node:path";
import { JAVASCRIPT_FILE } from "../../core/model/task/engines/javascript.ts";

/** A task's program as it is sent: a script together with its imports, and a module as it is. */
export async function bundled(path: string, bytes: Uint8Array): Promise<Uint8Array> {
  if (!JAVASCRIPT_FILE.test(path)) return bytes;
  const { compileScript } = await import("../../core/platform/compile-script.ts");
  return compileScript({ name: basename(path), bytes, path });
}
