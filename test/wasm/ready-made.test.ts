import { spawnSync } from "node:child_process";
import {
  mkdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { available, fromRoot, outputOf, scratch } from "../support/environment.ts";
import { HELLO, hostPath, wasmJob } from "../support/guests.ts";
import { effort } from "../support/properties.ts";
import { runOn, useSandbox } from "../support/sandbox.ts";
import { describeTree, treeFrom } from "../support/trees.ts";

const sandbox = useSandbox();
const MIB = 2 ** 20;

function tree(files) {
  const root = scratch();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
  return root;
}

async function runWith(InputSources, [name, ...args], Stdin) {
  const module = readFileSync(fromRoot(`modules/${name}.wasm`));
  const { stdout, stderr, exitCode } = await sandbox.run(module, args, {
    task: { InputSources, Stdin },
  });
  return { stdout, stderr, exitCode };
}

const run = (input, ...command) => runWith([hostPath(input, "/in")], command);
const printed = (stdout) => ({ stdout, stderr: "", exitCode: 0 });

const LOGS = tree({
  "b.log": "ok\nERROR disk\nerrors: 2\nlast error",
  "a/z.txt": "error 42\r\n",
  "a/é.log": "Ошибка ééé\n",
  "empty.log": "",
});
symlinkSync("b.log", join(LOGS, "link.log"));
symlinkSync("..", join(LOGS, "a/loop"));

describe("grep", () => {
  test.for([
    [["error"], "/in/a/z.txt:error 42\r\n/in/b.log:errors: 2\n/in/b.log:last error\n"],
    [["-inw", "error", "/in/b.log"], "2:ERROR disk\n4:last error\n"],
    [["-rEc", "error", "--include", "[b-e]*.l?g"], "/in/b.log:2\n/in/empty.log:0\n"],
    [["-l", "-e", "42", "-edisk", "/in/"], "/in/a/z.txt\n/in/b.log\n"],
    [["-Hvm1", "ok", "/in/link.log"], "/in/link.log:ERROR disk\n"],
    [["-h", "\\s\\d{2}\\r$|: [\\d.]$"], "error 42\r\nerrors: 2\n"],
    [["-hi", "ошибка"], "Ошибка ééé\n"],
    [["-h", " é{2}[xé]$"], "Ошибка ééé\n"],
    [["-F", "--", "-.*"], ""],
    [['{"level"'], ""],
  ])("%j", async ([args, stdout]) => {
    expect(await run(LOGS, "grep", ...args)).toEqual(printed(stdout));
  });

  test.for([
    ["(a)\\1", "back-references"],
    ["a(?=b)", "look-around"],
    ["(?<!a)b", "look-around"],
    ["a+?", "lazy"],
    ["\\x41", "escape \\x"],
    ["[\\.]", "in brackets"],
    ["[^é]", "ASCII"],
    ["[:digit:]", "[[:digit:]]"],
    ["[[:nope:]]", "class name is unknown"],
    ["*a", "nothing before"],
    ["(a", "( is not closed"],
    ["[a-", "[ is not closed"],
    ["a{3,2}", "malformed"],
    ["((){999}){999}", "too large"],
  ])("refuses %s by name", async ([pattern, name]) => {
    const { stdout, stderr, exitCode } = await run(LOGS, "grep", pattern);
    expect([stdout, exitCode]).toEqual(["", 2]);
    expect(stderr).toContain(name);
  });

  test("ends on a pattern that a backtracking matcher would never finish", async () => {
    const input = tree({ a: `${"a".repeat(MIB)}\n` });
    expect(await run(input, "grep", "-hc", "(a*)*(a|aa)+b")).toEqual(printed("0\n"));
  });

  test("stays right when a pattern has more states than the table holds", async () => {
    const line = fc.string({ unit: fc.constantFrom("a", "b"), minLength: 40, maxLength: 60 });
    const lines = fc.sample(line, 1000);
    const count = lines.filter((text) => text.at(-16) === "a").length;
    const input = tree({ a: lines.join("\n") });
    expect(await run(input, "grep", "-hc", "a[ab]{15}$")).toEqual(printed(`${count}\n`));
  });

  test("searches a line of 4 MiB whole", async () => {
    const input = tree({ a: `x\n<${"a".repeat(4 * MIB - 2)}>\n<a>` });
    expect(await run(input, "grep", "-hc", "^<a+>$")).toEqual(printed("2\n"));
  });

  test("searches a line larger than its memory", async () => {
    const input = tree({ a: "" });
    truncateSync(join(input, "a"), 160 * MIB);
    writeFileSync(join(input, "a"), "needle\nneedle\n", { flag: "a" });
    expect(await run(input, "grep", "-hc", "needle")).toEqual(printed("2\n"));
  });

  test.for([
    [["-c", "needle"], "2\n"],
    [["-c", "ne+dle"], "2\n"],
    [["-c", "^a+$"], "0\n"],
    [["-c", "^<a+needlea+>$"], "2\n"],
    [["-cv", "needle"], "2\n"],
    [["-n", "short"], "1:short\n3:short\n"],
  ])("takes a line over 4 MiB as one line: %j", async ([args, stdout]) => {
    const long = `<${"a".repeat(4 * MIB - 4)}needle${"a".repeat(4 * MIB)}>`;
    const input = tree({ a: `short\n${long}\nshort\n${long}` });
    expect(await run(input, "grep", "-h", ...args)).toEqual(printed(stdout));
  });

  test("prints a line over 4 MiB whole", async () => {
    const long = `${"a".repeat(5 * MIB)}needle`;
    const task = { InputSources: [hostPath(tree({ a: `x\n${long}\nneedle` }), "/in")] };
    const { stdout, sealed } = await sandbox.run(
      readFileSync(fromRoot("modules/grep.wasm")),
      ["-hn", "needle"],
      { task },
    );
    expect(stdout).toMatch(/^2:aaaa/);
    expect(sealed.outcome.output.stdoutBytes).toBe(`2:${long}\n3:needle\n`.length);
  });

  test("finds every file of a large directory", async () => {
    const names = Array.from({ length: 400 }, (_, index) => `${index}`.padEnd(200, "x"));
    const input = tree(
      Object.fromEntries(names.map((name) => [name, parseInt(name, 10).toString()])),
    );
    const listing = names.toSorted().map((name) => `${parseInt(name, 10)}\n`);
    expect(await run(input, "grep", "-h", "")).toEqual(printed(listing.join("")));
  });
});

describe("tail", () => {
  test.for([
    [["-n2", "/in/b.log"], "errors: 2\nlast error"],
    [["-c", "4", "/in/a/z.txt"], "42\r\n"],
    [["-n", "1", "--include=[be]*"], "==> /in/b.log <==\nlast error\n==> /in/empty.log <==\n"],
  ])("%j", async ([args, stdout]) => {
    expect(await run(LOGS, "tail", ...args)).toEqual(printed(stdout));
  });

  test("prints the last ten lines of a file over 4 GiB", async () => {
    const path = join(tree({ a: "" }), "a");
    truncateSync(path, 5000 * MIB);
    writeFileSync(path, "line\n".repeat(11), { flag: "a" });
    expect(await run(path, "tail")).toEqual(printed("line\n".repeat(10)));
  });

  test("counts lines across the chunks it reads", async () => {
    const input = tree({ a: `first\nsecond${"\n".repeat(600_000)}` });
    const { stdout } = await run(input, "tail", "-n", "600000", "/in/a");
    expect(stdout.slice(0, 7)).toBe("second\n");
  });
});

describe("copy", () => {
  async function copy(input, ...args) {
    const out = scratch();
    const mounts = [hostPath(input, "/in"), hostPath(out, "/out", true)];
    const result = await runWith(mounts, ["copy", ...args]);
    const names = Object.keys(describeTree(out)).toSorted();
    return { ...result, out, names };
  }

  test.for([
    [
      [],
      ["a", "a/loop", "a/z.txt", "a/é.log", "b.log", "empty.log", "link.log"],
      "4 files (64 bytes) to /out",
    ],
    [["--include", "b*"], ["b.log"], "1 file (34 bytes) to /out"],
    [["/in/b.log", "/out/c"], ["c"], "1 file (34 bytes) to /out/c"],
    [["/in/b.log", "/out/c/"], ["c", "c/b.log"], "1 file (34 bytes) to /out/c/"],
    [
      ["/in/a/", "/in/link.log", "/out"],
      ["a", "a/loop", "a/z.txt", "a/é.log", "link.log"],
      "3 files (64 bytes) to /out",
    ],
  ])("%j", async ([args, names, summary]) => {
    expect(await copy(LOGS, ...args)).toMatchObject({ ...printed(`Copied ${summary}\n`), names });
  });

  test("takes recent files, and keeps their bytes and times", async () => {
    const bytes = Buffer.alloc(MIB + 1, "\x00\xff\r\n1", "latin1");
    const input = tree({ old: "x", recent: bytes });
    const now = Math.floor(Date.now() / 1000);
    utimesSync(join(input, "old"), now, now - 7200);
    utimesSync(join(input, "recent"), now, now - 4000);
    const { out, names } = await copy(input, "--newer", "1h30m");
    expect(names).toEqual(["recent"]);
    expect(readFileSync(join(out, "recent")).equals(bytes)).toBe(true);
    expect(statSync(join(out, "recent")).mtimeMs).toBe((now - 4000) * 1000);
  });

  test("names what it leaves out, and makes nothing executable on the device", async () => {
    const { stderr, exitCode, out } = await copy(
      treeFrom("mkfifo pipe; ln -s /etc etc; : > run; chmod 755 run"),
    );
    expect([stderr, exitCode]).toEqual([
      "copy: /in/etc: left out, since it is a link to an absolute path\ncopy: /in/pipe: left out, since it is a pipe, a socket or a device\n",
      0,
    ]);
    expect(statSync(join(out, "run")).mode & 0o111).toBe(0);
  });

  test("replaces a link in the target, and does not write through it", async () => {
    const out = treeFrom("printf old > a; ln -s a current");
    await runWith(
      [hostPath(tree({ current: "new" }), "/in"), hostPath(out, "/out", true)],
      ["copy"],
    );
    expect(["a", "current"].map((name) => readFileSync(join(out, name), "utf8"))).toEqual([
      "old",
      "new",
    ]);
  });

  test("fills a result directory", async () => {
    const task = {
      InputSources: [hostPath(LOGS, "/in")],
      ResultPaths: [{ Name: "out", Path: "/out" }],
    };
    const result = await sandbox.run(readFileSync(fromRoot("modules/copy.wasm")), [], { task });
    expect(result).toMatchObject(printed("Copied 4 files (64 bytes) to /out\n"));
  });

  test("copies neither a file onto itself nor a target into itself", async () => {
    const root = tree({ a: "kept" });
    const mounts = [hostPath(root, "/in"), hostPath(root, "/out", true)];
    expect(await runWith(mounts, ["copy", "/in/a", "/out"])).toMatchObject({
      stderr: "copy: /in/a and /out/a are the same file\n",
      exitCode: 2,
    });
    expect(await runWith(mounts, ["copy", "/in", "/out/z"])).toEqual(
      printed("Copied 1 file (4 bytes) to /out/z\n"),
    );
    expect(readFileSync(join(root, "a"), "utf8")).toBe("kept");
  });
});

describe.for([["grep", "error"], ["tail"]])("%s", (command) => {
  const inUtf16 = (text) => Buffer.from(text, "utf16le");

  test.for([
    ["UTF-16", inUtf16("\ufefferror\r\n")],
    ["big-endian UTF-16", inUtf16("\ufefferror\r\n").swap16()],
    ["UTF-16 with no mark", inUtf16("é error at 12:00\r\n")],
    ["big-endian UTF-16 with no mark", inUtf16("error\r\n").swap16()],
    ["UTF-16 that starts in Cyrillic", inUtf16("Ошибка на устройстве: error\n")],
    [
      "UTF-16 after a line of ASCII",
      Buffer.concat([Buffer.from(`${"-".repeat(40)}\n`), inUtf16("error\r\n")]),
    ],
    ["UTF-32 with no mark", Buffer.from([..."error"].join("\0\0\0").concat("\0\0\0"))],
    ["UTF-32", Buffer.from("0000feff00000065", "hex")],
  ])("fails on a log in %s, names it, and reads the others", async ([, bytes]) => {
    expect(await run(tree({ a: bytes, b: "error\n" }), ...command)).toEqual({
      stdout: expect.stringMatching(/error\n$/),
      stderr: expect.stringContaining("/in/a: not read, since it is UTF-16 or UTF-32."),
      exitCode: 2,
    });
  });

  test("names a compressed log, and says nothing of binary records", async () => {
    const input = tree({
      "a.gz": gzipSync("error\n".repeat(99)),
      wtmp: Buffer.alloc(384).fill("\x07\0\0\0pts/0", 0, 9),
    });
    expect(await run(input, ...command)).toMatchObject({
      stderr: `${command[0]}: /in/a.gz: it is compressed, so the text in it is not read\n`,
      exitCode: 0,
    });
  });
});

test("grep finds the start of the first line behind a UTF-8 byte order mark", async () => {
  expect(await run(tree({ a: "\ufefferror\n" }), "grep", "-h", "^error")).toEqual(
    printed("error\n"),
  );
});

test.for(["grep", "tail", "copy"])("%s has help", async (name) => {
  const stdout = expect.stringMatching(`^Usage: ${name} `);
  expect(await run(LOGS, name, "--help")).toEqual(printed(stdout));
});

test.for([
  [["grep"], "no pattern was given"],
  [["grep", "-iP", "a"], "unknown flag -P"],
  [["grep", "a", "-m"], "-m needs a value"],
  [["tail", "-n", "+5"], '-n needs a whole number such as 20, not "+5"'],
  [["copy", "/in"], 'no target follows "/in"'],
  [["copy", "--newer", "5"], '--newer needs a duration, not "5"'],
  [["copy", "/in/a", "/in/a/", "/out"], 'two sources are named "a"'],
  [["copy"], "can't copy to /out"],
])("%j is refused with a hint", async ([command, message]) => {
  const stderr = expect.stringContaining(`${command[0]}: ${message}\nHint: `);
  expect(await run(LOGS, ...command)).toEqual({ stdout: "", stderr, exitCode: 2 });
});

test.for([
  [["grep", "42"], "/in/a/z.txt:error 42\r\n"],
  [["tail"], "==> /in/a/z.txt <==\nerror 42\r\n"],
])("%j goes on after a file it can't read", async ([command, stdout]) => {
  expect(await run(LOGS, ...command, "/in/gone", "/in/a/z.txt")).toEqual({
    stdout,
    stderr: `${command[0]}: /in/gone: no such file or directory\n`,
    exitCode: 2,
  });
});

test.for([["grep", "42"], ["tail"], ["copy"]])(
  "%s says where it looks by default",
  async (command) => {
    expect((await runWith([hostPath(LOGS, "/logs")], command)).stderr).toMatch(
      /: nothing is mounted at \/in.*\nHint: Mount an input there/,
    );
  },
);

test("files that were sent along are read by default too", async () => {
  expect((await runWith([hostPath(LOGS, "/inputs")], ["grep", "42"])).stdout).toContain(
    "/inputs/a/z.txt:error 42",
  );
});

describe("standard input", () => {
  const piped = (content) => ({ Source: hostPath(join(tree({ content }), "content")).Source });

  test.for([
    [["grep", "-n", "error"], "2:error 1\n"],
    [["grep", "-H", "--include", "*.log", "ok", "-"], "(standard input):ok\n"],
    [["tail", "-n", "1"], "last"],
    [["tail", "-c", "6", "-"], "1\nlast"],
  ])("is read by %j", async ([command, stdout]) => {
    expect(await runWith([], command, piped("ok\nerror 1\nlast"))).toEqual(printed(stdout));
  });

  test("gives way to /in, unless it is named", async () => {
    const run = (...command) => runWith([hostPath(LOGS, "/in")], command, piped("42\n"));
    expect(await run("grep", "42")).toEqual(printed("/in/a/z.txt:error 42\r\n"));
    expect(await run("grep", "-c", "42", "-", "/in/b.log")).toEqual(
      printed("(standard input):1\n/in/b.log:0\n"),
    );
  });

  test("may be a trigger's message, which is held in memory", async () => {
    const options = { modulePath: fromRoot("modules/tail.wasm"), stdin: Buffer.from("a\nb\n") };
    const { stdout } = await runOn(sandbox.engine, wasmJob(HELLO, ["-n", "1"]), options);
    expect(String(stdout)).toBe("b\n");
  });

  test("may be empty if it is named", async () => {
    expect(await runWith([], ["grep", "-c", "x", "-"])).toEqual(printed("0\n"));
  });

  test("may have lines that are too long to hold", async () => {
    const input = piped(`a\n${"x".repeat(5 * MIB)}b\nb\n`);
    expect(await runWith([], ["grep", "-c", "b$"], input)).toEqual(printed("2\n"));
    expect(await runWith([], ["tail", "-n", "1"], input)).toEqual(printed("b\n"));
  });
});

const isGnu = (tool) => outputOf(tool, "--version")?.includes("(GNU ");

describe.runIf(available("GNU grep and tail", isGnu("grep") && isGnu("tail")))("like GNU", () => {
  const joined = (part, maxLength, separator = "") =>
    fc.array(part, { minLength: 1, maxLength }).map((parts) => parts.join(separator));
  const text = fc.string({
    unit: fc.constantFrom(..."aaabbAB1_ .-\n\n\r\0\xff"),
    maxLength: 200,
    size: "max",
  });
  const contents = ["", ...fc.sample(text, 5)];
  const files = contents.map((content, index) => [`f${index}`, Buffer.from(content, "latin1")]);
  const corpus = tree(Object.fromEntries(files));
  const paths = files.map(([name]) => name);

  const single = fc.constantFrom(
    ..."abAB1 .",
    "\\.",
    "\\w",
    "\\W",
    "\\s",
    "[a-b1]",
    "[^a ]",
    "[]_-]",
    "[[:upper:]]",
    "[^[:alnum:]]",
  );
  const repeat = fc.constantFrom("", "", "", "*", "+", "?", "{2}", "{1,3}", "{2,}");
  const repeated = (atom) => fc.tuple(atom, repeat).map((parts) => parts.join(""));
  const group = joined(joined(repeated(single), 2), 2, "|").map((inside) => `(${inside})`);
  const branch = fc
    .tuple(
      fc.constantFrom("", "", "^", "\\b", "\\<"),
      joined(repeated(fc.oneof(single, single, group)), 3),
      fc.constantFrom("", "", "$", "\\b", "\\>"),
    )
    .map((parts) => parts.join(""));
  const patterns = fc.oneof(
    joined(branch, 2, "|").map((pattern) => ["-E", "-e", pattern]),
    fc.tuple(branch, branch).map(([one, other]) => ["-E", "-e", one, "-e", other]),
    joined(fc.constantFrom(..."aaabbA."), 4).map((plain) => ["-F", "-e", plain]),
  );
  const flags = fc.subarray(["-i", "-v", "-w", "-n", "-h", "-m3"]);
  const listing = fc.constantFrom([], [], [], ["-c"], ["-l"]);

  async function expectSame(name, args, gnuFlags = []) {
    const env = { PATH: process.env.PATH, LC_ALL: "C" };
    const gnu = spawnSync(name, [...gnuFlags, ...args, ...paths], { cwd: corpus, env });
    const ours = await run(corpus, name, ...args, ...paths.map((path) => `/in/${path}`));
    expect({ ...ours, stdout: ours.stdout.replaceAll("/in/", "") }).toEqual(
      printed(`${gnu.stdout}`),
    );
  }

  test("grep", async () => {
    const agrees = fc.asyncProperty(flags, listing, patterns, (...args) =>
      expectSame("grep", args.flat(), ["--text"]),
    );
    await fc.assert(agrees);
  });

  test("tail", async () => {
    const agrees = fc.asyncProperty(
      fc.constantFrom("-n", "-c"),
      fc.integer({ min: 1, max: 30 }),
      (unit, count) => expectSame("tail", [unit, `${count}`]),
    );
    await fc.assert(agrees, effort(0.2));
  });
});
