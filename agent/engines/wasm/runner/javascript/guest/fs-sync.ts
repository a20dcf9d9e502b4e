import { type DiskStatus, type FileStatus, OPEN_FLAGS } from "../host-interface.ts";
import { Buffer, dataOf, toBuffer, viewOf } from "./buffer.ts";
import { codedError, outOfRange, refuseOptions, unsupported, wrongType } from "./errors.ts";
import { Dirent, FILE_TYPES, Stats } from "./fs-stats.ts";
import { host } from "./host.ts";
import { fileURLToPath, URL } from "./url.ts";

export type PathLike = string | Uint8Array | URL;
export type FileOptions =
  | string
  | null
  | { encoding?: string | null; flag?: string | number; mode?: unknown; flush?: boolean };
type StatOptions = { throwIfNoEntry?: boolean };

export const CHUNK_BYTES = 65_536;

export const constants = {
  ...{ F_OK: 0, X_OK: 1, W_OK: 2, R_OK: 4 },
  ...{ COPYFILE_EXCL: 1, COPYFILE_FICLONE: 2, COPYFILE_FICLONE_FORCE: 4 },
  ...{ S_IRWXU: 0o700, S_IRUSR: 0o400, S_IWUSR: 0o200, S_IXUSR: 0o100 },
  ...{ S_IRWXG: 0o70, S_IRGRP: 0o40, S_IWGRP: 0o20, S_IXGRP: 0o10 },
  ...{ S_IRWXO: 0o7, S_IROTH: 0o4, S_IWOTH: 0o2, S_IXOTH: 0o1 },
  ...FILE_TYPES,
  ...OPEN_FLAGS,
};

const USUAL_MODES = [0o666, 0o644, 0o777, 0o755];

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
  ESPIPE: [29, "invalid seek"],
  EROFS: [30, "read-only file system"],
  ENAMETOOLONG: [36, "name too long"],
  ENOTEMPTY: [39, "directory not empty"],
  ELOOP: [40, "too many symbolic links encountered"],
};

/** The standard streams are not files in the sandbox, but scripts often name them so. */
const STREAM_PATHS = ["/dev/stdin", "/dev/stdout", "/dev/stderr"];

export function pathOf(path: PathLike): string {
  if (path instanceof URL) return pathOf(fileURLToPath(path));
  if (path instanceof Uint8Array) return pathOf(viewOf(path).toString());
  if (typeof path !== "string") throw wrongType("path", "a string, a Buffer or a URL", path);
  if (!path.includes("\0")) return path;
  throw codedError(TypeError, "ERR_INVALID_ARG_VALUE", "A path must have no null bytes");
}

