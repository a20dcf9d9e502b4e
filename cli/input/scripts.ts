import { realpath } from "node:fs/promises";
import { basename } from "node:path";
import { scriptEngineOf } from "../../core/model/task/engines/script.ts";
import { ScriptSources } from "./script-sources.ts";

export interface Bundle {
  bytes: Uint8Array;
  /** See {@link ScriptSources}. */
  sourcesDigest: string;
}

/** A script as it is sent, together with its imports. */
export async function bundled(path: string, script: Uint8Array): Promise<Bundle> {
  // As in Node and Python, the imports of a linked script lie beside the link's target.
  const realPath = await realpath(path);
  const sources = new ScriptSources(realPath, script);
  if (scriptEngineOf(path) === "python") {
    const { packScript } = await import("./python/pack-script.ts");
    const bytes = await packScript(path, script, (file) => sources.add(file));
    return { bytes, sourcesDigest: sources.digest };
  }
  const { compileScript } = await import("../../core/platform/compile-script.ts");
  await sources.addSettingsOf(realPath);
  const bytes = await compileScript({
    name: basename(path),
    bytes: script,
    path: realPath,
    async onImport(file) {
      await sources.addSettingsOf(file);
      await sources.add(file);
    },
  });
  return { bytes, sourcesDigest: sources.digest };
}
