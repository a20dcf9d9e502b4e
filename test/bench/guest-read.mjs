// A guest reads a cached 1 GiB file to its end: as a job, and straight on Node's own WASI.
// @wasmer/wasi has no files but those in its memory, so it reads a smaller one from there.
import { randomBytes } from "node:crypto";
import { appendFileSync, mkdirSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { WASI } from "node:wasi";
import loadWabt from "wabt";
import {
  Bench,
  inline,
  jobRunner,
  percentile,
  residentMiB,
  show,
  timeOf,
  timesOf,
  withDescendants,
} from "./harness.mjs";

const { values: flags } = parseArgs({ options: { runtime: { type: "string", default: "node" } } });
const MiB = 2 ** 20;
const FILE_BYTES = 1024 * MiB;
const WASMER_FILE_BYTES = 32 * MiB;
const CHUNK_SIZES = [1024, 8192, 65_536, MiB];
const ROUNDS = 9;

const wabt = await loadWabt();

/** It traps unless it has read that much of /in/big. */
function reader(chunkBytes, totalBytes, rootFd = 3) {
  const text = `(module
    (import "wasi_snapshot_preview1" "path_open"
      (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
    (memory (export "memory") 32)
    (data (i32.const 16) "in/big")
    (func (export "_start") (local $total i32)
      (drop (call $open (i32.const ${rootFd}) (i32.const 1) (i32.const 16) (i32.const 6) (i32.const 0)
        (i64.const 2) (i64.const 0) (i32.const 0) (i32.const 8)))
      (i32.store (i32.const 0) (i32.const 65536))
      (i32.store (i32.const 4) (i32.const ${chunkBytes}))
      (loop $more
        (if (call $read (i32.load (i32.const 8)) (i32.const 0) (i32.const 1) (i32.const 12))
          (then unreachable))
        (local.set $total (i32.add (local.get $total) (i32.load (i32.const 12))))
        (br_if $more (i32.load (i32.const 12))))
      (if (i32.ne (local.get $total) (i32.const ${totalBytes})) (then unreachable))))`;
  return wabt.parseWat("reader.wat", text).toBinary({}).buffer;
}

const medianMs = async (work) => percentile(await timesOf(ROUNDS, work), 0.5);

/** Each round copies the file into a new file system, and that is timed apart from the reads. */
async function onWasmer() {
  const { init, WASI } = createRequire(import.meta.url)("@wasmer/wasi");
  await init();
  const content = randomBytes(WASMER_FILE_BYTES);
  const speedOf = (times) =>
    `${((1000 * WASMER_FILE_BYTES) / FILE_BYTES / percentile(times, 0.5)).toFixed(2)} GiB/s`;
  const copyTimes = [];
  for (const chunkBytes of CHUNK_SIZES) {
    const module = new WebAssembly.Module(reader(chunkBytes, WASMER_FILE_BYTES, 4));
    const readTimes = [];
    while (readTimes.length < ROUNDS) {
      const wasi = new WASI({ args: [], env: {}, preopens: { "/": "/" } });
      wasi.fs.createDir("/in");
      const file = wasi.fs.open("/in/big", { read: true, write: true, create: true });
      copyTimes.push(await timeOf(() => file.write(content)));
      // A file in its memory has one position, which all who open the file share.
      file.seek(0);
      wasi.instantiate(module, {});
      readTimes.push(await timeOf(() => wasi.start()));
      wasi.fs.removeFile("/in/big");
    }
    show(`@wasmer/wasi, in reads of ${chunkBytes / 1024} KiB`, speedOf(readTimes));
  }
  show("@wasmer/wasi, copying the file in first", speedOf(copyTimes));
}

const bench = new Bench(flags.runtime);
try {
  bench.showMachine();
  const SourcePath = join(bench.directory, "in");
  mkdirSync(SourcePath);
  for (let size = 0; size < FILE_BYTES; size += 64 * MiB)
    appendFileSync(join(SourcePath, "big"), randomBytes(64 * MiB), { flush: true });
  const { apiUrl, agentPid } = await bench.startFleet(["--allow-path", SourcePath]);
  const InputSources = [
    { Source: { Type: "localDirectory", Params: { SourcePath } }, Target: "/in" },
  ];

  function asJob(bytes) {
    const Engine = { Type: "wasm", Params: { EntryModule: { Source: inline(bytes) } } };
    return medianMs(jobRunner(apiUrl, Engine, "", { InputSources }));
  }
  await asJob(reader(0, 0));
  const overheadMs = await asJob(reader(0, 0));
  show("A job that reads nothing, to be taken off", `${overheadMs.toFixed(0)} ms`);

  for (const chunkBytes of CHUNK_SIZES) {
    const bytes = reader(chunkBytes, FILE_BYTES);
    const module = new WebAssembly.Module(bytes);
    const prepared = Array.from({ length: ROUNDS }, () => {
      const wasi = new WASI({ version: "preview1", preopens: { "/": bench.directory } });
      const instance = new WebAssembly.Instance(module, wasi.getImportObject());
      return () => wasi.start(instance);
    });
    const theirs = 1000 / (await medianMs(() => prepared.pop()()));
    const ours = 1000 / ((await asJob(bytes)) - overheadMs);
    const share = Math.round((100 * ours) / theirs);
    show(
      `In reads of ${chunkBytes / 1024} KiB`,
      `${ours.toFixed(1)} GiB/s, ${share}% of node:wasi's ${theirs.toFixed(1)}`,
    );
  }
  const [, ...runners] = withDescendants(agentPid);
  show("The runner's peak", `${Math.max(...runners.map((pid) => residentMiB(pid, "VmHWM")))} MiB`);
  await onWasmer();
} finally {
  await bench.close();
}
