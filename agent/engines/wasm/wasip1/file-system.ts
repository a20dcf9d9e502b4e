import { lstatSync, readdirSync, readlinkSync } from "node:fs";
import { basename, dirname } from "node:path";
import { RunError } from "../../../../core/base/failure.ts";
import { HostDirectory, lookUp } from "../../../../core/platform/host-files.ts";
import type { Mount } from "../../engine.ts";
import { TMP_PATH } from "../runner-protocol.ts";
import { WasiError } from "./abi.ts";

/** As on Linux. */
const SYMLINK_HOPS_MAX = 40;
const DEPTH_MAX = 256;

/** One mounted file or directory. Nothing can be linked or renamed from one volume to another. */
export interface Volume {
  rootPath: string;
  writable: boolean;
  isResult?: boolean;
}

/** A name in the guest's tree that is a mount, or that leads to one. */
export interface MountPoint {
  inode: number;
  volume?: Volume;
  /** Opens `volume` when a path first names this point. Until then it is an empty directory. */
  openVolume?(): Volume;
  children: Map<string, MountPoint>;
}

/** The result of resolving a guest's path. The file need not exist. */
export interface Place {
  volume?: Volume;
  /** Absent if no host directory backs the path. It is valid only during the call that resolved it. */
  hostPath?: string;
  point?: MountPoint;
  /** A mount point, or a directory reached as `.` or `..`. It can't be removed or replaced. */
  isFixed: boolean;
  /** The path ended in a slash. */
  mustBeDirectory?: boolean;
}

export interface Directory {
  volume?: Volume;
  host?: HostDirectory;
  point?: MountPoint;
}

/**
 * The guest's file tree, made of its mounts. Paths are resolved here one name at a time, including
 * links and `..`, so that the host's own resolution can never leave a mount.
 */
export class FileSystem {
  readonly root: Directory;
  readonly #anchors: HostDirectory[] = [];

  /** `createTmp` returns a new directory for `/tmp`. A run that never uses it writes nothing to disk. */
  constructor(mounts: readonly Mount[], createTmp?: () => string) {
    let inodes = 0;
    const newPoint = (): MountPoint => ({ inode: ++inodes, children: new Map() });
    const top = newPoint();
    const pointAt = (guestPath: string): MountPoint => {
      let point = top;
      for (const name of guestPath.split("/").filter((part) => part !== "")) {
        const child = point.children.get(name) ?? newPoint();
        point.children.set(name, child);
        point = child;
      }
      return point;
    };
    if (createTmp) {
      pointAt(TMP_PATH).openVolume = () =>
        this.#openVolume({ guestPath: TMP_PATH, hostPath: createTmp(), writable: true });
    }
    try {
      for (const mount of mounts) pointAt(mount.guestPath).volume = this.#openVolume(mount);
      this.root = this.open({
        volume: top.volume,
        hostPath: top.volume?.rootPath,
        point: top,
        isFixed: true,
      });
      if (this.root.host) this.#anchors.push(this.root.host);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** Resolves a path, which may not climb above `start`, and passes the result to `use`. */
  at<T>(start: Directory, path: string, followLast: boolean, use: (place: Place) => T): T {
    const entered: Directory[] = [];
    try {
      return use({
        ...this.#walk(start, entered, path, followLast),
        mustBeDirectory: path.endsWith("/"),
      });
    } finally {
      for (const { host } of entered) host?.close();
    }
  }

  /** The caller closes the directory's `host`. */
  open({ volume, hostPath, point }: Place): Directory {
    if (hostPath === undefined && !point) throw new WasiError("ENOENT");
    return {
      volume,
      point,
      host: hostPath === undefined ? undefined : new HostDirectory(hostPath),
    };
  }

  /** The names in a directory, mounts included, in a stable order. */
  list(place: Place): string[] {
    const { host, point } = this.open(place);
    try {
      // A Set would lose entries, because names that are not UTF-8 may decode to the same string.
      const names = host ? readdirSync(host.at(".")) : [];
      const mounts = [...(point?.children.keys() ?? [])];
      return [...names.filter((name) => !mounts.includes(name)), ...mounts].sort();
    } finally {
      host?.close();
    }
  }

  close(): void {
    for (const anchor of this.#anchors.splice(0)) anchor.close();
  }

  #openVolume({ guestPath, hostPath, writable, isResult }: Mount): Volume {
    const isDirectory = lstatSync(hostPath).isDirectory();
    if (guestPath === "/" && !isDirectory) {
      throw new RunError(
        "InvalidInput",
        "An input that is a file has the Target /",
        "Give it a name, like /input.",
      );
    }
    const anchor = HostDirectory.openReal(isDirectory ? hostPath : dirname(hostPath));
    this.#anchors.push(anchor);
    return { rootPath: anchor.at(isDirectory ? "." : basename(hostPath)), writable, isResult };
  }

  #walk(start: Directory, entered: Directory[], path: string, followLast: boolean): Place {
    const ahead = namesOf(path);
    let hops = 0;
    for (let name = ahead.shift(); name !== undefined; name = ahead.shift()) {
      if (name === ".") continue;
      if (name === "..") {
        const left = entered.pop();
        if (!left) throw new WasiError("ENOTCAPABLE");
        left.host?.close();
        continue;
      }
      const directory = entered.at(-1) ?? start;
      const point = directory.point?.children.get(name);
      if (point) point.volume ??= point.openVolume?.();
      const place = childOf(directory, name);
      const isLast = ahead.length === 0;
      if (isLast && !followLast) return place;

      if (place.hostPath !== undefined && lookUp(place.hostPath)?.isSymbolicLink()) {
        if (++hops > SYMLINK_HOPS_MAX) throw new WasiError("ELOOP");
        // A trailing slash requires a directory, as a trailing `.` does.
        ahead.unshift(...namesOf(readlinkSync(place.hostPath).replace(/\/$/, "/.")));
      } else if (isLast) return place;
      else if (entered.length === DEPTH_MAX) throw new WasiError("ENAMETOOLONG");
      else entered.push(this.open(place));
    }
    return placeOf(entered.at(-1) ?? start);
  }
}

export function placeOf({ volume, host, point }: Directory): Place {
  return { volume, hostPath: host?.at("."), point, isFixed: true };
}

export function childOf(directory: Directory, name: string): Place {
  const point = directory.point?.children.get(name);
  if (point?.volume)
    return { volume: point.volume, hostPath: point.volume.rootPath, point, isFixed: true };

  const { volume } = directory;
  const hostPath = directory.host?.at(name);
  if (!point) return { volume, hostPath, isFixed: false };
  // A name that leads to a deeper mount is a directory, even if the host has none there.
  return {
    volume,
    hostPath: lookUp(hostPath)?.isDirectory() ? hostPath : undefined,
    point,
    isFixed: true,
  };
}

function namesOf(path: string): string[] {
  if (path === "") throw new WasiError("ENOENT");
  if (path.startsWith("/")) throw new WasiError("ENOTCAPABLE");
  return path.split("/").filter((name) => name !== "");
}
