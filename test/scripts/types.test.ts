import { cpSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { BUILTIN_MODULES } from "../../core/model/task/engines/javascript.ts";
import { fromRoot, scratch } from "../support/environment.ts";
import { blocksOf } from "../support/manual.ts";
import { launch } from "../support/processes.ts";
import { useSandbox } from "../support/sandbox.ts";

const sandbox = useSandbox();

/** The errors in a project that has the reference page's tsconfig.json. */
async function errorsIn(cwd, more = {}) {
  const shown = blocksOf("docs/reference/javascript.md").find(
    ({ language }) => language === "json",
  );
  const compilerOptions = { ...JSON.parse(shown.text).compilerOptions, ...more };
  writeFileSync(join(cwd, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  writeFileSync(join(cwd, "package.json"), '{ "type": "module" }');
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(fromRoot(), join(cwd, "node_modules", "dunlin"));
  const tsc = [process.execPath, fromRoot("node_modules/typescript/bin/tsc")];
  return (await launch(tsc, { cwd }).done).stdout;
}

test("the scripts that are compared with Node keep to the declared subset", async () => {
  const cwd = scratch();
  cpSync(fromRoot("test/scripts/parity"), cwd, { recursive: true });
  // The packages' own declarations ask for all of Node's.
  rmSync(join(cwd, "packages.mjs"));
  expect(await errorsIn(cwd, { strict: false })).toBe("");
});

test("what is outside the subset is a type error", async () => {
  const cwd = scratch();
  const mistakes = [
    'import { exec } from "node:child_process";',
    'import { watch } from "node:fs";',
    'fs.statSync("a", { bigint: true });',
    'fs.statSync("a").uid;',
    'fs.readdirSync("a", "buffer");',
    'fs.writeFileSync("a", "", { mode: 0o600 });',
    'process.chdir("a");',
    'new WebSocket("ws://a");',
    "document.title;",
  ];
  const source = [
    'import fs, { readFileSync } from "fs";',
    'const text: string = readFileSync("a", "utf8");',
    "export default { fetch: async (request: Request) => Response.json([text, await request.text()]) };",
    ...mistakes.map((line) => `// @ts-expect-error\n${line}`),
  ];
  writeFileSync(join(cwd, "main.ts"), source.join("\n"));
  expect(await errorsIn(cwd)).toBe("");
});

test("every module is declared, and declares only names that it has", async () => {
  const code = `console.log(JSON.stringify(process.argv.slice(2).map((name) => {
    const all = require(name), names = [];
    for (const key in all) if (all[key]?.name !== "missingFunction") names.push(key);
    return names;
  })))`;
  const found = JSON.parse((await sandbox.runScript(code, [...BUILTIN_MODULES])).stdout);
  const source = BUILTIN_MODULES.map(
    (name, at) => `import m${at} from "node:${name}";
      none<Exclude<keyof typeof m${at}, "prototype" | "default" | ${found[at].map((key) => `"${key}"`).join(" | ")}>>();`,
  );
  const cwd = scratch();
  writeFileSync(
    join(cwd, "main.ts"),
    `declare function none<T extends never>(): T;\n${source.join("\n")}`,
  );
  expect(await errorsIn(cwd)).toBe("");
});