function systemError(given: string, syscall: string, [path, dest]: string[]): Error {
  // Node has no code for a path that leaves the mounts.
  const code = given === "ENOTCAPABLE" ? "EACCES" : given;
  const [errno, text] = ERRORS[code] ?? [5, "i/o error"];
  const paths = `${path === undefined ? "" : ` '${path}'`}${dest === undefined ? "" : ` -> '${dest}'`}`;
  const error = new Error(`${code}: ${text}, ${syscall}${paths}`);
  return Object.assign(
    error,
    { errno: -errno, code, syscall },
    path !== undefined && { path },
    dest && { dest },
  );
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

/** The node chooses the permissions of new files, so only the usual ones may be asked for. */
export function checkMode(call: string, mode: unknown): void {
  const bits = typeof mode === "string" ? Number.parseInt(mode, 8) : mode;
  if (mode !== undefined && mode !== null && !USUAL_MODES.includes(bits as number))
    throw unsupported(`the mode 0o${Number(bits).toString(8)} in ${call}`);
}

function flagsOf(given: string | number): number {
  const { O_RDWR, O_WRONLY, O_CREAT, O_TRUNC, O_APPEND, O_EXCL, O_SYNC } = OPEN_FLAGS;
  if (typeof given === "number") {
    const unknown = Object.values(OPEN_FLAGS).reduce((rest, flag) => rest & ~flag, given);
    if (unknown) throw unsupported(`the flag ${unknown} of fs.open`);
    return given;
  }
  if (!/^(r|rs|sr|w|wx|xw|a|ax|xa|as|sa)\+?$/.test(given))
    throw codedError(TypeError, "ERR_INVALID_ARG_VALUE", `The flags '${given}' are invalid`);
  const bit = (letter: string, flags: number): number => (given.includes(letter) ? flags : 0);
  return (
    (bit("+", O_RDWR) || (given.includes("r") ? 0 : O_WRONLY)) |
    bit("w", O_CREAT | O_TRUNC) |
    bit("a", O_CREAT | O_APPEND) |
    bit("x", O_EXCL) |
    bit("s", O_SYNC)
  );
}

export function openSync(path: PathLike, flags?: string | number | null, mode?: unknown): number {
  checkMode("fs.open", mode);
  const stream = STREAM_PATHS.indexOf(pathOf(path));
  return stream >= 0
    ? stream
    : system("open", [path], (at) => host.open(at, flagsOf(flags ?? "r")));
}

export function closeSync(fd: number): void {
  if (fd >= STREAM_PATHS.length) system("close", [], () => host.close(fd));
}

function positionOf(position: unknown): number | undefined {
  return position === null || position === undefined || Number(position) === -1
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
  if (!ArrayBuffer.isView(buffer)) throw wrongType("buffer", "a Buffer or a typed array", buffer);
  const start = range.offset ?? 0;
  const end = start + (range.length ?? buffer.byteLength - start);
  if (start < 0 || end < start || end > buffer.byteLength)
    throw outOfRange("The offset and length are outside the buffer");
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

function withFile<T>(file: PathLike | number, flags: string | number, use: (fd: number) => T): T {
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
  const { encoding, flag = "w", mode, flush } = optionsOf(options);
  checkMode("fs.writeFile", mode);
  const content = dataOf(data, encoding);
  withFile(file, flag, (fd) => {
    writeSync(fd, content);
    if (flush) fsyncSync(fd);
  });
}

export function appendFileSync(
  file: PathLike | number,
  data: unknown,
  options?: FileOptions,
): void {
  const given = optionsOf(options);
  writeFileSync(file, data, { ...given, flag: given.flag ?? "a" });
}

export function copyFileSync(from: PathLike, to: PathLike, mode = 0): void {
  if (mode & constants.COPYFILE_FICLONE_FORCE) throw unsupported("COPYFILE_FICLONE_FORCE");
  const flags = mode & constants.COPYFILE_EXCL ? "wx" : "w";
  const copy = (source: number): void => {
    const [own, other] = [fstatSync(source), statSync(to, { throwIfNoEntry: false })];
    // Opening the target would empty the source.
    if (flags === "w" && own.ino === other?.ino && own.dev === other.dev) return;
    const chunk = new Buffer(CHUNK_BYTES);
    let count = readSync(source, chunk);
    withFile(to, flags, (target) => {
      for (; count > 0; count = readSync(source, chunk)) writeSync(target, chunk, 0, count);
    });
  };
  system("copyfile", [from, to], () => withFile(from, "r", copy));
}

function statusAt(syscall: string, path: PathLike, options?: StatOptions): Stats | undefined {
  refuseOptions(`fs.${syscall}`, options, "bigint");
  try {
    return new Stats(system(syscall, [path], (at) => host.stat(at, syscall !== "lstat")));
  } catch (error) {
    const isAbsent = ["ENOENT", "ENOTDIR"].includes(codeOf(error));
    if (isAbsent && options?.throwIfNoEntry === false) return undefined;
    throw error;
  }
}

export function statSync(path: PathLike, options?: StatOptions): Stats | undefined {
  return statusAt("stat", path, options);
}

export function lstatSync(path: PathLike, options?: StatOptions): Stats | undefined {
  return statusAt("lstat", path, options);
}

export function fstatSync(fd: number, options?: StatOptions): Stats {
  refuseOptions("fs.fstat", options, "bigint");
  return new Stats(system("fstat", [], () => host.fstat(fd)));
}

export function statfsSync(path: PathLike, options?: StatOptions): DiskStatus {
  refuseOptions("fs.statfs", options, "bigint");
  return system("statfs", [path], host.statfs);
}

export function accessSync(path: PathLike, mode = constants.F_OK): void {
  system("access", [path], (at) => host.access(at, mode));
}

/** Names come back as text in UTF-8 only. */
function checkNameEncoding(call: string, options?: FileOptions): void {
  const { encoding } = optionsOf(options);
  if (encoding && !/^utf-?8$/i.test(encoding))
    throw unsupported(`the encoding "${encoding}" of ${call}`);
}

export function realpathSync(path: PathLike, options?: FileOptions): string {
  checkNameEncoding("fs.realpath", options);
  // This reports a missing file or a loop, so the walk below ends.
  statusAt("realpath", path);
  const ahead = pathOf(path).split("/");
  const names: string[] = [];
  for (let name = ahead.shift(); name !== undefined; name = ahead.shift()) {
    if (name === "" || name === ".") continue;
    const at = [...names, name].join("/");
    if (name === "..") names.pop();
    else if (lstatSync(at)?.isSymbolicLink()) ahead.unshift(...readlinkSync(at).split("/"));
    else names.push(name);
  }
  return `/${names.join("/")}`;
}
realpathSync.native = realpathSync;

export function existsSync(path: PathLike): boolean {
  try {
    return Boolean(host.stat(pathOf(path), true));
  } catch {
    return false;
  }
}

export function readdirSync(
  path: PathLike,
  options?: string | { encoding?: string; withFileTypes?: boolean; recursive?: boolean },
): (string | Dirent)[] {
  checkNameEncoding("fs.readdir", options);
  const { withFileTypes, recursive } = optionsOf(options);
  const found: (string | Dirent)[] = [];
  const directories = [{ at: pathOf(path), prefix: "" }];
  for (const { at, prefix } of directories) {
    for (const name of system("scandir", [at], host.list)) {
      // As in Node, only a listing of names follows links to directories.
      const mode = withFileTypes || recursive ? modeAt(`${at}/${name}`, !withFileTypes) : 0;
      const entry = new Dirent(name, at, mode);
      found.push(withFileTypes ? entry : prefix + name);
      if (recursive && entry.isDirectory())
        directories.push({
          at: String(host.path("join", [at, name])),
          prefix: `${prefix}${name}/`,
        });
    }
  }
  return found;
}

/** A file that vanishes during a listing, such as a rotated log, must not fail the listing. */
function modeAt(path: string, followsLink: boolean): FileStatus["mode"] {
  try {
    return host.stat(path, followsLink).mode;
  } catch {
    return 0;
  }
}

/** With `recursive`, it returns the first directory that it made. */
export function mkdirSync(
  path: PathLike,
  options?: number | string | { recursive?: boolean; mode?: unknown },
): string | undefined {
  const { recursive, mode } =
    typeof options === "object" ? { ...options } : { recursive: false, mode: options };
  checkMode("fs.mkdir", mode);
  return system("mkdir", [path], recursive ? makeDirectories : host.mkdir) ?? undefined;
}

function makeDirectories(at: string): string | undefined {
  if (statSync(at, { throwIfNoEntry: false })?.isDirectory()) return undefined;
  const parent = String(host.path("dirname", [at]));
  const first = parent === at || existsSync(parent) ? undefined : makeDirectories(parent);
  // A path that ends in a dot exists once its parent does.
  if (first === undefined || !existsSync(at)) host.mkdir(at);
  return first ?? at;
}

export function mkdtempSync(prefix: PathLike, options?: FileOptions): string {
  checkNameEncoding("fs.mkdtemp", options);
  const random = new Buffer(3);
  host.fillRandom(random);
  return system("mkdtemp", [pathOf(prefix) + random.toString("hex")], (at) => {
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

export function rmdirSync(path: PathLike, options?: object): void {
  refuseOptions("fs.rmdir", options, "recursive");
  system("rmdir", [path], host.rmdir);
}

export function unlinkSync(path: PathLike): void {
  system("unlink", [path], host.unlink);
}

export function renameSync(from: PathLike, to: PathLike): void {
  system("rename", [from, to], host.rename);
}

export function linkSync(from: PathLike, to: PathLike): void {
  system("link", [from, to], host.link);
}

export function symlinkSync(target: PathLike, path: PathLike): void {
  system("symlink", [target, path], host.symlink);
}

export function readlinkSync(path: PathLike, options?: FileOptions): string {
  checkNameEncoding("fs.readlink", options);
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

export const fdatasyncSync = fsyncSync;

export function utimesSync(path: PathLike, atime: Date | number, mtime: Date | number): void {
  const msOf = (time: Date | number): number => Number(time) * (time instanceof Date ? 1 : 1000);
  system("utime", [path], (at) => host.setTimes(at, msOf(atime), msOf(mtime)));
}
