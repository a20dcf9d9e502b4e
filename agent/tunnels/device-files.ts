import { constants } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { basename, dirname, isAbsolute } from "node:path";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import type { FileListing } from "../../core/api/replies/index.ts";
import { causeOf, codeOf, DunlinError, invalid } from "../../core/base/errors.ts";
import { quote } from "../../core/base/messages.ts";
import { formatBytes, KiB, MiB } from "../../core/base/units.ts";
import type { TunnelRequest } from "../../core/model/tunnel.ts";
import { diskSpaceAt } from "../../core/platform/disk-space.ts";
import { HostDirectory, OPEN_SAFELY } from "../../core/platform/host-files.ts";
import { KeyedMutex } from "../../core/platform/turns.ts";
import type { TunnelStream } from "../../core/remote/tunnel-stream.ts";
import { FileReplacement } from "../disk/file-replacement.ts";
import type { PathPolicy } from "../sources/path-policy.ts";
import { listAllowed, listPath } from "./file-listing.ts";

/** A file in /proc or /sys claims a size of at most this, whatever it holds. */
const UNTRUSTED_SIZE_MAX = 4 * KiB;
const READ_BYTES = 256 * KiB;
/** Such a file is read into memory to learn its size, and some have no end. */
const UNSIZED_BYTES_MAX = 16 * MiB;

export interface DeviceFilesOptions {
  nodeName: string;
  policy: PathPolicy;
  /** The owner's probe decides on each job, and would not be asked about a file. */
  hasProbes: boolean;
}

type FileRequest = Exclude<TunnelRequest, { address: string }>;
type RequestTo<Kind> = Extract<FileRequest, { kind: Kind }>;

/** Lists, sends and replaces the files under the allowed paths. */
export class DeviceFiles {
  readonly #options: DeviceFilesOptions;
  /** The latest copy to each real path. */
  readonly #writers = new Map<string, TunnelStream>();
  readonly #turns = new KeyedMutex();

  constructor(options: DeviceFilesOptions) {
    this.#options = options;
  }

  /** @throws a `DunlinError` for the user. */
  async serve(tunnel: TunnelStream, request: FileRequest): Promise<void> {
    const { nodeName, hasProbes } = this.#options;
    if (hasProbes)
      throw new DunlinError(
        "Forbidden",
        `${nodeName} asks its owner's probe about each job, so only jobs can reach its files`,
        "Use `dunlin run builtin:copy`, or the files engine.",
      );
    try {
      if (request.kind === "list") await this.#list(tunnel, request);
      else if (request.kind === "read") await this.#read(tunnel, request);
      else await this.#write(tunnel, request);
    } catch (error) {
      if (error instanceof DunlinError) throw error;
      if (codeOf(error) === "ENOENT")
        throw new DunlinError(
          "NotFound",
          `${nodeName} has no ${request.path}`,
          `\`dunlin node ls ${nodeName}\` lists what it allows.`,
        );
      throw new DunlinError(
        "BadRequest",
        `${nodeName} can't ${request.kind} ${request.path} (${causeOf(error)})`,
        "Check the path, and what the agent's user may do there.",
      );
    }
  }

  async #list(tunnel: TunnelStream, { path, after }: RequestTo<"list">): Promise<void> {
    const { policy } = this.#options;
    const page =
      path === undefined
        ? await listAllowed(policy)
        : await listPath(path, await this.#realPathOf(path, false), after);
    const IsWritable = path !== undefined && "path" in (await policy.check(path, true));
    const listing: FileListing = { ...page, IsWritable };
    tunnel.accept();
    tunnel.resume().end(JSON.stringify(listing));
  }

  async #read(tunnel: TunnelStream, { path, resume }: RequestTo<"read">): Promise<void> {
    const file = await openFile(await this.#realPathOf(path, false));
    try {
      const found = await file.stat({ bigint: true });
      if (!found.isFile())
        throw new Error(found.isDirectory() ? "it is a directory" : "it is not a regular file");
      const whole = found.size <= UNTRUSTED_SIZE_MAX ? await readUnsized(file) : undefined;
      const bytes = whole?.length ?? Number(found.size);
      const tag = [found.ino, found.size, found.ctimeNs].join("-");
      const offset = !whole && resume?.tag === tag && resume.offset < bytes ? resume.offset : 0;
      tunnel.accept({ bytes, offset, tag, mode: Number(found.mode) & 0o777 });
      // A log that grows meanwhile is sent as it was when it was opened.
      const range = { start: offset, end: bytes - 1, autoClose: false, highWaterMark: READ_BYTES };
      await pipeline(whole ? [whole] : file.createReadStream(range), tunnel.resume());
    } finally {
      await file.close();
    }
  }

  /** A newer copy ends an older one, whose link may have died without the agent being told. */
  async #write(tunnel: TunnelStream, request: RequestTo<"write">): Promise<void> {
    const realPath = await this.#realPathOf(request.path, true);
    const message = `A newer copy to ${request.path} has taken the place of this one`;
    this.#writers
      .get(realPath)
      ?.destroy(new DunlinError("ResourceInUse", message, "Copy one file at a time to a path."));
    this.#writers.set(realPath, tunnel);
    try {
      await this.#turns.take(realPath, () => this.#replace(realPath, tunnel, request));
    } finally {
      if (this.#writers.get(realPath) === tunnel) this.#writers.delete(realPath);
    }
    tunnel.end();
  }

  async #replace(
    realPath: string,
    tunnel: TunnelStream,
    { path, mode, bytes }: RequestTo<"write">,
  ): Promise<void> {
    const { nodeName } = this.#options;
    // This runs once the file is known to be writable, and what a killed copy left is removed.
    async function* content(): AsyncGenerator<Uint8Array> {
      const { freeBytes } = await diskSpaceAt(dirname(realPath));
      if (bytes !== undefined && bytes > freeBytes)
        throw new DunlinError(
          "TooLarge",
          `${nodeName} has ${formatBytes(freeBytes)} free, and ${path} needs ${formatBytes(bytes)}`,
          "Free some space. The old file stays until the new one is whole.",
        );
      tunnel.accept();
      yield* tunnel.iterator({ destroyOnReturn: false });
    }
    const modeFor = (old: number, isNew: boolean): number => (isNew ? (mode ?? old) : old);
    const replacement = new FileReplacement(realPath, { writer: "copy", modeFor });
    try {
      await replacement.prepare(content());
      await replacement.commit();
    } finally {
      await replacement.close();
    }
  }

  async #realPathOf(path: string, isWritten: boolean): Promise<string> {
    const { nodeName, policy } = this.#options;
    if (!isAbsolute(path)) throw invalid(`${quote(path)} is not a full path`, "Start it with /.");
    const checked = await policy.check(path, isWritten);
    if ("path" in checked) return checked.path;
    const hint = `\`dunlin node ls ${nodeName}\` lists what it allows.`;
    throw new DunlinError("Forbidden", `${nodeName} ${checked.refusal}`, hint);
  }
}

async function readUnsized(file: FileHandle): Promise<Buffer> {
  const whole = await buffer(
    file.createReadStream({ end: UNSIZED_BYTES_MAX - 1, autoClose: false }),
  );
  if (whole.length < UNSIZED_BYTES_MAX) return whole;
  throw new Error(`it states no size, and holds ${formatBytes(UNSIZED_BYTES_MAX)} or more`);
}

async function openFile(realPath: string): Promise<FileHandle> {
  const directory = HostDirectory.openReal(dirname(realPath));
  return open(directory.at(basename(realPath)), constants.O_RDONLY | OPEN_SAFELY).finally(() =>
    directory.close(),
  );
}
