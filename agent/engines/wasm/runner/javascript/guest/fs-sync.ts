import type { FileStatus } from "../host-interface.ts";
import { Buffer, toBuffer, viewOf } from "./buffer.ts";
import { codedError, host } from "./host.ts";
import { dataOf } from "./streams.ts";
import { fileURLToPath, URL } from "./url.ts";

export type PathLike = string | Uint8Array | URL;
export type FileOptions = string | null | { encoding?: string | null; flag?: string };

export const CHUNK_BYTES = 65_536;

export const constants = { F_OK: 0, X_OK: 1, W_OK: 2, R_OK: 4, COPYFILE_EXCL: 1 };

/** Linux's numbers, and Node's wording. */
const ERRORS: Record<string, [errno: number, text: string]> = {
  EPERM: [1, "operation not permitted"],
  ENOENT: [2, "no such file or directory"],
  EIO: [5, "i/o error"],
  EBADF: [9, "bad file descriptor"],
  EACCES: [13, "permission denied"],
  EBUSY: [16, "resource busy or locked"],
  EEXIST: [17, "file already exists"],
  EXDEV: [18, "cross-device link not permitted"],
  ENOTDIR: [20, "not a directory"],
  EISDIR: [21, "illegal operation on a directory"],
  EINVAL: [22, "invalid argument"],
  EROFS: [30, "read-only file system"],
  ENAMETOOLONG: [36, "name too long"],
  ENOTEMPTY: [39, "directory not empty"],
  ELOOP: [40, "too many symbolic links encountered"],
};

/** The standard streams are not files in the sandbox, but scripts often name them so. */
const STREAM_PATHS = ["/dev/stdin", "/dev/stdout", "/dev/stderr"];

export function pathOf(path: PathLike): string {
  if (typeof path === "string") return path;
  if (path instanceof URL) return fileURLToPath(path);
  if (path instanceof Uint8Array) return viewOf(path).toString();
  const message = `The path must be a string, a Buffer or a URL, not ${typeof path}`;
  throw codedError(TypeError, "ERR_INVALID_ARG_TYPE", message);
}

function systemError(given: string, syscall: string, [path, dest]: string[]): Error {
  // Node has no code for a path that leaves the mounts.
  const code = given === "ENOTCAPABLE" ? "EACCES" : given;
  const [errno, text] = ERRORS[code] ?? [5, "i/o error"];
  const paths = `${path === undefined ? "" : ` '${path}'`}${dest === undefined ? "" : ` -> '${dest}'`}`;
  const error = new Error(`${code}: ${text}, ${syscall}${paths}`);
  return Object.assign(error, { errno: -errno, code, syscall }, path && { path }, dest && { dest });
}

/** Runs a host call on the paths, and gives its failure the form of Node's. */
function system<T>(syscall: string, given: PathLike[], call: (a: string, b: string) => T): T {
  const paths = given.map(pathOf);
  try {
    return call(paths[0] as string, paths[1] as string);
  } catch (error) {
    const code = codeOf(error);
    throw /^E[A-Z0-9]+$/.test(code) ? systemError(code, syscall, paths) : error;
  }
}

function codeOf(error: unknown): string {
  return String((error as { code?: unknown } | undefined)?.code);
}

export function optionsOf<T extends object>(
  given?: T | string | null,
): Partial<T> & { encoding?: string | null } {
  return typeof given === "string" ? ({ encoding: given } as never) : (given ?? {});
}

class FileType {
  readonly #type: FileStatus["type"];

  constructor(type: FileStatus["type"]) {
    this.#type = type;
  }

  isFile(): boolean {
    return this.#type === "file";
  }

  isDirectory(): boolean {
    return this.#type === "directory";
  }

  isSymbolicLink(): boolean {
    return this.#type === "symlink";
  }
}

export class Stats extends FileType {
  declare size: number;

  constructor({ type, ...status }: FileStatus) {
    super(type);
    const [atime, mtime, ctime] = [status.atimeMs, status.mtimeMs, status.ctimeMs].map(
      (ms) => new Date(Math.round(ms)),
    );
    Object.assign(this, status, { atime, mtime, ctime });
  }
}

export class Dirent extends FileType {
  readonly name: string;
  readonly parentPath: string;

