import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { fromRoot } from "./support/environment.ts";

const MAY_IMPORT = {
  "core/base": [],
  "core/model": ["core/base"],
  "core/protocol": ["core/base", "core/model", "core/jobfile"],
  "core/jobfile": ["core/base", "core/model"],
  "core/api": ["core/base", "core/model", "core/protocol", "core/jobfile"],
  "core/platform": ["core/base", "core/model"],
  "core/remote": ["core/base", "core/model", "core/platform"],
  "orchestrator/scheduler": ["core/base", "core/model"],
  orchestrator: ["core"],
  agent: ["core"],
  "cli/client": ["core"],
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

function sourcesIn(folder) {
  return readdirSync(fromRoot(folder), { recursive: true })
    .filter((name) => /(?<!\.test)\.tsx?$/.test(name))
    .map((name) => join(folder, name));
}

const sourcesImportedBy = (file) =>
  importsOf(file, { withTypes: true }).filter((name) => /\.tsx?$/.test(name));

/** Each import counts between the two entries of the folder in which their paths part. */
function cycleAmong(imports) {
  const targets = new Map();
  for (const [from, to] of imports.map((pair) => pair.map((path) => path.split(sep)))) {
    const depth = from.findIndex((part, index) => part !== to[index]) + 1;
    const [source, target] = [from, to].map((path) => path.slice(0, depth).join("/"));
    targets.set(source, (targets.get(source) ?? new Set()).add(target));
  }
  const cleared = new Set();
  function follow(entry, way) {
    if (way.includes(entry)) return [...way.slice(way.indexOf(entry)), entry];
    for (const next of cleared.has(entry) ? [] : (targets.get(entry) ?? [])) {
      const cycle = follow(next, [...way, entry]);
      if (cycle) return cycle;
    }
    cleared.add(entry);
  }
  return [...targets.keys()].map((entry) => follow(entry, [])).find(Boolean);
}

test("in every folder, files and subfolders import one another one way, types included", () => {
  const backAndForth = [
    [join("a", "x", "1.ts"), join("a", "y.ts")],
    [join("a", "y.ts"), join("a", "x", "2.ts")],
  ];
  expect(cycleAmong(backAndForth)).toEqual(["a/x", "a/y.ts", "a/x"]);

  const imports = ["core", "orchestrator", "agent", "cli"]
    .flatMap(sourcesIn)
    .flatMap((file) => sourcesImportedBy(file).map((imported) => [file, imported]));
  expect(imports.length).toBeGreaterThan(1000);
  expect(cycleAmong(imports)).toBeUndefined();
});

test.for(Object.entries(MAY_IMPORT))("%s imports only %j", ([folder, others]) => {
  const imported = sourcesIn(folder).flatMap(sourcesImportedBy);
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

test("the benchmarks, which CI does not run, import only what exists", async () => {
  const { outputFiles, warnings } = await build({
    entryPoints: [fromRoot("test/bench/*.mjs")],
    outdir: "unwritten",
    write: false,
    bundle: true,
    packages: "external",
    platform: "node",
    format: "esm",
  });
  expect(outputFiles).not.toEqual([]);
  expect(warnings).toEqual([]);
});
