import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect } from "vitest";
import { parseDuration } from "../../core/base/duration.ts";
import { available, fromRoot, outputOf, scratch } from "../support/environment.ts";
import { hostPath } from "../support/guests.ts";
import { joined, property, soup } from "../support/properties.ts";
import { useSandbox } from "../support/sandbox.ts";

const sandbox = useSandbox();
const GREP = readFileSync(fromRoot("modules/grep.wasm"));
const LINES = ["", ...fc.sample(soup(..."aaabbB12_ -.,:()[]{}^"), 60)];
const NAMES = ["a", "b", "ab", "ba", "a-b", "aab", "]", "[a", "!", "*", "-"];

const directory = scratch();
writeFileSync(join(directory, "lines"), `${LINES.join("\n")}\n`);
const named = scratch();
for (const name of NAMES) writeFileSync(join(named, name), "x\n");

const grep = (input, ...args) =>
  sandbox.run(GREP, args, { task: { InputSources: [hostPath(input, "/in")] } });

/** The syntax that means the same here and in JavaScript. */
const { pattern } = fc.letrec((tie) => {
  const single = fc.constantFrom(
    ..."abB1 .",
    "\\.",
    "\\(",
    "\\d",
    "\\W",
    "[a-b\\d]",
    "[^a\\s]",
    "[,-]",
  );
  const atom = fc.oneof(
    { maxDepth: 2, withCrossShrink: true },
    single,
    single,
    tie("pattern").map((inside) => `(${inside})`),
  );
  const repeat = fc.constantFrom("", "", "", "*", "+", "?", "{0}", "{2}", "{0,2}", "{1,}");
  const term = fc.oneof(
    { arbitrary: joined(atom, repeat), weight: 4 },
    { arbitrary: fc.constantFrom("^", "$", "\\b", "\\B"), weight: 1 },
  );
  const branch = fc.array(term, { minLength: 1, maxLength: 3 }).map((terms) => terms.join(""));
  return { pattern: fc.array(branch, { minLength: 1, maxLength: 2 }).map((all) => all.join("|")) };
});

property(
  "grep selects the lines that JavaScript's RegExp does",
  [pattern, fc.boolean()],
  async (source, ignoresCase) => {
    const reference = new RegExp(source, ignoresCase ? "i" : "");
    const stdout = LINES.filter((line) => reference.test(line))
      .map((line) => `${line}\n`)
      .join("");
    expect(await grep(directory, ignoresCase ? "-hi" : "-h", "-e", source)).toMatchObject({
      stdout,
      stderr: "",
      exitCode: 0,
    });
  },
  0.6,
);

const COPY = readFileSync(fromRoot("modules/copy.wasm"));
const HOUR_MS = 3_600_000;
const duration = fc
  .array(joined(fc.nat(9999), fc.constantFrom(..."smhd")), { minLength: 1, maxLength: 3 })
  .map((parts) => parts.join(""))
  .filter((text) => !/\d{4}d/.test(text));

property(
  "copy reads a duration as jobs do",
  [duration],
  async (text) => {
    const [from, to] = [scratch(), scratch()];
    const limitMs = Date.now() - parseDuration(text);
    for (const [name, ms] of Object.entries({
      older: limitMs - HOUR_MS,
      newer: limitMs + HOUR_MS,
    })) {
      writeFileSync(join(from, name), "");
      utimesSync(join(from, name), new Date(ms), new Date(ms));
    }
    const InputSources = [hostPath(from, "/in"), hostPath(to, "/out", true)];
    await sandbox.run(COPY, ["--newer", text], { task: { InputSources } });
    expect(readdirSync(to)).toEqual(["newer"]);
  },
  0.2,
);

describe.runIf(available("GNU grep", outputOf("grep", "--version")?.includes("(GNU ")))(
  "like GNU",
  () => {
    const gnu = (cwd, ...args) =>
      spawnSync("grep", args, {
        cwd,
        env: { PATH: process.env.PATH, LC_ALL: "C" },
        encoding: "utf8",
      });
    const tokens = soup(..."aab12,-.:^$|*+?()[]{}", "[^", "{1", "[:digit:]", "\\b", "\\\\");

    property(
      "any pattern is refused by name, or selects the same lines",
      [tokens],
      async (source) => {
        const { stdout, stderr, exitCode } = await grep(directory, "-h", "-e", source);
        if (exitCode === 2) expect(stderr).toContain(`, in the pattern ${source}`);
        else
          expect([exitCode, stdout]).toEqual([
            0,
            gnu(directory, "-E", "-e", source, "lines").stdout,
          ]);
      },
      0.6,
    );

    const glob = fc.string({
      unit: fc.constantFrom(..."aab**?[]!-", "[a-b]", "[!a]", "\\*"),
      minLength: 1,
      maxLength: 4,
    });

    property(
      "a glob chooses the same files",
      [glob],
      async (include) => {
        const { stdout } = await grep(named, "-l", "--include", include, "x");
        const chosen = gnu(named, "-rl", `--include=${include}`, "x").stdout;
        expect(stdout.replaceAll("/in/", "").split("\n").sort()).toEqual(chosen.split("\n").sort());
      },
      0.4,
    );
  },
);