  constructor(name: string, parentPath: string, type: FileStatus["type"]) {
    super(type);
    this.name = name;
    this.parentPath = parentPath;
  }
}

export function openSync(path: PathLike, flags = "r"): number {
  const stream = STREAM_PATHS.indexOf(pathOf(path));
  return stream >= 0 ? stream : system("open", [path], (at) => host.open(at, flags));
}

export function closeSync(fd: number): void {
  if (fd >= STREAM_PATHS.length) system("close", [], () => host.close(fd));
}

function positionOf(position: unknown): number | undefined {
  return position === null || position === undefined || position === -1
    ? undefined
    : Number(position);
}

interface Range {
  offset?: number;
  length?: number;
  position?: number | null;
}

function partOf(
  buffer: ArrayBufferView,
  [first, length, position]: unknown[],
): [Uint8Array, number?] {
  const range = (
    typeof first === "object" && first ? first : { offset: first, length, position }
  ) as Range;
  const start = range.offset ?? 0;
  const end = start + (range.length ?? buffer.byteLength - start);
  if (start < 0 || end > buffer.byteLength)
    throw codedError(
      RangeError,
      "ERR_OUT_OF_RANGE",
      "The offset and length are outside the buffer",
    );
  return [viewOf(buffer).subarray(start, end), positionOf(range.position)];
}

export function readSync(fd: number, buffer: ArrayBufferView, ...range: unknown[]): number {
  return system("read", [], () => host.read(fd, ...partOf(buffer, range)));
}

export function writeSync(fd: number, data: string | ArrayBufferView, ...rest: unknown[]): number {
  return system("write", [], () =>
    typeof data === "string"
      ? host.write(fd, dataOf(data, rest[1] as string), positionOf(rest[0]))
      : host.write(fd, ...partOf(data, rest)),
  );
}

function withFile<T>(file: PathLike | number, flags: string, use: (fd: number) => T): T {
  if (typeof file === "number") return use(file);
  const fd = openSync(file, flags);
  try {
    return use(fd);
  } finally {
    closeSync(fd);
  }
}

export function readFileSync(file: PathLike | number, options?: FileOptions): string | Buffer {
  const { encoding, flag = "r" } = optionsOf(options);
  const bytes = withFile(file, flag, (fd) => {
    // The size is only a first guess: files in /proc report none, and a log may grow.
    const chunks: Uint8Array[] = [];
    for (let size = fstatSync(fd).size || CHUNK_BYTES; ; size = CHUNK_BYTES) {
      const chunk = new Buffer(size);
      const count = readSync(fd, chunk);
      if (count === 0) return chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks);
      chunks.push(count < size ? toBuffer(chunk.subarray(0, count)) : chunk);
    }
  });
  return encoding ? bytes.toString(encoding) : bytes;
}

export function writeFileSync(file: PathLike | number, data: unknown, options?: FileOptions): void {
  const { encoding, flag = "w" } = optionsOf(options);
  const content = dataOf(data, encoding);
  withFile(file, flag, (fd) => writeSync(fd, content));
}

export function appendFileSync(
  file: PathLike | number,
  data: unknown,
  options?: FileOptions,
): void {
  writeFileSync(file, data, { flag: "a", ...optionsOf(options) });
}

export function copyFileSync(from: PathLike, to: PathLike, mode = 0): void {
  withFile(from, "r", (source) => {
    const [own, other] = [
      host.fstat(source),
      existsSync(to) ? host.stat(pathOf(to), true) : undefined,
    ];
    const flags = mode & constants.COPYFILE_EXCL ? "wx" : "w";
    // Opening the target would empty the source.
    if (flags === "w" && own.ino === other?.ino && own.dev === other.dev) return;
    withFile(to, flags, (target) => {
      const chunk = new Buffer(CHUNK_BYTES);
      for (let count = readSync(source, chunk); count > 0; count = readSync(source, chunk))
        writeSync(target, chunk, 0, count);
    });
  });
}

function statusAt(
  syscall: string,
  path: PathLike,
  { throwIfNoEntry = true } = {},
): Stats | undefined {
  try {
    return new Stats(system(syscall, [path], (at) => host.stat(at, syscall !== "lstat")));
  } catch (error) {
    if (throwIfNoEntry || !["ENOENT", "ENOTDIR"].includes(codeOf(error))) throw error;
    return undefined;
  }
}

