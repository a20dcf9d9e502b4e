import {
  type BigIntStats,
  closeSync,
  constants,
  existsSync,
  fstatSync,
  lstatSync,
  openSync,
  readlinkSync,
} from "node:fs";
import { dirname } from "node:path";
import { codeOf } from "../base/errors.ts";

/** These flags refuse a final symbolic link, and never block on a device or a FIFO. */
export const OPEN_SAFELY = (constants.O_NOFOLLOW ?? 0) | (constants.O_NONBLOCK ?? 0);

const LINUX_O_PATH = 0o10000000;
const HAS_PROCFS = process.platform === "linux" && existsSync("/proc/self/fd");

/**
 * A path to the file that the descriptor has open, even if it has since been moved. This replaces
 * `openat`, which JavaScript lacks. Without procfs, the original path is used.
 */
export function pathOfOpen(fd: number, openedAs: string): string {
  return HAS_PROCFS ? `/proc/self/fd/${fd}` : openedAs;
}

/** Stats the path without following a link. */
export function lookUp(hostPath: string | undefined): BigIntStats | undefined {
  return hostPath === undefined
    ? undefined
    : lstatSync(hostPath, { bigint: true, throwIfNoEntry: false });
}

/** Stats the directory that holds the path. For an open directory, `fstat` is three times as fast. */
export function lookUpParent(hostPath: string): BigIntStats | undefined {
  const parent = dirname(hostPath);
  const fd = /^\/proc\/self\/fd\/(\d+)$/.exec(parent)?.[1];
  return fd ? fstatSync(Number(fd), { bigint: true }) : lookUp(`${parent}/.`);
}

/** An open directory. A link that appears in the path to it afterwards can't redirect it. */
export class HostDirectory {
  readonly fd: number;
  readonly #path: string;

  constructor(hostPath: string) {
    const flags = constants.O_RDONLY | (constants.O_DIRECTORY ?? 0) | OPEN_SAFELY;
    try {
      this.fd = openSync(hostPath, flags);
    } catch (error) {
      // A directory that may not be listed can still be passed through.
      if (codeOf(error) !== "EACCES" || !HAS_PROCFS) throw error;
      this.fd = openSync(hostPath, flags | LINUX_O_PATH);
    }
    this.#path = pathOfOpen(this.fd, hostPath);
  }

  /** Opens a path that had no links in it when the agent allowed it, and checks that it still has none. */
  static openReal(realPath: string): HostDirectory {
    const directory = new HostDirectory(realPath);
    if (!HAS_PROCFS || readlinkSync(directory.#path) === realPath) return directory;
    directory.close();
    throw new Error(`${realPath} has been moved`);
  }

  /** The path of one name in the directory. The kernel is never given a guest's `..`. */
  at(name: string): string {
    if (process.platform === "win32" && /[\\:]/.test(name))
      throw Object.assign(new Error(`${name} is not a valid name`), { code: "EINVAL" });
    return `${this.#path}/${name}`;
  }

  close(): void {
    closeSync(this.fd);
  }
}
