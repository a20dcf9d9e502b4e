import { spawnSync } from "node:child_process";
import {
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";
import { describe, expect, test } from "vitest";
import { joinStream, STDERR, STDOUT } from "../../core/base/frames.ts";
import { compileScript } from "../../core/platform/compile-script.ts";
import { fromRoot, runtimes, scratch } from "../support/environment.ts";
import { inline, wasmJob } from "../support/guests.ts";
import { runOn, useSandbox } from "../support/sandbox.ts";

const FOLDER = fromRoot("test/scripts/parity");
const SCRIPTS = readdirSync(FOLDER).filter((name) => /\.[cm]?[jt]s$/.test(name));
const ARGS = ["--since", "24h", "-v", "a b"];
const ENV = { SITE: "oslo" };
const STDIN = Buffer.from(`first\r\n${"ø€😀".repeat(20_000)}\nlast`);

/** Each script may write in `work`, which is in its working directory. */
function workspace() {
  const work = join(scratch(), "work");
  mkdirSync(work);
  return work;
}

function filesIn(directory) {
  return readdirSync(directory, { withFileTypes: true }).map((entry) => {
    const path = join(directory, entry.name);
    if (lstatSync(path).isSymbolicLink()) return [entry.name, readlinkSync(path)];
    return [entry.name, entry.isDirectory() ? filesIn(path) : readFileSync(path, "latin1")];
  });
}

const outcomesUnderNode = new Map();

function underNode(name) {
  if (outcomesUnderNode.has(name)) return outcomesUnderNode.get(name);
  const work = workspace();
  let path = join(FOLDER, name);
  // Node 20 can't strip types.
  if (name.endsWith("ts")) {
    const outfile = join(scratch(), "main.mjs");
    buildSync({ entryPoints: [path], outfile, bundle: true, platform: "node", format: "esm" });
    path = outfile;
  }
  const options = { cwd: join(work, ".."), env: ENV, input: STDIN, encoding: "utf8" };
  const { status, stdout, stderr } = spawnSync(process.execPath, [path, ...ARGS], options);
  outcomesUnderNode.set(name, { code: status, stdout, stderr, files: filesIn(work) });
  return outcomesUnderNode.get(name);
}

async function inSandbox({ engine }, source, { work = workspace(), Memory = "256MiB" } = {}) {
  const modulePath = join(scratch(), "script");
  writeFileSync(modulePath, await compileScript(source));
  const File = { Source: inline("staged"), Alias: source.name };
  const Engine = { Type: "javascript", Params: { File, Parameters: ARGS } };
  const frames = [];
  const { code } = await runOn(
    engine,
    wasmJob("", [], { task: { Engine, Resources: { Memory } } }),
    {
      modulePath,
      env: ENV,
      stdin: STDIN,
      mounts: [{ guestPath: "/work", hostPath: work, writable: true }],
      write: (type, bytes) => frames.push({ type, bytes: Buffer.from(bytes) }),
    },
  );
  const [stdout, stderr] = [STDOUT, STDERR].map((stream) => String(joinStream(frames, stream)));
  return { code, stdout, stderr, work };
}

const snippet = (code) => ({ name: "main.js", bytes: Buffer.from(code) });

describe.for(runtimes().filter(({ executable }) => executable))("on $name", (runtime) => {
  const sandbox = useSandbox(runtime);

  test.for(SCRIPTS)(
    "%s gives the output, exit code and files that it gives under Node",
    async (name) => {
      const path = join(FOLDER, name);
      const expected = underNode(name);
      const actual = await inSandbox(sandbox, { name, path, bytes: readFileSync(path) });
      // A script that crashed early in both would compare as equal, so each names its exit code.
      expect(expected.code, expected.stderr).toBe(Number(/^exit-(\d+)/.exec(name)?.[1] ?? 0));
      expect(expected.stdout).not.toBe("");
      expect(actual.stdout, actual.stderr).toBe(expected.stdout);
      expect(actual.code, actual.stderr).toBe(expected.code);
      expect(actual.stderr !== "", actual.stderr).toBe(expected.stderr !== "");
      expect(filesIn(actual.work)).toEqual(expected.files);
    },
  );

  test("a compressed log that is larger than the task's memory is read line by line", async () => {
    const work = workspace();
    writeFileSync(join(work, "log.gz"), gzipSync(`${"x".repeat(999)}\n`.repeat(40_000)));
    const code = `
      import fs from "node:fs"; import readline from "node:readline"; import zlib from "node:zlib";
      const input = fs.createReadStream("work/log.gz").pipe(zlib.createGunzip());
      let count = 0;
      for await (const line of readline.createInterface({ input }))
        if (++count % 1000 === 0) await new Promise((resolve) => setTimeout(resolve));
      console.log(count);`;
    const { stdout } = await inSandbox(sandbox, snippet(code), { work, Memory: "16MiB" });
    expect(stdout).toBe("40000\n");
  });
});

describe("outside the subset", () => {
  const sandbox = useSandbox();
  const imports = ["fs", "os", "zlib", "crypto", "readline", "util", "events"]
    .map((name) => `import ${name} from "node:${name}";`)
    .join("");

  test.for([
    ['fs.watch("work")', "fs.watch"],
    ['fs.chmodSync("work", 0o700)', "fs.chmodSync"],
    ['await fs.promises.opendir("work")', "fs.promises.opendir"],
    ['fs.statSync("work", { bigint: true })', "the option bigint of fs.stat"],
    ['fs.statSync("work").uid', "Stats.uid"],
    ['fs.readdirSync("work", "buffer")', 'the encoding "buffer" of fs.readdir'],
    ['fs.openSync("work/a", 16384)', "the flag 16384 of fs.open"],
    ['fs.writeFileSync("work/a", "", { mode: 0o600 })', "the mode 0o600 in fs.writeFile"],
    ['fs.rmdirSync("work", { recursive: true })', "the option recursive of fs.rmdir"],
    ['fs.statfsSync("/")', "statfs needs a path in a mount"],
    ['fs.accessSync("/", fs.constants.W_OK)', "EROFS"],
    ["os.hostname()", "os.hostname"],
    ['process.chdir("work")', "process.chdir"],
    ['zlib.gzipSync("", { windowBits: 9 })', "the option windowBits of zlib"],
    ['crypto.createHash("ripemd160")', "the hash algorithm ripemd160"],
    ["readline.createInterface({ input: process.stdin, terminal: true })", "the option terminal"],
    ["new events({ captureRejections: true })", "the option captureRejections"],
    ['new TextDecoder("shift_jis").decode(Buffer.of(1), { stream: true })', "the option stream"],
    ["structuredClone({}, { transfer: [] })", "the option transfer"],
    ["new Intl.Segmenter()", "Intl.Segmenter"],
    ["Array.from({ length: 33 }, () => zlib.createGzip())", "32 unfinished zlib streams"],
    ['Array.from({ length: 4097 }, () => crypto.createHash("md5"))', "4096 unfinished hashes"],
    ['new URLSearchParams("a&".repeat(1e6))', "may have 1048576 characters"],
  ])("%s fails with an error that names the cause", async ([code, cause]) => {
    const { code: exitCode, stderr } = await inSandbox(sandbox, snippet(imports + code));
    expect(stderr).toContain(cause);
    expect(exitCode).toBe(1);
  });

  test("a script learns no path of the device", async () => {
    const code = `${imports}
      console.log(fs.realpathSync("work/../work"), process.cwd(), os.tmpdir());
      for (const call of [fs.statfsSync, fs.accessSync, fs.realpathSync])
        try { call("work/none") } catch (error) { console.log(error.message) }`;
    expect((await inSandbox(sandbox, snippet(code))).stdout.split("\n")).toEqual([
      "/work / /tmp",
      ...["statfs", "access", "realpath"].map(
        (call) => `ENOENT: no such file or directory, ${call} 'work/none'`,
      ),
      "",
    ]);
  });
});
