import { existsSync } from "node:fs";
import { realpath } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { codeOf } from "../../core/base/errors.ts";
import { checkPathGrant, splitPathGrant } from "../../core/model/net/grant.ts";
import { contains } from "../../core/platform/files.ts";

interface Grant {
  path: string;
  writable: boolean;
}

/** Which host paths jobs may mount: those at or below an `--allow-path`, once links are resolved. */
export class PathPolicy {
  readonly #grants: Grant[];
  readonly #secrets: string;

  private constructor(grants: Grant[], secrets: string) {
    this.#grants = grants;
    this.#secrets = secrets;
  }

  /** Each grant is `PATH`, `PATH:ro` or `PATH:rw`. */
  static async create(grants: readonly string[], secretsDirectory: string): Promise<PathPolicy> {
    const parsed = grants.map(async (grant) => {
      const { path, isWritable } = splitPathGrant(checkPathGrant(grant));
      return { path: await resolveLinks(resolve(path)), writable: isWritable };
    });
    return new PathPolicy(await Promise.all(parsed), await resolveLinks(resolve(secretsDirectory)));
  }

  get missing(): string[] {
    return this.#grants.map(({ path }) => path).filter((path) => !existsSync(path));
  }

  describe(): string[] {
    return this.#grants.map(({ path, writable }) => (writable ? `${path}:rw` : path));
  }

  /** The real path to mount, or the reason not to. */
  async check(asked: string, writable: boolean): Promise<{ path: string } | { refusal: string }> {
    // A path that can't be resolved gets the ordinary refusal, which reveals nothing about it.
    const path = await resolveLinks(resolve(asked)).catch(() => undefined);
    const isGranted = this.#grants.some(
      (grant) => path !== undefined && contains(grant.path, path) && (grant.writable || !writable),
    );
    if (path === undefined || !isGranted) {
      const [verb, suffix] = writable ? ["writing to", ":rw"] : ["reading", ""];
      return {
        refusal: `does not allow ${verb} ${asked} (its agent needs --allow-path ${asked}${suffix})`,
      };
    }
    if (contains(path, this.#secrets) || contains(this.#secrets, path)) {
      return { refusal: `does not share ${asked}, which overlaps its own data directory` };
    }
    return { path };
  }
}

/** Like `realpath`, but the end of the path need not exist yet. */
async function resolveLinks(path: string): Promise<string> {
  try {
    return await realpath(path);
  } catch (error) {
    if (codeOf(error) !== "ENOENT" || dirname(path) === path) throw error;
    return join(await resolveLinks(dirname(path)), basename(path));
  }
}