export function statSync(path: PathLike, options?: object): Stats | undefined {
  return statusAt("stat", path, options);
}

export function lstatSync(path: PathLike, options?: object): Stats | undefined {
  return statusAt("lstat", path, options);
}

export function fstatSync(fd: number): Stats {
  return new Stats(system("fstat", [], () => host.fstat(fd)));
}

export function accessSync(path: PathLike, mode = constants.F_OK): void {
  if (!statusAt("access", path)?.isFile() || !(mode & (constants.R_OK | constants.W_OK))) return;
  const flags = mode & constants.W_OK ? "r+" : "r";
  system("access", [path], (at) => host.close(host.open(at, flags)));
}

export function existsSync(path: PathLike): boolean {
  try {
    return Boolean(host.stat(pathOf(path), true));
  } catch {
    return false;
  }
}

export function readdirSync(
  path: PathLike,
  options?: string | { withFileTypes?: boolean; recursive?: boolean },
): (string | Dirent)[] {
  const { withFileTypes, recursive } = optionsOf(options);
  const found: (string | Dirent)[] = [];
  const directories = [{ at: pathOf(path), prefix: "" }];
  for (const { at, prefix } of directories) {
    for (const name of system("scandir", [at], host.list)) {
      const type = withFileTypes || recursive ? typeAt(`${at}/${name}`) : "other";
      found.push(withFileTypes ? new Dirent(name, at, type) : prefix + name);
      if (recursive && type === "directory")
        directories.push({
          at: String(host.path("join", [at, name])),
          prefix: `${prefix}${name}/`,
        });
    }
  }
  return found;
}

/** A file that vanishes during a listing, such as a rotated log, must not fail the listing. */
function typeAt(path: string): FileStatus["type"] {
  try {
    return host.stat(path, false).type;
  } catch {
    return "other";
  }
}

/** With `recursive`, it returns the first directory that it made. */
export function mkdirSync(path: PathLike, options?: { recursive?: boolean }): string | undefined {
  if (!options?.recursive) return void system("mkdir", [path], host.mkdir);
  const at = pathOf(path);
  if (statSync(at, { throwIfNoEntry: false })?.isDirectory()) return undefined;
  const parent = String(host.path("dirname", [at]));
  const first = parent === at || existsSync(parent) ? undefined : mkdirSync(parent, options);
  mkdirSync(at);
  return first ?? at;
}

export function mkdtempSync(prefix: string): string {
  const random = new Buffer(3);
  host.fillRandom(random);
  return system("mkdtemp", [prefix + random.toString("hex")], (at) => {
    host.mkdir(at);
    return at;
  });
}

export function rmSync(path: PathLike, { recursive = false, force = false } = {}): void {
  const stats = lstatSync(path, { throwIfNoEntry: !force });
  if (!stats) return;
  if (!stats.isDirectory()) unlinkSync(path);
  else if (!recursive)
    throw codedError(Error, "ERR_FS_EISDIR", `Path is a directory: ${pathOf(path)}`);
  else {
    for (const name of readdirSync(path)) rmSync(`${pathOf(path)}/${name}`, { recursive, force });
    rmdirSync(path);
  }
}

export function rmdirSync(path: PathLike): void {
  system("rmdir", [path], host.rmdir);
}

export function unlinkSync(path: PathLike): void {
  system("unlink", [path], host.unlink);
}

export function renameSync(from: PathLike, to: PathLike): void {
  system("rename", [from, to], host.rename);
}

export function symlinkSync(target: PathLike, path: PathLike): void {
  system("symlink", [target, path], host.symlink);
}

export function readlinkSync(path: PathLike): string {
  return system("readlink", [path], host.readlink);
}

export function ftruncateSync(fd: number, size = 0): void {
  system("ftruncate", [], () => host.truncate(fd, size));
}

export function truncateSync(path: PathLike, size = 0): void {
  withFile(path, "r+", (fd) => ftruncateSync(fd, size));
}

export function fsyncSync(fd: number): void {
  system("fsync", [], () => host.sync(fd));
}

export function utimesSync(path: PathLike, atime: Date | number, mtime: Date | number): void {
  const msOf = (time: Date | number): number => Number(time) * (time instanceof Date ? 1 : 1000);
  system("utime", [path], (at) => host.setTimes(at, msOf(atime), msOf(mtime)));
}
