import { readFile, stat } from "node:fs/promises";
import { RunError } from "../../../core/base/failure.ts";
import type { ManagedFile } from "../../../core/model/task/engines/files.ts";
import { FileTemplate } from "../../../core/platform/file-template.ts";
import { readRange, sha256OfFile } from "../../../core/platform/files.ts";
import { sha256 } from "../../../core/platform/ids.ts";
import type { ReplacementOptions } from "../../disk/file-replacement.ts";
import type { EngineRun } from "../engine.ts";

/** What a file should hold on this node. */
export interface WantedFile extends Pick<ReplacementOptions, "modeFor"> {
  sha256: string;
  bytes: number;
  read(): Uint8Array | AsyncIterable<Uint8Array>;
}

/** Returns undefined for a file that must not exist. */
export async function wantedFileOf(
  { File, To, Template, Mode }: ManagedFile,
  labels: Record<string, string>,
  { task, env, stagedAt, secrets = [] }: EngineRun,
): Promise<WantedFile | undefined> {
  if (!File) return undefined;
  const staged = stagedAt(File.Source);
  const found = await stat(staged.hostPath);
  if (!found.isFile())
    throw new RunError(
      "InvalidInput",
      `The content for ${To} is a directory`,
      "List each of its files.",
    );
  const modeOr = (otherwise: WantedFile["modeFor"]): WantedFile["modeFor"] =>
    Mode ? () => Number.parseInt(Mode, 8) : otherwise;
  if (!Template)
    return {
      sha256: staged.sha256 ?? (await sha256OfFile(staged.hostPath)),
      bytes: found.size,
      read: () => readRange(staged.hostPath, 0, found.size),
      modeFor: modeOr((mode) => mode),
    };
  FileTemplate.checkSize(found.size, To);
  const template = new FileTemplate(await readFile(staged.hostPath), To, task.Env);
  const content = template.render(env.DUNLIN_NODE_ID ?? "", labels);
  const hasSecret = secrets.some((secret) => secret !== "" && content.includes(secret));
  return {
    sha256: sha256(content),
    bytes: content.length,
    read: () => content,
    modeFor: modeOr((mode, isNew) => (hasSecret ? mode & (isNew ? 0o700 : 0o770) : mode)),
  };
}
