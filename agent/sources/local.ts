import { access, constants, lstat, mkdir, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { causeOf, codeOf } from "../../core/base/errors.ts";
import { RunError } from "../../core/base/failure.ts";
import type { LocalParams } from "../../core/model/task/task.ts";
import type { PathPolicy } from "./path-policy.ts";
import { costOf, type Source } from "./source.ts";
import { sizeOfTree } from "./tree-size.ts";

const WATCHED_PATHS_MAX = 256;

/** The size is only reported, so a large tree must not hold its task up. */
const ENTRIES_COUNTED_MAX = 2000;

type Verdict = { path: string; exists: boolean } | { refusal: string };

/** A file or directory that is already on the node, mounted in place. */
export function localSource(policy: PathPolicy): Source<LocalParams> {
  /** A USB stick may be plugged in later, or a program may make its directory. */
  const missed = new Set<string>();

  async function inspect({ SourcePath, ReadWrite, CreateAs }: LocalParams): Promise<Verdict> {
    const verdict = await policy.check(SourcePath, ReadWrite);
    if ("refusal" in verdict) return verdict;
    const { path } = verdict;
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
      missed.add(path);
      if (missed.size > WATCHED_PATHS_MAX) missed.delete([...missed][0] ?? "");
      const why = CreateAs === "noCreate" ? "" : ", and creates it only with ReadWrite";
      return { refusal: `has no ${SourcePath}${why}` };
    }
  }

  return {
    async hasChanged() {
      const { size } = missed;
      for (const path of missed) if (await lstat(path).catch(() => undefined)) missed.delete(path);
      return missed.size < size;
    },
    async estimateCost(params) {
      const verdict = await inspect(params);
      return "refusal" in verdict ? verdict : costOf(0);
    },
    async stage(params, { traffic }) {
      const verdict = await inspect(params);
      if ("refusal" in verdict) {
        throw new RunError(
          "InputMissing",
          `The node ${verdict.refusal}`,
          "It changed after the bid.",
        );
      }
      if (!verdict.exists) {
        await create(verdict.path, params.CreateAs === "file").catch((error: unknown) => {
          const message = `${params.SourcePath} can't be created (${causeOf(error)})`;
          throw new RunError(
            "InputMissing",
            message,
            "Create it on the node, and let the agent's user write to it.",
          );
        });
      }
      traffic.localBytes += await sizeOfTree(verdict.path, ENTRIES_COUNTED_MAX);
      return { hostPath: verdict.path, writable: params.ReadWrite };
    },
  };
}

async function create(path: string, asFile: boolean): Promise<void> {
  await mkdir(asFile ? dirname(path) : path, { recursive: true });
  // O_NOFOLLOW, in case another guest has just put a link there.
  if (asFile)
    await writeFile(path, "", {
      flag: constants.O_CREAT | constants.O_WRONLY | constants.O_NOFOLLOW,
    });
}
