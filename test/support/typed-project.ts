import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fromRoot, scratch } from "./environment.ts";
import { HELLO_PATH } from "./guests.ts";
import { launch } from "./processes.ts";

/** A project that depends on the package, after `tsc` has been over it. */
export async function compiled(source) {
  const cwd = scratch();
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(fromRoot(), join(cwd, "node_modules", "dunlin"));
  symlinkSync(fromRoot("node_modules/@types"), join(cwd, "node_modules", "@types"));
  symlinkSync(HELLO_PATH, join(cwd, "hello.wasm"));
  const compilerOptions = { strict: true, module: "nodenext", target: "es2023", types: ["node"] };
  for (const [name, content] of Object.entries({
    "package.json": JSON.stringify({ type: "module", dependencies: { dunlin: "*" } }),
    "tsconfig.json": JSON.stringify({ compilerOptions }),
    "main.ts": source,
  }))
    writeFileSync(join(cwd, name), content);
  const tsc = [process.execPath, fromRoot("node_modules/typescript/bin/tsc")];
  return { cwd, errors: (await launch(tsc, { cwd }).done).stdout };
}
