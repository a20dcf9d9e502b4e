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
const LAUNCHER_FILES = ["current", "next", "trial", "patience", "ended", ...STARTS];

/** Downloads the part of the file that is missing. */
export type Download = (part: Part & { path: string }) => Promise<void>;

/** The versions that upgrades have installed, laid out as `device/launcher.sh` describes. */
export class Slots {
  readonly #directory: string;

  constructor(agentDirectory: string) {
    this.#directory = join(agentDirectory, VERSIONS_DIRECTORY);
  }

  /** Downloads and unpacks a version. Every file is synced before this resolves. */
  async fill(slot: string, manifest: Manifest, download: Download): Promise<void> {
    const { program, runtime } = manifest;
    const parts = runtime.sha256 === BUNDLED_RUNTIME ? [program] : [program, runtime];
    const downloads = this.#path(DOWNLOADS);
    await mkdir(downloads, { recursive: true });
    const digests = parts.map(({ sha256 }) => sha256);
    await removeAllBut(downloads, digests);
    for (const part of parts)
      await fetchWhole({ ...part, path: join(downloads, part.sha256) }, download);

    const target = this.#path(slot);
    const node = join(target, "runtime", "node");
    await rm(target, { recursive: true, force: true });
    const { unpackArchive } = await import("../../core/platform/unpack-archive.ts");
    await unpackArchive(createReadStream(join(downloads, program.sha256)), target);
    await chmod(join(target, "bin", "dunlin"), 0o755);
    await mkdir(join(target, "runtime"), { recursive: true });
    if (parts.includes(runtime)) {
      const packed = createReadStream(join(downloads, runtime.sha256));
      await pipeline(packed, createGunzip(), createWriteStream(node, { mode: 0o755 }));
    } else await linkOrCopy(process.execPath, node);
    for (const name of ["", ...(await readdir(target, { recursive: true }))])
      await syncPath(join(target, name));
    await syncPath(this.#directory);
  }

  /** Makes the launcher start this slot next, and only once. */
  async requestTrial(slot: string, timeoutMs: number): Promise<void> {
    await writeFileDurably(this.#path("patience"), String(Math.ceil(timeoutMs / 1000)));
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

  /** The exit status of the last trial's process, or undefined if the launcher did not record one. */
  async exitStatus(): Promise<number | undefined> {
    const text = await unlessMissing(readFile(this.#path("ended"), "utf8"));
    return text ? Number(text) : undefined;
  }

  /** Deletes the versions that can't run again. `keepsDownloads` keeps partial downloads. */
  async tidy(running: string | undefined, { keepsDownloads = false } = {}): Promise<void> {
    const kept = [running, await this.current(), keepsDownloads && DOWNLOADS];
    await rm(this.#path("next"), { force: true });
    await removeAllBut(this.#directory, [...LAUNCHER_FILES, ...kept]);
  }

  #path(name: string): string {
    return join(this.#directory, name);
  }
}

/** A second pass repairs bytes that a power cut corrupted. */
async function fetchWhole(part: Part & { path: string }, download: Download): Promise<void> {
  for (let passes = 0; passes < 2; passes++) {
    await download(part);
    if ((await sha256OfFile(part.path)) === part.sha256) return;
    await rm(part.path);
  }
  throw new Error(`the download does not have the signed digest ${part.sha256}`);
}

async function removeAllBut(directory: string, kept: unknown[]): Promise<void> {
  for (const name of (await unlessMissing(readdir(directory))) ?? [])
    if (!kept.includes(name)) await rm(join(directory, name), { recursive: true, force: true });
}
