import { RunError } from "../../../../core/base/failure.ts";
import type { Stream } from "../../../../core/base/frames.ts";
import { RIGHT, WasiError } from "./abi.ts";
import type { Directory } from "./file-system.ts";
import type { OpenFile } from "./open-file.ts";

const OPEN_FILES_MAX = 512;

export interface Rights {
  base: number;
  inheriting: number;
}

interface Common {
  flags: number;
  rights: Rights;
  /**
   * The rights that the guest has given up. Toolchains disagree on which rights to ask for, so
   * beyond reading and writing only these are enforced. Mounts, not rights, confine a guest.
   */
  dropped: Rights;
}

export interface FileDescriptor extends Common {
  kind: "file";
  file: OpenFile;
  isOnWritableVolume: boolean;
  isResult?: boolean;
}

export interface DirectoryDescriptor extends Common {
  kind: "directory";
  directory: Directory;
  preopenedAs?: string;
  /**
   * The listing is kept between `fd_readdir` calls, so cookies stay valid while the directory
   * changes.
   */
  listing?: string[];
}

export type Descriptor =
  | FileDescriptor
  | DirectoryDescriptor
  | (Common & { kind: "stdin" })
  | (Common & { kind: "output"; stream: Stream });

/** A guest's file descriptors. */
export class Descriptors {
  readonly #open = new Map<number, Descriptor>();

  /** Call before opening a file that will be passed to `add`. */
  checkLimit(): void {
    if (this.#open.size < OPEN_FILES_MAX) return;
    throw new RunError(
      "OpenFilesLimit",
      `The task had more than ${OPEN_FILES_MAX} files open`,
      "Close each file when done with it.",
    );
  }

  add(descriptor: Descriptor): number {
    let fd = 0;
    while (this.#open.has(fd)) fd++;
    this.#open.set(fd, descriptor);
    return fd;
  }

  get(fd: number, right = 0): Descriptor {
    const descriptor = this.#open.get(fd);
    if (!descriptor) throw new WasiError("EBADF");
    if (descriptor.dropped.base & right) throw new WasiError("ENOTCAPABLE");
    return descriptor;
  }

  file(fd: number, right: number): FileDescriptor {
    const descriptor = this.get(fd, right);
    if (descriptor.kind === "file") return descriptor;
    const lacksOffset = descriptor.kind !== "directory" && right & (RIGHT.seek | RIGHT.tell);
    throw new WasiError(lacksOffset ? "ESPIPE" : "EBADF");
  }

  directory(fd: number, right: number): DirectoryDescriptor {
    const descriptor = this.get(fd, right);
    if (descriptor.kind === "directory") return descriptor;
    throw new WasiError("ENOTDIR");
  }

  close(fd: number): void {
    const descriptor = this.get(fd);
    this.#open.delete(fd);
    if (descriptor.kind === "file") descriptor.file.close();
    // The preopened root belongs to the file system.
    if (descriptor.kind === "directory" && !descriptor.preopenedAs)
      descriptor.directory.host?.close();
  }

  renumber(from: number, to: number): void {
    const descriptor = this.get(from);
    if (from === to) return;
    this.close(to);
    this.#open.delete(from);
    this.#open.set(to, descriptor);
  }

  closeAll(): void {
    for (const fd of [...this.#open.keys()]) this.close(fd);
  }
}
