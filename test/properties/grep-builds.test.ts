import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { confine } from "../../agent/engines/wasm/binary/confine.ts";
import { detectFeatures } from "../../core/model/wasm/detect-features.ts";
import { Sections } from "../../core/model/wasm/sections.ts";
import { available, fromRoot, outputOf, scratch } from "../support/environment.ts";
import { HELLO, wasmJob } from "../support/guests.ts";
import { joined, property } from "../support/properties.ts";
import { runOn, useSandbox } from "../support/sandbox.ts";

const sandbox = useSandbox();
const directory = scratch();
const GREP = readFileSync(fromRoot("modules/grep.wasm"));
/** The first is what a node with SIMD runs, and the second what any other node does. */
const BUILDS = [fromRoot("modules/grep.wasm"), join(scratch(), "plain.wasm")];
writeFileSync(BUILDS[1], new Sections(GREP).encode());

test("grep needs no SIMD, and uses it on a node that has it", () => {
  expect(detectFeatures(GREP)).toEqual([]);
  expect(detectFeatures(confine(GREP).bytes)).toEqual(["simd"]);
});

test("a node that can't run the SIMD build runs the module itself", () => {
  const unknown = Buffer.from(GREP);
  const { simdBuild } = new Sections(unknown);
  // The build's version becomes one that no runtime has.
  simdBuild[4] = 9;
  expect(confine(unknown).bytes).toEqual(confine(readFileSync(BUILDS[1])).bytes);
});

/** Most bytes are in no pattern, so that the search skips, and the rest often nearly match. */
const WORDS = ["a", "b", "ab", "abc", "Abc", "ba", "cab", "1", "12", "a1", "c-a", "bb", "aab"];
const FILLERS = ["x", "yz ", " ", "_", "zzyzx", "q r", "\t", "\xe9\0"];

function textOf(seed, bytes, wordsPerLine, fillersPerWord) {
  let state = seed;
  const below = (limit) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
  const parts = ["start\n"];
  for (let size = 0; size < bytes; size += parts.at(-1).length) {
    const isWord = below(fillersPerWord) === 0;
    const list = isWord ? WORDS : FILLERS;
    const endsLine = below(wordsPerLine * fillersPerWord) === 0;
    parts.push(endsLine ? "\n" : list[below(list.length)]);
  }
  return Buffer.from(`${parts.join("")} end`, "latin1");
}

const FILES = {
  dense: textOf(1, 20_000, 3, 2),
  sparse: textOf(2, 300_000, 1, 12),
  rare: textOf(3, 600_000, 1, 150),
  // Its lines are searched in pieces, and its one word lies across two of them.
  long: Buffer.from(`x\n${"z ".repeat(17 * 2 ** 17 - 1)}cab-12 ${"y".repeat(2 ** 18)}\nab`),
};
for (const [name, bytes] of Object.entries(FILES)) writeFileSync(join(directory, name), bytes);

const { pattern } = fc.letrec((tie) => {
  const single = fc.constantFrom(...WORDS, ...WORDS, ".", " ", "[a-c]", "[0-9]", "[^a]", "z", "-");
  const group = tie("pattern").map((inside) => `(${inside})`);
  const atom = fc.oneof({ maxDepth: 2, withCrossShrink: true }, single, single, single, group);
  const repeat = fc.constantFrom("", "", "", "", "", "*", "+", "?", "{2}", "{1,3}");
  const check = fc.constantFrom("", "", "", "", "", "", "\\b", "\\<", "\\>");
  const terms = fc.array(joined(atom, repeat), { minLength: 1, maxLength: 3 });
  const branch = joined(
    fc.constantFrom("", "", "", "^"),
    check,
    terms.map((all) => all.join("")),
    fc.constantFrom("", "", "", "$"),
  );
  return { pattern: fc.array(branch, { minLength: 1, maxLength: 2 }).map((all) => all.join("|")) };
});

describe.runIf(available("GNU grep", outputOf("grep", "--version")?.includes("(GNU ")))(
  "both builds print what GNU grep does",
  () => {
    async function compare(args, file) {
      const options = { env: { PATH: process.env.PATH, LC_ALL: "C" }, maxBuffer: 2 ** 26 };
      const gnu = spawnSync("grep", ["-aE", ...args, join(directory, file)], options);
      const mounts = [{ guestPath: "/in", hostPath: directory, writable: false }];
      for (const modulePath of BUILDS) {
        const job = wasmJob(HELLO, [...args, `/in/${file}`]);
        const { code, stdout } = await runOn(sandbox.engine, job, { modulePath, mounts });
        expect([code, stdout.length, stdout.equals(gnu.stdout)]).toEqual([
          0,
          gnu.stdout.length,
          true,
        ]);
      }
    }
    const flags = fc.subarray(["-i", "-v", "-n", "-c", "-m40"], { maxLength: 3 });
    const file = fc.constantFrom("dense", "sparse", "sparse", "rare");

    property(
      "for expressions",
      [flags, pattern, file],
      (chosen, source, name) => compare([...chosen, "-e", source], name),
      1,
    );

    const text = joined(
      ...[WORDS, ["", "", ...FILLERS.slice(0, 5), ...WORDS]].map((list) =>
        fc.constantFrom(...list),
      ),
    );
    property(
      "for lists of words",
      [flags, fc.subarray(["-w"]), fc.array(text, { minLength: 1, maxLength: 12 }), file],
      (chosen, whole, texts, name) => compare([...chosen, ...whole, "-e", texts.join("\n")], name),
      0.4,
    );

    test.for(["cab-12", "z cab", "\\<cab.*y$", "[a-c]+-1", "^z.*ab-", "cab-13", "^cab"])(
      "for %s in a line over 4 MiB",
      (source) => compare(["-c", source], "long"),
    );

    test("for thousands of patterns, and for one of 32,000 bytes", async () => {
      const text = FILES.rare.toString("latin1").replaceAll(/[^ -~]+/g, " ");
      const texts = text.slice(0, 30_000).match(/.{12}/g);
      await compare(["-n", "-e", texts.join("\n")], "sparse");
      writeFileSync(join(directory, "plain"), `${text.slice(1, 32_000)}\n${text}\n`);
      await compare(["-c", text.slice(0, 32_000)], "plain");
    });
  },
);
