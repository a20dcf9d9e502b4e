import type { BundleView } from "../../../core/api/replies/index.ts";
import { DunlinError } from "../../../core/base/errors.ts";
import { fields, text, validate } from "../../../core/jobfile/schema/fields.ts";
import {
  bundleVersionSchema,
  PART_BYTES_MAX,
} from "../../../core/jobfile/schema/upgrade-schema.ts";
import { manifestOf } from "../../../core/model/upgrade.ts";
import { signersOf } from "../../../core/protocol/bundle-signatures.ts";
import { readBody } from "../../http/request-body.ts";
import type { StoredBundle } from "../../upgrades/bundles.ts";
import { installerLine } from "../../upgrades/installer.ts";
import type { Services } from "../framework/context.ts";
import { idOf } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { listing, PAGING } from "../framework/paging.ts";
import { parameter } from "../framework/parameters.ts";

const VERSION = parameter("version", bundleVersionSchema, "By default the one added last");

const bundleSchema = fields({
  Manifest: text(4096),
  Signature: fields({ PublicKey: text(1024), Signature: text(256) }).optional(),
});

/** The agent's self-contained builds, and the command that installs one. */
export function bundleRoutes(add: AddRoute, services: Services): void {
  const { bundles, upgrades, installerSource } = services;

  add("POST bundle-parts", {
    id: "addBundlePart",
    summary: "Stores a part for a bundle that is about to be added",
    role: "admin",
    takes: "archive",
    reply: "PartReply",
    async handle(c) {
      const bytes = await readBody(c.env.incoming, PART_BYTES_MAX);
      return { SHA256: await bundles.addPart(bytes), Size: bytes.length };
    },
  });

  add("POST bundles", {
    id: "addBundle",
    summary: "Adds a bundle, and signs it with the fleet's key",
    role: "admin",
    fields: bundleSchema,
    reply: "BundleView",
    async handle(c, { Manifest, Signature: given }) {
      const signature = given && { publicKey: given.PublicKey, signature: given.Signature };
      return bundleView(await bundles.add(Manifest, signature, c.var.caller.name));
    },
  });

  add("GET bundles", {
    id: "listBundles",
    summary: "Bundles, the oldest first",
    parameters: PAGING,
    reply: "BundleListing",
    handle: async (c) => listing(c, (await bundles.list()).map(bundleView)),
  });

  add("DELETE bundles/:id", {
    id: "removeBundles",
    summary: "Removes a version's bundles",
    role: "admin",
    reply: "Empty",
    async handle(c) {
      const version = validate(bundleVersionSchema, idOf(c), "The version");
      const user = upgrades.usesVersion(version);
      if (user !== undefined)
        throw new DunlinError(
          "ResourceInUse",
          `Upgrade ${user} still needs ${version}`,
          `Wait for it, or run \`dunlin upgrade abort ${user}\`.`,
        );
      await bundles.remove(version, c.var.caller.name);
      return {};
    },
  });

  add("GET installer", {
    id: "getInstaller",
    summary: "The command that installs the agent on a device",
    parameters: [VERSION],
    reply: "InstallerReply",
    async handle(c) {
      const { version } = await bundles.ofVersion(VERSION.of(c));
      return { Version: version, Command: installerLine(installerSource(), version) };
    },
  });
}

function bundleView(bundle: StoredBundle): BundleView {
  const { version, platform, nodeVersion, program, runtime } = manifestOf(bundle);
  return {
    Version: version,
    Platform: platform,
    NodeVersion: nodeVersion,
    Program: { SHA256: program.sha256, Size: program.size },
    Runtime: { SHA256: runtime.sha256, Size: runtime.size },
    Signers: signersOf(bundle),
    AddedBy: bundle.addedBy,
    AddedAt: new Date(bundle.addedAtMs).toISOString(),
  };
}
