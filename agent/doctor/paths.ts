import { constants } from "node:fs";
import { access } from "node:fs/promises";
import { causeOf, codeOf, DunlinError } from "../../core/base/errors.ts";
import { splitGrant } from "../../core/model/net/grant.ts";
import { PathPolicy } from "../sources/path-policy.ts";
import { type Finding, ok, problem, warning } from "./finding.ts";
import { codeOrMessageOf } from "./reach.ts";

/** Whether jobs could use what one `--allow-path` grants. */
export async function checkAllowedPath(grant: string, secretsDirectory: string): Promise<Finding> {
  let policy: PathPolicy;
  try {
    policy = await PathPolicy.create([grant], secretsDirectory);
  } catch (error) {
    if (error instanceof DunlinError) return problem(error.message, error.hint);
    const message = `${grant} can't be resolved (${codeOrMessageOf(error)})`;
    return problem(message, "Correct --allow-path, or let the agent's user enter its parents.");
  }
  const { isWritable } = splitGrant(grant);
  const path = policy.describe().join().replace(/:rw$/, "");
  if (policy.missing.length > 0)
    return warning(`${path} does not exist yet`, "Create or mount it, or correct --allow-path.");
  if ("refusal" in (await policy.check(path, isWritable))) {
    return warning(
      `${path} overlaps the data directory, and jobs can mount only the parts that don't`,
      "Allow a narrower path, or move --data-dir.",
    );
  }
  const use = isWritable ? "read and written" : "read";
  try {
    await access(path, constants.R_OK | (isWritable ? constants.W_OK : 0));
    return ok(`${path} can be ${use}`);
  } catch (error) {
    return problem(
      `${path} can't be ${use} (${causeOf(error)})`,
      codeOf(error) === "EROFS"
        ? "Mount it for writing, or leave out :rw."
        : "Give the agent's user access, as by adding it to the path's group.",
    );
  }
}
