import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { expect, test } from "vitest";
import { fromRoot } from "./support/environment.ts";

const MAY_IMPORT = {
  "core/model": [],
  "core/protocol": ["core/model"],
  "core/platform": ["core/model"],
  "core/remote": ["core/model", "core/platform"],
  "orchestrator/scheduler": ["core/model"],
  orchestrator: ["core"],
  agent: ["core"],
};

function importsOf(file, { withTypes }) {
  const pattern = withTypes
    ? /(?:from |import\()"([^"]+)"/g
    : /^import (?!type )[^;]*?"([^"]+)";/gms;
  return [...readFileSync(fromRoot(file), "utf8").matchAll(pattern)].map(([, name]) =>
    name.startsWith(".") ? relative(fromRoot(), fromRoot(dirname(file), name)) : name,
  );
}

/** The packages that loading a file loads. */
function packagesOf(file, seen = new Set()) {
  for (const name of importsOf(file, { withTypes: false })) {
    if (!seen.has(name) && seen.add(name) && name.endsWith(".ts")) packagesOf(name, seen);
  }
  return [...seen].filter((name) => !name.endsWith(".ts") && !name.startsWith("node:"));
}

test.for(Object.entries(MAY_IMPORT))("%s imports only %j", ([folder, others]) => {
  const files = readdirSync(fromRoot(folder), { recursive: true }).filter((name) =>
    /(?<!\.test)\.tsx?$/.test(name),
  );
  const imported = files
    .flatMap((name) => importsOf(join(folder, name), { withTypes: true }))
    .filter((name) => name.endsWith(".ts"));
  expect(imported).not.toEqual([]);
  expect(
    imported.filter(
      (name) => ![folder, ...others].some((allowed) => name.startsWith(`${allowed}/`)),
    ),
  ).toEqual([]);
});

test("an agent loads none of the orchestrator's libraries, and a runner next to none at all", () => {
  const packages = ["cli/main.ts", "cli/commands/agent.ts"].flatMap((file) => packagesOf(file));
  expect(packages).toContain("mqtt");
  for (const heavy of ["zod", "yaml", "hono", "aedes", "@peculiar/x509", "re2js", "@ipld/dag-pb"])
    expect(packages).not.toContain(heavy);
  expect(packagesOf("agent/engines/wasm/runner/main.ts")).toEqual(["fastest-levenshtein"]);
});
