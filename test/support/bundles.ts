import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { buildBundle } from "../../cli/bundles/build.ts";
import { runtimeIn } from "../../cli/bundles/runtime.ts";
import { signManifest } from "../../core/protocol/bundle-signatures.ts";
import { available, fromRoot, outputOf, scratch } from "./environment.ts";
import { launch } from "./processes.ts";

const ownNode = () => readFileSync(process.execPath);

export const canBundle = () =>
  available(
    "Linux, curl and a self-contained Node",
    process.platform === "linux" && !process.config.variables.node_shared && outputOf("curl", "-V"),
  );

let packing: unknown;
export function ownRuntime() {
  packing ??= runtimeIn(ownNode(), "node");
  return packing;
}

/** A real bundle of this build. `prelude` is shell that its command runs first, to give it a fault. */
export async function addBundle(api, version, { prelude = "", key, runtime, ...options } = {}) {
  const root = scratch();
  for (const name of ["dist", "node_modules", "LICENSE"])
    symlinkSync(fromRoot(name), join(root, name));
  cpSync(fromRoot("device"), join(root, "device"), { recursive: true });
  const command = join(root, "device/dunlin.sh");
  writeFileSync(
    command,
    readFileSync(command, "utf8").replace(/^exec /m, () => `${prelude}\nexec `),
  );
  const built = await buildBundle(runtime ?? (await ownRuntime()), { version, root, ...options });
  const known = (await api.get("bundles")).Items.map(({ Runtime }) => Runtime.SHA256);
  await api.ok("POST", "bundle-parts", built.program);
  if (!known.includes(built.manifest.runtime.sha256))
    await api.ok("POST", "bundle-parts", built.runtime);
  const Manifest = JSON.stringify(built.manifest);
  const signed = key && signManifest(Manifest, key);
  const Signature = signed && { PublicKey: signed.publicKey, Signature: signed.signature };
  return api.ok("POST", "bundles", { Manifest, Signature });
}

/** Runs the orchestrator's own line. */
export async function runInstaller(api, args, { env, version = "", edit = (line) => line } = {}) {
  const { Command } = await api.get(`installer?version=${encodeURIComponent(version)}`);
  const line = `${edit(Command)} "$@"`;
  return launch(["bash", "-o", "pipefail", "-c", line, "-", ...args], { env }).done;
}

/** A device whose launcher runs what is installed in `home`. It has its own process group, to lose power. */
export function deviceAt(home, settings) {
  const dataDir = scratch();
  const config = join(scratch(), "agent.yaml");
  const device = {
    dataDir,
    versions: join(dataDir, "agent/versions"),
    boot(now = settings) {
      writeFileSync(config, JSON.stringify(now));
      const env = { DUNLIN_DATA_DIR: dataDir, DUNLIN_CONFIG: config };
      const program = launch([join(home, "device/launcher.sh")], { env, detached: true });
      device.program = program;
      device.cutPower = () => {
        try {
          process.kill(-program.pid, "SIGKILL");
        } catch {
          // It is off already.
        }
        return program.done;
      };
      onTestFinished(device.cutPower);
      return device;
    },
  };
  return device.boot();
}

/** A bundle in all but its content, for tests of the API alone. */
export async function addHollowBundle(api, version, more = {}) {
  const { SHA256: sha256, Size: size } = await api.ok(
    "POST",
    "bundle-parts",
    `parts of ${version}`,
  );
  const part = { sha256, size };
  const protocols = { min: 1, max: 1 };
  const manifest = {
    version,
    platform: "linux-x64",
    nodeVersion: "22.0.0",
    protocols,
    program: part,
    runtime: part,
  };
  return api.ok("POST", "bundles", { Manifest: JSON.stringify({ ...manifest, ...more }) });
}

/** As much of Node for x64 as `dunlin bundle add` looks at. */
export const HOLLOW_NODE = Buffer.from(
  `${"\x7fELF".padEnd(18, "\0")}${"\x3e".padEnd(64, "\0")}/download/release/v22.1.0/`,
  "latin1",
);
