import { DunlinError, invalid } from "../../core/base/errors.ts";
import { listSome } from "../../core/base/messages.ts";
import { validate } from "../../core/jobfile/schema/fields.ts";
import { manifestSchema } from "../../core/jobfile/schema/upgrade-schema.ts";
import { manifestOf, type Signature, type SignedBundle } from "../../core/model/upgrade.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { signersOf } from "../../core/protocol/bundle-signatures.ts";
import type { Authority } from "../access/authority.ts";
import type { BlobStore } from "../blobs/blob-store.ts";
import { releaseBlobs } from "../blobs/references.ts";
import { readJson } from "../http/request-body.ts";
import { audit } from "../state/audit.ts";
import { keys } from "../state/layout.ts";
import { hasAnyUnder, valuesUnder } from "../state/pages.ts";
import type { Parts } from "../state/parts.ts";
import { blobUseChanges } from "../state/plan-changes.ts";

const BUNDLES_MAX = 256;
const SIGNATURES_MAX = 8;
/** The rest of a bundle may take this long to arrive over a slow link. */
const PART_KEPT_MS = 6 * 3_600_000;

export interface StoredBundle extends SignedBundle {
  /** The order in which bundles were added. It does not depend on the clock. */
  position: number;
  addedBy: string;
  addedAtMs: number;
}

interface BundlesOptions extends Parts {
  blobs: BlobStore;
  authority: Pick<Authority, "signManifest">;
}

/** The agent's self-contained builds. Each version and platform has one bundle, which never changes. */
export class Bundles {
  readonly #options: BundlesOptions;
  /** The upload time of each part that no bundle references yet. */
  readonly #partsSentAtMs = new Map<string, number>();

  constructor(options: BundlesOptions) {
    this.#options = options;
    options.blobs.hold((digest) => {
      const sentAtMs = this.#partsSentAtMs.get(digest) ?? Number.NEGATIVE_INFINITY;
      return options.clock.monotonicMs() - sentAtMs < PART_KEPT_MS;
    });
  }

  /** Stores a part, and keeps retention from removing it before its manifest arrives. */
  addPart(bytes: Uint8Array): Promise<string> {
    const digest = sha256(bytes);
    this.#partsSentAtMs.set(digest, this.#options.clock.monotonicMs());
    return this.#options.blobs.put(bytes, digest);
  }

  /** The oldest first. */
  async list(): Promise<StoredBundle[]> {
    const stored = await valuesUnder<StoredBundle>(this.#options.store, keys.bundle());
    return stored.sort((a, b) => a.position - b.position);
  }

  /** The bundles of a version, one for each platform. The default is the version that was added last. */
  async ofVersion(asked?: string): Promise<{ version: string; bundles: StoredBundle[] }> {
    const all = await this.list();
    const versions = [...new Set(all.map((bundle) => manifestOf(bundle).version))].reverse();
    const version = asked ?? versions[0];
    const bundles = all.filter((bundle) => manifestOf(bundle).version === version);
    if (version !== undefined && bundles.length > 0) return { version, bundles };
    throw new DunlinError(
      "NotFound",
      `There is no bundle${asked ? ` of version ${asked}` : " yet"}`,
      `Make one with \`dunlin bundle add\`${all.length > 0 ? `, or choose among ${listSome(versions, 5)}` : ""}.`,
    );
  }

  /** Whether the blob is a part of a bundle, and so may be served to anyone. */
  hasPart(digest: string): Promise<boolean> {
    return hasAnyUnder(this.#options.store, keys.blobUse(digest, keys.bundlePart()));
  }

  /** Adds a bundle whose parts are already uploaded. Adding a bundle again only adds the signature. */
  async add(text: string, signature: Signature | undefined, by: string): Promise<StoredBundle> {
    const { writer, blobs, authority } = this.#options;
    const manifest = validate(manifestSchema, readJson(Buffer.from(text)), "The manifest");
    const { version, platform } = manifest;
    const given = signature ? [signature] : [];
    if (signersOf({ manifest: text, signatures: given }).length < given.length)
      throw invalid(
        "The signature does not match this manifest",
        "Sign the exact text that is sent.",
      );

    return blobs.holding(async (held) => {
      for (const part of [manifest.program, manifest.runtime])
        if ((await held.size(part.sha256)) !== part.size)
          throw invalid(`The part ${part.sha256} has not been sent`, "Send each part first.");
      return writer.write(async (transaction) => {
        const key = keys.bundle(version, platform);
        const all = await transaction.list<StoredBundle>(keys.bundle());
        const before = all.find((entry) => entry.key === key)?.value;
        if (before && before.manifest !== text)
          throw new DunlinError(
            "ResourceInUse",
            `There is another bundle of ${version} for ${platform}`,
            "Devices tell bundles apart by their version, so give this one a --tag.",
          );
        if (!before && all.length >= BUNDLES_MAX)
          throw invalid(`There are ${BUNDLES_MAX} bundles already`, "Remove old ones.");
        const [fleetSignature = authority.signManifest(text), ...others] = before?.signatures ?? [];
        const kept = others.filter(({ publicKey }) => publicKey !== signature?.publicKey);
        const bundle: StoredBundle = {
          position: Math.max(0, ...all.map(({ value }) => value.position)) + 1,
          addedBy: by,
          addedAtMs: transaction.now().wallMs,
          ...before,
          manifest: text,
          signatures: [fleetSignature, ...[...kept, ...given].slice(1 - SIGNATURES_MAX)],
        };
        transaction.put(key, bundle);
        for (const part of ["program", "runtime"] as const) {
          this.#partsSentAtMs.delete(manifest[part].sha256);
          const owner = keys.bundlePart(version, `${platform}/${part}`);
          transaction.putAll(blobUseChanges(owner, manifest[part].sha256, { isUsed: true }));
        }
        await audit(transaction, by, `Added the bundle ${version} for ${platform}`);
        return bundle;
      });
    });
  }

  /** Removes a version's bundles. The next full sweep deletes their blobs. */
  async remove(version: string, by: string): Promise<void> {
    const { bundles } = await this.ofVersion(version);
    await this.#options.writer.write(async (transaction) => {
      for (const bundle of bundles)
        transaction.put(keys.bundle(version, manifestOf(bundle).platform), undefined);
      await releaseBlobs(transaction, keys.bundlePart(version));
      await audit(transaction, by, `Removed the bundles of ${version}`);
    });
  }
}
