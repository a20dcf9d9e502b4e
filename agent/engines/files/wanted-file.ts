import { readFile, stat } from "node:fs/promises";
import { RunError } from "../../../core/base/failure.ts";
import { formatBytes } from "../../../core/base/units.ts";
import type { ManagedFile } from "../../../core/model/task/engines/files.ts";
import { readRange, sha256OfFile } from "../../../core/platform/files.ts";
import { sha256 } from "../../../core/platform/ids.ts";
import type { ReplacementOptions } from "../../disk/file-replacement.ts";
import type { EngineRun } from "../engine.ts";
import { render, TEMPLATE_BYTES_MAX, type Values } from "./template.ts";

/** What a file should hold on this node. */
export interface WantedFile extends Pick<ReplacementOptions, "modeFor"> {
  sha256: string;
  bytes: number;
  read(): Uint8Array | AsyncIterable<Uint8Array>;
}

/** Returns undefined for a file that must not exist. */
export async function wantedFileOf(
  { File, To, Template, Mode }: ManagedFile,
  values: Values,
  { stagedAt, secrets = [] }: Pick<EngineRun, "stagedAt" | "secrets">,
): Promise<WantedFile | undefined> {
  if (!File) return undefined;
  const staged = stagedAt(File.Source);
  const found = await stat(staged.hostPath);
  const refuse = (problem: string, hint: string): never => {
    throw new RunError("InvalidInput", `The content for ${To} ${problem}`, hint);
  };
  if (!found.isFile()) refuse("is a directory", "List each of its files.");
  const modeOr = (otherwise: WantedFile["modeFor"]): WantedFile["modeFor"] =>
    Mode ? () => Number.parseInt(Mode, 8) : otherwise;
  if (!Template)
    return {
      sha256: staged.sha256 ?? (await sha256OfFile(staged.hostPath)),
      bytes: found.size,
      read: () => readRange(staged.hostPath, 0, found.size),
      modeFor: modeOr((mode) => mode),
    };
  if (found.size > TEMPLATE_BYTES_MAX)
    refuse(`is a template of over ${formatBytes(TEMPLATE_BYTES_MAX)}`, "Remove Template.");
  const content = render(await readFile(staged.hostPath), values, To);
  const hasSecret = secrets.some((secret) => secret !== "" && content.includes(secret));
  return {
    sha256: sha256(content),
    bytes: content.length,
    read: () => content,
    modeFor: modeOr((mode, isNew) => (hasSecret ? mode & (isNew ? 0o700 : 0o770) : mode)),
  };
}
