import { dirname, resolve } from "node:path";
import { parseDocument } from "../core/model/document.ts";
import { readSubmission } from "../core/model/schema/job-schema.ts";
import { uploadsNamedBy } from "../core/model/uploads.ts";
import { quote } from "../core/model/wording.ts";
import { readUserFile } from "./user-files.ts";

/** A job's text together with the files that it names, which are looked for beside it. */
export async function readJobFile(
  path: string,
): Promise<{ text: Uint8Array; uploads: Map<string, Uint8Array> }> {
  const text = await readUserFile(path);
  const uploads = new Map<string, Uint8Array>();
  for (const name of uploadsNamedBy(readSubmission(parseDocument(text)).spec)) {
    const hint = `The job names ${quote(name)}, which is looked for beside the job file.`;
    uploads.set(name, await readUserFile(resolve(dirname(path), name), hint));
  }
  return { text, uploads };
}
