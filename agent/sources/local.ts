import { access, constants, lstat, mkdir, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { causeOf, codeOf } from "../../core/base/errors.ts";
import { RunError } from "../../core/base/failure.ts";
import type { LocalParams } from "../../core/model/task/task.ts";
import type { PathPolicy } from "./path-policy.ts";
import { costOf, type Source } from "./source.ts";
import { sizeOfTree } from "./tree-size.ts";

const WATCHED_PATHS_MAX = 256;

/** The size is only for reports, so counting a large tree must not delay the task. */
const ENTRIES_COUNTED_MAX = 2000;

type Inspection = { path: string; exists: boolean } | { refusal: string };

/** A file or directory that is already on the node, mounted in place. */
export function localSource(policy: PathPolicy): Source<LocalParams> {
  /** Missing paths are watched, because a USB stick or a program may provide them later. */
  const missingPaths = new Set<string>();

  async function inspect({ SourcePath, ReadWrite, CreateAs }: LocalParams): Promise<Inspection> {
    const checked = await policy.check(SourcePath, ReadWrite);
    if ("refusal" in checked) return checked;
    const { path } = checked;
    try {
      const found = await lstat(path);
      if (!found.isFile() && !found.isDirectory())
        return { refusal: `has ${SourcePath}, but it is neither a file nor a directory` };
      await access(path, constants.R_OK | (ReadWrite ? constants.W_OK : 0));
      return { path, exists: true };
    } catch (error) {
      if (codeOf(error) !== "ENOENT")
        return { refusal: `can't open ${SourcePath} (${causeOf(error)})` };
      if (ReadWrite && CreateAs !== "noCreate") return { path, exists: false };
      missingPaths.add(path);
      if (missingPaths.size > WATCHED_PATHS_MAX) missingPaths.delete([...missingPaths][0] ?? "");
      const why = CreateAs === "noCreate" ? "" : ", and creates it only with ReadWrite";
      return { refusal: `has no ${SourcePath}${why}` };
    }
  }

  return {
    async hasChanged() {
      const { size } = missingPaths;
      for (const path of missingPaths)
        if (await lstat(path).catch(() => undefined)) missingPaths.delete(path);
      return missingPaths.size < size;
    },
    async estimateCost(params) {
      const checked = await inspect(params);
      return "refusal" in checked ? checked : costOf(0);
    },
    async stage(params, { traffic }) {
      const checked = await inspect(params);
      if ("refusal" in checked) {
        throw new RunError(
          "InputMissing",
          `The node ${checked.refusal}`,
          "The path changed after the node's bid.",
        );
      }
      if (!checked.exists) {
        await create(checked.path, params.CreateAs === "file").catch((error: unknown) => {
          const message = `${params.SourcePath} can't be created (${causeOf(error)})`;
          throw new RunError(
            "InputMissing",
            message,
            "Create it on the node, and let the agent's user write to it.",
          );
        });
      }
      traffic.localBytes += await sizeOfTree(checked.path, ENTRIES_COUNTED_MAX);
      return { hostPath: checked.path, writable: params.ReadWrite };
    },
  };
}

async function create(path: string, asFile: boolean): Promise<void> {
  await mkdir(asFile ? dirname(path) : path, { recursive: true });
  // O_NOFOLLOW is set in case another guest has just put a link there.
  if (asFile)
    await writeFile(path, "", {
      flag: constants.O_CREAT | constants.O_WRONLY | constants.O_NOFOLLOW,
    });
}
