import { createReadStream, createWriteStream } from "node:fs";
import { chmod, mkdir, readdir, readFile, readlink, rename, rm, symlink } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import type { Manifest, Part } from "../../core/model/upgrade.ts";
import {
  linkOrCopy,
  sha256OfFile,
  syncPath,
  unlessMissing,
  writeFileDurably,
} from "../../core/platform/files.ts";
import { BUNDLED_RUNTIME } from "../../core/platform/package.ts";
import { VERSIONS_DIRECTORY } from "../store/layout.ts";

const DOWNLOADS = "downloads";
const STARTS = ["start-1", "start-2", "start-3"];
const LAUNCHERS_OWN = ["current", "next", "trial", "patience", "ended", ...STARTS];

/** Fills the file, keeping what it already holds. */
export type Download = (part: Part & { path: string }) => Promise<void>;

/** The versions that upgrades have brought, laid out as `device/launcher.sh` describes. */
export class Slots {
  readonly #directory: string;

  constructor(agentDirectory: string) {
    this.#directory = join(agentDirectory, VERSIONS_DIRECTORY);
  }

  /** All of it is on the disk before this resolves. */
  async fill(slot: string, manifest: Manifest, download: Download): Promise<void> {
    const { program, runtime } = manifest;
    const parts = runtime.sha256 === BUNDLED_RUNTIME ? [program] : [program, runtime];
    const downloads = this.#path(DOWNLOADS);
    await mkdir(downloads, { recursive: true });
    await removeAllBut(
      downloads,
      parts.map(({ sha256 }) => sha256),
    );
    for (const part of parts)
      await fetchWhole({ ...part, path: join(downloads, part.sha256) }, download);

    const home = this.#path(slot);
    const node = join(home, "runtime", "node");
    await rm(home, { recursive: true, force: true });
    const { unpackArchive } = await import("../../core/platform/unpack-archive.ts");
    await unpackArchive(createReadStream(join(downloads, program.sha256)), home);
    await chmod(join(home, "bin", "dunlin"), 0o755);
    await mkdir(join(home, "runtime"), { recursive: true });
    if (parts.includes(runtime)) {
      const packed = createReadStream(join(downloads, runtime.sha256));
      await pipeline(packed, createGunzip(), createWriteStream(node, { mode: 0o755 }));
    } else await linkOrCopy(process.execPath, node);
    for (const name of ["", ...(await readdir(home, { recursive: true }))])
      await syncPath(join(home, name));
    await syncPath(this.#directory);
  }

  /** The launcher starts it next, and only once. */
  async askForTrial(slot: string, patienceMs: number): Promise<void> {
    await writeFileDurably(this.#path("patience"), String(Math.ceil(patienceMs / 1000)));
    await rm(this.#path("ended"), { force: true });
    await symlink(slot, this.#path("next"));
    await syncPath(this.#directory);
  }

  async passTrial(): Promise<void> {
    await rename(this.#path("trial"), this.#path("current"));
    await syncPath(this.#directory);
  }

  async forgetStarts(): Promise<void> {
    for (const name of STARTS) await rm(this.#path(name), { force: true });
  }

  current(): Promise<string | undefined> {
    return unlessMissing(readlink(this.#path("current")));
  }

  /** Of the last trial's process. Nothing if the launcher did not live to see it end. */
  async exitStatus(): Promise<number | undefined> {
    const text = await unlessMissing(readFile(this.#path("ended"), "utf8"));
    return text ? Number(text) : undefined;
  }

  /** Frees all that can't run again. A download that was cut may be wanted yet. */
  async tidy(running: string | undefined, { keepsDownloads = false } = {}): Promise<void> {
    const kept = [running, await this.current(), keepsDownloads && DOWNLOADS];
    await rm(this.#path("next"), { force: true });
    await removeAllBut(this.#directory, [...LAUNCHERS_OWN, ...kept]);
  }

  #path(name: string): string {
    return join(this.#directory, name);
  }
}

/** A second go mends bytes that a power cut left wrong. */
async function fetchWhole(part: Part & { path: string }, download: Download): Promise<void> {
  for (let passes = 0; passes < 2; passes++) {
    await download(part);
    if ((await sha256OfFile(part.path)) === part.sha256) return;
    await rm(part.path);
  }
  throw new Error(`what came does not have the signed digest ${part.sha256}`);
}

async function removeAllBut(directory: string, kept: unknown[]): Promise<void> {
  for (const name of (await unlessMissing(readdir(directory))) ?? [])
    if (!kept.includes(name)) await rm(join(directory, name), { recursive: true, force: true });
}
