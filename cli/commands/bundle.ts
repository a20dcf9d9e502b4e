import { writeFile } from "node:fs/promises";
import type { BundleView } from "../../core/api/replies/index.ts";
import { codeOf, invalid, messageOf } from "../../core/base/errors.ts";
import { formatBytes } from "../../core/base/units.ts";
import { VERSION } from "../../core/platform/package.ts";
import { signManifest } from "../../core/protocol/bundle-signatures.ts";
import { keyIdOf, newKeyPair } from "../../core/protocol/keys.ts";
import { buildBundle } from "../bundles/build.ts";
import { NODE_BYTES_MAX, runtimeIn } from "../bundles/runtime.ts";
import { readFileOrUrl } from "../input/file-or-url.ts";
import { readUserText } from "../input/user-files.ts";
import type { ClientFlags } from "../settings/options.ts";
import { printList, printOutput } from "../terminal/output.ts";
import { formatTime, print, printStderr } from "../terminal/print.ts";
import { showStatus } from "../terminal/status-line.ts";
import { clientFor } from "./connect.ts";

const NODE_MIN = "20.19";

interface AddFlags extends ClientFlags {
  tag?: string;
  signKey?: string;
  components?: boolean;
}

/** Packs the running Dunlin with each of the given Node runtimes. */
export async function addBundles(sources: string[], flags: AddFlags): Promise<void> {
  const client = clientFor(flags);
  const key = flags.signKey === undefined ? undefined : await readSigningKey(flags.signKey);
  const version = flags.tag ? `${VERSION}+${flags.tag}` : VERSION;
  const known = (await client.bundles()).flatMap(({ Program, Runtime }) => [
    Program.SHA256,
    Runtime.SHA256,
  ]);
  const added: BundleView[] = [];
  for (const source of sources.length > 0 ? sources : [process.execPath]) {
    showStatus("Packing…");
    const hint = "Give a file or a URL with Node in it.";
    const node = await runtimeIn((await readFileOrUrl(source, NODE_BYTES_MAX, hint)).bytes, source);
    if (node.nodeVersion.localeCompare(NODE_MIN, "en", { numeric: true }) < 0)
      printStderr(
        `Warning: ${source} is Node ${node.nodeVersion}, and Dunlin is made for ${NODE_MIN} or later.`,
      );
    const built = await buildBundle(node, { version, withComponents: flags.components });
    showStatus("Sending…");
    for (const part of ["program", "runtime"] as const)
      if (!known.includes(built.manifest[part].sha256)) await client.addBundlePart(built[part]);
    const text = JSON.stringify(built.manifest);
    const bundle = await client.addBundle(text, key ? signManifest(text, key) : undefined);
    added.push(bundle);
    if (flags.output === "table")
      print(`Added ${version} for ${bundle.Platform}: ${sizeOf(bundle)}.`);
  }
  printOutput(flags, added);
}

export async function listBundles(flags: ClientFlags): Promise<void> {
  const bundles = await clientFor(flags).bundles();
  printList(flags, bundles, "No bundles. Make them with `dunlin bundle add`.", (bundle) => ({
    VERSION: bundle.Version,
    PLATFORM: bundle.Platform,
    SIZE: sizeOf(bundle),
    "ALSO SIGNED BY": bundle.Signers.slice(1).join(" ") || undefined,
    ADDED: formatTime(bundle.AddedAt),
  }));
}

export async function removeBundles(version: string, flags: ClientFlags): Promise<void> {
  await clientFor(flags).removeBundles(version);
  printOutput(flags, { Version: version }, `Removed ${version}.`);
}

export async function makeSigningKey(path: string): Promise<void> {
  const { key, publicKey } = newKeyPair();
  await writeFile(path, key, { flag: "wx", mode: 0o600 }).catch((error: unknown) => {
    const problem = codeOf(error) === "EEXIST" ? "it exists" : messageOf(error);
    throw invalid(`Can't write ${path}: ${problem}`, "Name a new file.");
  });
  printStderr(
    `Keep ${path} safe. Devices that should take only what it signs need --allow-upgrade with:`,
  );
  print(keyIdOf(publicKey));
}

function sizeOf({ Program, Runtime, NodeVersion }: BundleView): string {
  return `${formatBytes(Program.Size)}, and ${formatBytes(Runtime.Size)} of Node ${NodeVersion}`;
}

async function readSigningKey(path: string): Promise<string> {
  const key = await readUserText(path);
  try {
    signManifest("", key);
    return key;
  } catch {
    throw invalid(`${path} is not a signing key`, "Make one with `dunlin bundle key`.");
  }
}
