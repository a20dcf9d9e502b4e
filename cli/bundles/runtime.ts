import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import { gunzip, gzip } from "node:zlib";
import { extract } from "tar-stream";
import { invalid } from "../../core/base/errors.ts";
import { MiB } from "../../core/base/units.ts";
import type { BundlePlatform } from "../../core/model/upgrade.ts";

export const NODE_BYTES_MAX = 512 * MiB;

/** The platform for each `e_machine` value of an ELF header. */
const MACHINES: Record<number, BundlePlatform> = {
  62: "linux-x64",
  183: "linux-arm64",
  40: "linux-armv7",
};
const MACHINE_AT = 18;
const DOWNLOAD_HINT =
  "Give node-vVERSION-linux-x64, -arm64 or -armv7l.tar.gz from https://nodejs.org/dist/.";

export interface Runtime {
  platform: BundlePlatform;
  nodeVersion: string;
  /** The executable, gzipped. */
  packed: Buffer;
  license?: Buffer;
}

/** Reads Node's executable for any platform, or a tar.gz that has it as `bin/node`. It is never run. */
export async function runtimeIn(bytes: Buffer, source: string): Promise<Runtime> {
  if (bytes.toString("latin1", 1, 5) === "7zXZ")
    throw invalid(`${source} is packed with xz`, DOWNLOAD_HINT);
  const isGzip = bytes[0] === 0x1f && bytes[1] === 0x8b;
  const { node, license } = isGzip
    ? await unpack(bytes).catch((): Unpacked => ({}))
    : { node: bytes };
  const isElf = node && node.length > 64 && node.toString("latin1", 0, 4) === "\x7fELF";
  const platform = isElf ? MACHINES[node.readUInt16LE(MACHINE_AT)] : undefined;
  if (!node || !platform)
    throw invalid(`${source} is not Node for Linux on x64, arm64 or armv7`, DOWNLOAD_HINT);

  // Debian's Node is a stub that loads a shared library, and lacks this text.
  const at = node.indexOf("/download/release/v");
  const nodeVersion = /v(\d+\.\d+\.\d+)/.exec(node.toString("latin1", at, at + 64))?.[1];
  if (at < 0 || !nodeVersion)
    throw invalid(`${source} is not a self-contained Node`, DOWNLOAD_HINT);
  return { platform, nodeVersion, license, packed: await promisify(gzip)(node) };
}

type Unpacked = { node?: Buffer; license?: Buffer };

async function unpack(archive: Buffer): Promise<Unpacked> {
  const found: Unpacked = {};
  const tar = extract();
  const plain = await promisify(gunzip)(archive, { maxOutputLength: NODE_BYTES_MAX });
  Readable.from([plain]).pipe(tar as unknown as NodeJS.WritableStream);
  for await (const entry of tar) {
    const { name } = entry.header;
    if (/^([^/]+\/)?bin\/node$/.test(name)) found.node = await buffer(entry);
    else if (/^([^/]+\/)?LICENSE$/.test(name)) found.license = await buffer(entry);
    else entry.resume();
  }
  return found;
}
