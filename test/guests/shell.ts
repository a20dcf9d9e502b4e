// AssemblyScript. A guest for tests: each argument is one command, such as "write out/a.txt hello".
// Paths go to WASI untouched, relative to the preopened root. A call that fails prints its errno.
import {
  fd_close,
  fd_filestat_set_size,
  fd_filestat_set_times,
  fd_prestat_get,
  fd_read,
  fd_readdir,
  fd_write,
  path_create_directory,
  path_filestat_set_times,
  path_link,
  path_open,
  path_remove_directory,
  path_rename,
  path_symlink,
  path_unlink_file,
  poll_oneoff,
  prestat,
} from "@assemblyscript/wasi-shim/assembly/bindings/wasi_snapshot_preview1";

const READ: u64 = 2;
const WRITE: u64 = 64;
const CREATE: u16 = 1;
const DIRECTORY: u16 = 2;
const TRUNCATE: u16 = 8;
const APPEND: u16 = 1;
const FOLLOW: u32 = 1;
const MODIFIED_AT: u16 = 4;
const MODIFIED_NOW: u16 = 8;

const result = memory.data(8);
const iovec = memory.data(8);
const subscription = memory.data(48);
const event = memory.data(32);
const buffer = new Uint8Array(65536);

// Made into a component, it must give the adapter its memory, or both would use the same pages.
export function cabi_realloc(_old: usize, _oldSize: usize, _alignment: usize, size: usize): usize {
  return heap.alloc(size);
}

// Other hosts put a root of their own first, so take the last preopened directory.
let cwd: u32 = 3;
while (fd_prestat_get(cwd + 1, changetype<prestat>(result)) === 0) cwd++;

class Text {
  bytes: ArrayBuffer;
  constructor(text: string) {
    this.bytes = String.UTF8.encode(text);
  }
  get at(): usize {
    return changetype<usize>(this.bytes);
  }
  get size(): usize {
    return this.bytes.byteLength;
  }
}

function open(path: Text, how: u16, rights: u64, flags: u16 = 0): u16 {
  return path_open(cwd, FOLLOW, path.at, path.size, how, rights, 0, flags, result);
}

function transfer(fd: u32, at: usize, size: usize, writes: bool): u16 {
  store<usize>(iovec, at);
  store<usize>(iovec, size, 4);
  return writes ? fd_write(fd, iovec, 1, result) : fd_read(fd, iovec, 1, result);
}

function fill(fd: u32, size: i32): u16 {
  buffer.fill(120);
  for (let left = size; left > 0; left -= buffer.length) {
    const errno = transfer(fd, buffer.dataStart, min(left, buffer.length), true);
    if (errno) return errno;
  }
  return 0;
}

function cat(fd: u32): u16 {
  while (true) {
    const errno = transfer(fd, buffer.dataStart, buffer.length, false);
    if (errno || load<u32>(result) === 0) return errno;
    transfer(1, buffer.dataStart, load<u32>(result), true);
  }
}

function list(fd: u32): u16 {
  const errno = fd_readdir(fd, buffer.dataStart, buffer.length, 0, result);
  const names: string[] = [];
  for (
    let at = buffer.dataStart;
    at < buffer.dataStart + load<u32>(result);
    at += 24 + load<u32>(at, 16)
  ) {
    names.push(String.UTF8.decodeUnsafe(at + 24, load<u32>(at, 16)));
  }
  console.log(names.slice(2).join(" "));
  return errno;
}

function sleep(ms: i32): u16 {
  store<u32>(subscription, 1, 16);
  store<u64>(subscription, u64(ms) * 1_000_000, 24);
  return poll_oneoff(subscription, event, 1, result);
}

/** The commands that open their path first. */
function withFile(command: string, path: Text, rest: string): u16 {
  let errno: u16 = 0;
  if (command === "write" || command === "fill") errno = open(path, CREATE | TRUNCATE, WRITE);
  else if (command === "append") errno = open(path, CREATE, WRITE, APPEND);
  else if (command === "resize") errno = open(path, 0, WRITE);
  else errno = open(path, ["ls", "cd", "peek"].includes(command) ? DIRECTORY : 0, READ);
  if (errno) return errno;

  const fd = load<u32>(result);
  const text = new Text(`${rest}\n`);
  if (command === "peek") return fd_readdir(fd, buffer.dataStart, 100, 0, result);
  if (command === "cd") cwd = fd;
  if (command === "cd" || command === "hold") return 0;
  if (command === "cat") errno = cat(fd);
  else if (command === "ls") errno = list(fd);
  else if (command === "fill") errno = fill(fd, i32.parse(rest));
  else if (command === "resize") errno = fd_filestat_set_size(fd, i64.parse(rest));
  else if (command === "ftouch") errno = fd_filestat_set_times(fd, 0, 0, MODIFIED_NOW);
  else errno = transfer(fd, text.at, text.size, true);
  fd_close(fd);
  return errno;
}

function run(words: string[]): u16 {
  const command = words[0];
  const first = words.length > 1 ? words[1] : "";
  const a = new Text(first);
  const b = new Text(words.slice(2).join(" "));
  if (command === "echo") console.log(words.slice(1).join(" "));
  else if (command === "warn") process.stderr.write(`${words.slice(1).join(" ")}\n`);
  else if (command === "env")
    console.log(process.env.has(first) ? process.env.get(first) : "(unset)");
  else if (command === "keep") return withFile("append", a, process.env.get(words[2]));
  else if (command === "exit") process.exit(i32.parse(first));
  else if (command === "stdin") return cat(0);
  else if (command === "flood") return fill(1, i32.parse(first));
  else if (command === "sleep") return sleep(i32.parse(first));
  else if (command === "mkdir") return path_create_directory(cwd, a.at, a.size);
  else if (command === "rmdir") return path_remove_directory(cwd, a.at, a.size);
  else if (command === "rm") return path_unlink_file(cwd, a.at, a.size);
  else if (command === "mv") return path_rename(cwd, a.at, a.size, cwd, b.at, b.size);
  else if (command === "ln") return path_link(cwd, FOLLOW, a.at, a.size, cwd, b.at, b.size);
  else if (command === "symlink") return path_symlink(a.at, a.size, cwd, b.at, b.size);
  else if (command === "touch")
    return path_filestat_set_times(cwd, FOLLOW, a.at, a.size, 0, 0, MODIFIED_NOW);
  else if (command === "backdate")
    return path_filestat_set_times(cwd, FOLLOW, a.at, a.size, 0, 0, MODIFIED_AT);
  else if (command === "await") {
    while (open(a, 0, READ)) sleep(5);
    return fd_close(load<u32>(result));
  } else if (command === "repeat") {
    const commands = words.slice(2).join(" ").split(" ; ");
    for (let count = 0; count < i32.parse(first); count++) {
      for (let at = 0; at < commands.length; at++)
        run(commands[at].replaceAll("#", count.toString()).split(" "));
    }
  } else return withFile(command, a, words.slice(2).join(" "));
  return 0;
}

for (let index = 1; index < process.argv.length; index++) {
  const errno = run(process.argv[index].split(" "));
  if (errno) console.log(`errno ${errno}`);
}
