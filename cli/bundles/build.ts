import { existsSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { invalid } from "../../core/base/errors.ts";
import type { BundlePlatform, Manifest, Part } from "../../core/model/upgrade.ts";
import { packArchive } from "../../core/platform/archive.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { PACKAGE_ROOT } from "../../core/platform/package.ts";
import { type ArchiveEntry, treeEntries } from "../../core/platform/tree-entries.ts";
import { PROTOCOLS } from "../../core/protocol/versions.ts";
import type { Runtime } from "./runtime.ts";

/** An agent's other dependencies are bundled into `dist/bin`. */
const PACKAGES = ["level", "systeminformation"];
const TRANSPILER = "@bytecodealliance/jco-transpile";
/** An agent needs no packages for browsers, for compiling the addon or for optimising. */
const EXCLUDED = new Set(["browser-level", "napi-macros", "binaryen", "oxc-minify"]);
/** The transpiler imports the minifier but never calls it here. The real minifier is native code. */
const NO_MINIFIER = {
  "package.json": '{"type":"module","exports":"./index.js"}',
  "index.js": "export const minify = undefined;",
};
const NOT_RUN = /\.(ts|map|md|cc|h)$|\/(deps|types)\//;
const LICENSE = /\/licen[cs]e[^/]*$/i;

const ADDONS: Record<BundlePlatform, string> = {
  "linux-x64": "linux-x64/classic-level.node",
  "linux-arm64": "linux-arm64/classic-level.armv8.node",
  "linux-armv7": "linux-arm/classic-level.armv7.node",
};

interface BundleOptions {
  version: string;
  withComponents?: boolean;
  /** The package directory of the Dunlin to pack. */
  root?: string;
}

/** Packs Dunlin for one runtime. The same input gives the same bytes. */
export async function buildBundle(
  node: Runtime,
  options: BundleOptions,
): Promise<{ manifest: Manifest; program: Buffer; runtime: Buffer }> {
  const runtime = partOf(node.packed);
  const program = await buffer(packArchive(programEntries(node, runtime.sha256, options)));
  const manifest: Manifest = {
    version: options.version,
    platform: node.platform,
    nodeVersion: node.nodeVersion,
    protocols: PROTOCOLS,
    program: partOf(program),
    runtime,
  };
  return { manifest, program, runtime: node.packed };
}

function partOf(bytes: Uint8Array): Part {
  return { sha256: sha256(bytes), size: bytes.length };
}

async function* programEntries(
  { platform, license }: Runtime,
  runtimeDigest: string,
  { version, withComponents, root = PACKAGE_ROOT }: BundleOptions,
): AsyncGenerator<ArchiveEntry> {
  const readOwn = (path: string): Buffer => readFileSync(join(root, path));
  const manifest = { name: "dunlin", version, type: "module", bundledRuntime: runtimeDigest };
  yield file("package.json", JSON.stringify(manifest));
  yield file("LICENSE", readOwn("LICENSE"));
  if (license) yield file("runtime/LICENSE", license);
  yield file("bin/dunlin", readOwn("device/dunlin.sh"), 0o755);
  yield file("device/launcher.sh", readOwn("device/launcher.sh"), 0o755);
  yield file("device/as-root.sh", readOwn("device/as-root.sh"), 0o644);
  // Times and modes are left out, so that every machine makes the same bundle.
  for await (const { name, content } of treeEntries(join(root, "dist", "bin"), "dist/bin"))
    yield { name, content };

  const isWanted = (name: string): boolean =>
    name.includes("/prebuilds/")
      ? name.endsWith(ADDONS[platform])
      : !NOT_RUN.test(name) || LICENSE.test(name);
  const packages = withComponents ? [...PACKAGES, TRANSPILER] : PACKAGES;
  for (const [target, directory] of packagesFor(packages, root))
    for await (const { name, content } of treeEntries(directory, target)) {
      const isNested = name.slice(target.length).includes("/node_modules/");
      if (content && !isNested && isWanted(name)) yield { name, content };
    }
  for (const [name, text] of withComponents ? Object.entries(NO_MINIFIER) : [])
    yield file(`node_modules/oxc-minify/${name}`, text);
}

function file(name: string, content: string | Uint8Array, mode?: number): ArchiveEntry {
  const bytes = Buffer.from(content);
  return { name, mode, content: { size: bytes.length, read: () => [bytes] } };
}

/** Maps the bundle path of each package and its dependencies to the installed directory. */
function packagesFor(names: string[], root: string): Map<string, string> {
  const directories = new Map<string, string>();
  const add = (name: string, dependent: string, dependentPath: string): void => {
    const directory = locate(name, dependent);
    const top = `node_modules/${name}`;
    const bundlePath =
      (directories.get(top) ?? directory) === directory ? top : `${dependentPath}/${top}`;
    if (directories.has(bundlePath)) return;
    directories.set(bundlePath, directory);
    const { dependencies = {} } = JSON.parse(readFileSync(join(directory, "package.json"), "utf8"));
    for (const each of Object.keys(dependencies))
      if (!EXCLUDED.has(each)) add(each, directory, bundlePath);
  };
  for (const name of names) add(name, root, "");
  return directories;
}

function locate(name: string, from: string): string {
  const candidate = join(from, "node_modules", name);
  if (existsSync(join(candidate, "package.json"))) return realpathSync(candidate);
  if (dirname(from) !== from) return locate(name, dirname(from));
  throw invalid(
    `The package ${name} is not installed beside this Dunlin`,
    "Make bundles with a Dunlin that npm installed, for --components with its optional dependencies.",
  );
}
