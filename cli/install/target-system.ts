import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { chmod, mkdir } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { invalid, messageOf } from "../../core/base/errors.ts";
import { contains, type Owner, writeFileDurably } from "../../core/platform/files.ts";

/** Represents a user that does not exist yet, and so owns nothing. */
const NOBODY: Owner = { uid: 65_534, gid: 65_534 };

/** What `test` must confirm for each kind of access. */
const TESTS = {
  read: ["-r"],
  write: ["-r", "-w"],
  run: ["-r", "-x"],
  enter: [],
  "connect to": ["-w"],
};
const LINKS_MAX = 40;

export type Access = keyof typeof TESTS;

/** The system that the agent is installed into: this one, or an image that is mounted at `root`. */
export class TargetSystem {
  readonly #root: string;

  constructor(root: string) {
    this.#root = root;
  }

  get isRunning(): boolean {
    return this.#root === "/" && existsSync("/run/systemd/system");
  }

  /** Converts a path in the target system to a path on this machine. */
  outer(path: string): string {
    return join(this.#root, path);
  }

  /** Converts a path on this machine to the path that the target system will see. */
  inner(path: string): string {
    return contains(this.#root, path) ? join("/", path.slice(this.#root.length)) : path;
  }

  user(name: string): Owner | undefined {
    const row = this.#rows("/etc/passwd").find(([each]) => each === name);
    return row && { uid: Number(row[2]), gid: Number(row[3]) };
  }

  groupId(name: string): number | undefined {
    const row = this.#rows("/etc/group").find(([each]) => each === name);
    return row && Number(row[2]);
  }

  groupOf(path: string): string | undefined {
    const { gid } = statSync(this.outer(path));
    return this.#rows("/etc/group").find((row) => Number(row[2]) === gid)?.[0];
  }

  /** Asks the kernel, so that ACLs and the permissions of parent directories count. */
  permits(path: string, access: Access, user: string, groups: string[]): boolean {
    const needs = new Set<string>(TESTS[access]);
    if (statSync(this.outer(path)).isDirectory()) needs.add("-x");
    return [...needs].every((need) => this.succeedsAs(user, groups, ["test", need, `.${path}`]));
  }

  /** Runs a command as that user, in the target system's root directory. */
  succeedsAs(user: string, groups: string[], command: string[]): boolean {
    const { uid, gid } = this.user(user) ?? NOBODY;
    const gids = this.#rows("/etc/group")
      .filter(
        ([name = "", , , members = ""]) =>
          groups.includes(name) || members.split(",").includes(user),
      )
      .map((row) => row[2]);
    const identity = [`--reuid=${uid}`, `--regid=${gid}`, `--groups=${[gid, ...gids].join()}`];
    return this.#spawn("setpriv", [...identity, ...command]).status === 0;
  }

  /** Resolves the links in the existing part of a path. @throws if they lead out of an image. */
  real(path: string): string {
    if (!existsSync(this.outer(path))) return join(this.real(dirname(path)), basename(path));
    const real = realpathSync(this.outer(path));
    if (contains(this.#root, real)) return this.inner(real);
    throw invalid(
      `${path} is a link that leads out of the image`,
      "Name the place that it leads to.",
    );
  }

  /** Lists the path, and the path after each of its links is resolved. None of them has to exist. */
  linkExpansionsOf(path: string, linksLeft = LINKS_MAX): string[] {
    const parts = path.split("/");
    for (let count = 2; count <= parts.length && linksLeft > 0; count++) {
      const link = parts.slice(0, count).join("/");
      const target = this.#targetOf(link);
      if (target === undefined) continue;
      const next = resolve(dirname(link), target, ...parts.slice(count));
      return [path, ...this.linkExpansionsOf(next, linksLeft - 1)];
    }
    return [path];
  }

  async write(
    path: string,
    content: string | Uint8Array,
    mode: number,
    owner?: Owner,
  ): Promise<void> {
    const outer = this.outer(path);
    await mkdir(dirname(outer), { recursive: true });
    await chmod(dirname(outer), 0o755);
    await writeFileDurably(outer, content, dirname(outer), owner);
    await chmod(outer, mode);
  }

  /** Runs one of systemd's programs, which all take `--root`. */
  run(program: string, ...args: string[]): void {
    const { status, stderr } = this.#spawn(program, [
      ...(this.#root === "/" ? [] : [`--root=${this.#root}`]),
      ...args,
    ]);
    if (status !== 0)
      throw invalid(
        `${program} ${args.join(" ")} failed: ${stderr.trim()}`,
        "Fix that, and run this again.",
      );
  }

  #spawn(program: string, args: string[]): { status: number | null; stderr: string } {
    const result = spawnSync(program, args, { cwd: this.#root, encoding: "utf8" });
    if (!result.error) return result;
    throw invalid(
      `${program} can't be run (${messageOf(result.error)})`,
      "This needs systemd and util-linux. Under another init, have it run the package's device/launcher.sh.",
    );
  }

  #targetOf(link: string): string | undefined {
    try {
      return readlinkSync(this.outer(link));
    } catch {
      return undefined;
    }
  }

  #rows(path: string): string[][] {
    const text = existsSync(this.outer(path)) ? readFileSync(this.outer(path), "utf8") : "";
    return text.split("\n").map((line) => line.split(":"));
  }
}
