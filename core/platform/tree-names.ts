import { isUtf8 } from "node:buffer";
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
 * Whether a link in the directory `parents` stays inside its tree. A `..` after another link could lead
 * anywhere, so each name that a `..` follows must be a real directory.
 */
export function staysInTree(
  target: string,
  parents: readonly string[],
  isDirectory: (names: string[]) => boolean,
): boolean {
  const isWindowsPath = process.platform === "win32" && /[\\:]/.test(target);
  if (target === "" || target.startsWith("/") || target.includes("\0") || isWindowsPath)
    return false;
  const names = [...parents];
  let checkedCount = names.length;
  for (const name of target.split("/")) {
    if (name === "..") {
      for (; checkedCount < names.length; checkedCount++)
        if (!isDirectory(names.slice(0, checkedCount + 1))) return false;
      if (names.pop() === undefined) return false;
      checkedCount--;
    } else if (name !== "" && name !== ".") names.push(name);
  }
  return true;
}
