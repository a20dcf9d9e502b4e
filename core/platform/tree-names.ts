import { isUtf8 } from "node:buffer";
import { posix } from "node:path";
import { sha256 } from "./ids.ts";

/** The rules for names and links that reading a tree and writing one have in common. */

/** The setuid and setgid bits. A copy has another owner, whose rights they would give away. */
export const SET_ID_BITS = 0o6000;

/** File systems allow a name 255 bytes. */
const ENCODED_LENGTH_MAX = 250;

/**
 * A path as text, which S3, IPFS, WASI and macOS all require. A name in it that is not UTF-8 has its
 * bytes above ASCII percent-encoded, as in `caf%E9`, so the original can be worked out.
 */
export function pathAsText(path: Buffer): string {
  if (isUtf8(path)) return path.toString();
  const encoded = (name: string): string =>
    name.replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`);
  return path
    .toString("latin1")
    .split("/")
    .map((name) => {
      const bytes = Buffer.from(name, "latin1");
      return isUtf8(bytes) ? bytes.toString() : withinNameLimit(encoded(name));
    })
    .join("/");
}

/** Encoding can triple a name's length. A digest keeps shortened names apart, and the extension stays. */
function withinNameLimit(name: string): string {
  if (name.length <= ENCODED_LENGTH_MAX) return name;
  const ending = `-${sha256(name).slice(0, 8)}-${name.slice(-16)}`;
  return name.slice(0, ENCODED_LENGTH_MAX - ending.length) + ending;
}

/** A child's path as bytes, since its name need not be UTF-8. */
export function childPath(directory: string | Buffer, name: Uint8Array): Buffer {
  return Buffer.concat([Buffer.from(directory), Buffer.from("/"), name]);
}

/**
 * The target for a link that is `depth` directories below the root of its tree, or nothing if it leads
 * outside. A `..` remains only at the start of the target, since after another link it could lead anywhere.
 */
export function targetWithinTree(target: string, depth: number): string | undefined {
  const isWindowsPath = process.platform === "win32" && /[\\:]/.test(target);
  if (target === "" || target.startsWith("/") || target.includes("\0") || isWindowsPath)
    return undefined;
  const normal = posix.normalize(target);
  const climbs = (path: string): number => path.split("/").filter((name) => name === "..").length;
  if (climbs(normal) > depth) return undefined;
  return climbs(normal) === climbs(target) ? target : normal;
}
