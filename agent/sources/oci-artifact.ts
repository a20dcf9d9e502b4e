import { readFile } from "node:fs/promises";
import { RunError } from "../../core/base/failure.ts";
import { MiB } from "../../core/base/units.ts";
import {
  OCI_DIGEST,
  type OciParams,
  type OciReference,
  parseOciReference,
} from "../../core/model/task/oci.ts";
import { unlessMissing } from "../../core/platform/files.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { release } from "../../core/platform/runtime.ts";
import { type Headers, type Http, readBytes } from "../../core/remote/http.ts";
import { type Layer, MANIFEST_TYPES, readManifest } from "../../core/remote/oci/manifest.ts";
import { Repository } from "../../core/remote/oci/registry.ts";
import { brokenTransfer } from "../../core/remote/refusals.ts";
import type { CachedFile } from "../cache/cached-file.ts";
import { verifyChecksum } from "./checksum.ts";
import type { Delivery, Fetcher } from "./fetcher.ts";
import type { StagingContext } from "./source.ts";

/** The size that the distribution specification asks registries to accept. */
const MANIFEST_BYTES_MAX = 4 * MiB;
const ACCEPT = { accept: MANIFEST_TYPES.join(", ") };
const MISMATCH_HINT = "The registry, or something on the way, sends damaged data. Push it again.";

/** An artifact's manifests and layers, through the cache. Each is checked against its digest. */
export class Artifact {
  readonly reference: OciReference;
  readonly #params: OciParams;
  readonly #repository: Repository;
  readonly #fetcher: Fetcher;

  constructor(fetcher: Fetcher, http: Http, params: OciParams) {
    this.reference = parseOciReference(params.Reference);
    this.#params = params;
    this.#repository = new Repository(http, this.reference, params);
    this.#fetcher = fetcher;
  }

  /** The digest that the tag points to now. Registries do not count a HEAD against a rate limit. */
  async currentDigest(signal: AbortSignal): Promise<string> {
    const { tag } = this.reference;
    const reply = await this.#repository.send("HEAD", `manifests/${tag}`, ACCEPT, signal);
    reply.discard();
    const named = String(reply.headers["docker-content-digest"]);
    return OCI_DIGEST.test(named) ? named : digestOf(await this.#getManifest(tag, signal));
  }

  async layersAt(digest: string, signal: AbortSignal): Promise<Layer[]> {
    const { Reference } = this.#params;
    const read = async (at: string): Promise<Layer[] | string> =>
      readManifest(await this.#manifestAt(at, signal), Reference);
    const first = await read(digest);
    const layers = typeof first === "string" ? await read(first) : first;
    if (typeof layers !== "string") return layers;
    const hint = "Name one manifest by its digest.";
    throw new RunError("InvalidInput", `${Reference} is an index of indexes`, hint);
  }

  async missingBytesOf({ digest, size }: Layer): Promise<number> {
    return Math.max(0, size - ((await this.#fetcher.peek(this.#identityOf(digest)))?.bytes ?? 0));
  }

  /** Puts a layer's bytes at the path. */
  async fetchTo(path: string, layer: Layer, context: StagingContext): Promise<void> {
    const identity = this.#identityOf(layer.digest);
    const request = (file: Readonly<CachedFile>): Promise<Delivery | undefined> =>
      this.#requestMissing(file, layer, context.signal);
    const subject = `The layer ${layer.name} of ${this.#params.Reference}`;
    const fetch = (): Promise<void> =>
      this.#fetcher.fetch({ identity, request }, context, async (file) => {
        await verifyChecksum(file, layer.digest.replace("sha256:", ""), subject, MISMATCH_HINT);
        await file.linkTo(path);
      });
    const wasCached = (await this.missingBytesOf(layer)) < layer.size;
    await fetch().catch((error: unknown) => {
      // The node's own copy may have been the damaged one, and is gone now.
      const isDamaged = error instanceof RunError && error.failure.code === "ChecksumMismatch";
      if (isDamaged && wasCached) return fetch();
      throw error;
    });
  }

  /** A digest names one content, so a download resumes without any check of its version. */
  async #requestMissing(
    { isWhole, origin, bytes }: Readonly<CachedFile>,
    { digest, size }: Layer,
    signal: AbortSignal,
  ): Promise<Delivery | undefined> {
    if (isWhole) return undefined;
    const resumes = origin !== undefined && bytes > 0 && bytes < size;
    const headers: Headers = resumes ? { range: `bytes=${bytes}-` } : {};
    const reply = await this.#repository.send("GET", `blobs/${digest}`, headers, signal);
    const delivery = { chunks: reply.body, release, discard: reply.discard };
    if (reply.status === 200) return { ...delivery, origin: { size } };
    if (resumes && reply.headers["content-range"]?.startsWith(`bytes ${bytes}-`)) return delivery;
    reply.discard();
    throw brokenTransfer(reply.url, "it sent another range than was asked for");
  }

  async #manifestAt(digest: string, signal: AbortSignal): Promise<string> {
    const identity = this.#identityOf(digest);
    const file = await this.#fetcher.peek(identity);
    const isUsable = file?.isWhole && file.bytes <= MANIFEST_BYTES_MAX;
    const cached = isUsable ? await unlessMissing(readFile(file.path)) : undefined;
    if (cached && digestOf(cached) === digest) return cached.toString();
    const bytes = await this.#getManifest(digest, signal);
    if (digestOf(bytes) !== digest)
      throw new RunError(
        "ChecksumMismatch",
        `The manifest of ${this.#params.Reference} has the digest ${digestOf(bytes)}, not ${digest}`,
        MISMATCH_HINT,
      );
    await this.#fetcher.keep(identity, bytes.toString(), signal);
    return bytes.toString();
  }

  async #getManifest(name: string, signal: AbortSignal): Promise<Buffer> {
    const reply = await this.#repository.send("GET", `manifests/${name}`, ACCEPT, signal);
    return readBytes(reply, MANIFEST_BYTES_MAX);
  }

  /** Knowing a digest gives no right to its bytes, so a cached file serves only the same login. */
  #identityOf(digest: string): string {
    const { Username, Password } = this.#params.Credentials ?? {};
    return JSON.stringify(["oci", this.#repository.url.href, digest, Username, Password]);
  }
}

function digestOf(bytes: Uint8Array): string {
  return `sha256:${sha256(bytes)}`;
}
