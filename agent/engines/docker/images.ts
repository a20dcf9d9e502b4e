import { RunError } from "../../../core/model/failure.ts";
import { bareHost } from "../../../core/model/hosts.ts";
import type { DockerParams } from "../../../core/model/task.ts";
import type { Clock } from "../../../core/platform/clock.ts";
import { resolveBehindProxy, resolveHost } from "../../../core/remote/names.ts";
import type { Outbound } from "../../../core/remote/outbound.ts";
import type { AddressPolicy } from "../../egress/address-policy.ts";
import type { Persevere } from "../../link/persistence.ts";
import { type Cost, costOf, type Unavailable } from "../../sources/source.ts";
import type { Preparation } from "../engine.ts";
import { type DockerApi, DockerRefusal, unlessGone } from "./api.ts";
import type { ImageCollector } from "./image-collector.ts";
import { type ImagePlatform, whyForeign } from "./platforms.ts";
import { pull } from "./pull.ts";
import { pullFailure } from "./refusals.ts";
import { DOCKER_HUB, loginFor, loginWith, registryOf } from "./registry-logins.ts";

const FITTING_IMAGES_MAX = 256;

export interface ImagesOptions {
  api: DockerApi;
  collector: ImageCollector;
  addresses: AddressPolicy;
  outbound?: Outbound;
  persevere: Persevere;
  clock: Clock;
  /** Where `docker login` keeps its file. */
  configDirectory: string | undefined;
}

/** The images on this node. One that is there is never pulled again, so it runs offline. */
export class Images {
  readonly #options: ImagesOptions;
  /** Those that their registry has for this node. Docker Hub counts each question as a pull. */
  readonly #fitting = new Set<string>();

  constructor(options: ImagesOptions) {
    this.#options = options;
  }

  async survey(
    image: string,
    architecture: string,
    signal: AbortSignal,
  ): Promise<Cost | Unavailable> {
    const cached = await this.#inspect(image);
    const refusal = cached
      ? whyForeign(image, [cached], architecture)
      : await this.#askRegistry(image, architecture, signal);
    return refusal ? { refusal } : costOf(cached ? 0 : undefined);
  }

  async ensure(
    params: DockerParams,
    architecture: string,
    preparation: Preparation,
  ): Promise<void> {
    const { Image: image } = params;
    const { collector } = this.#options;
    await collector.noteUse(image);
    let found = await this.#inspect(image);
    if (found) preparation.traffic.localBytes += found.bytes;
    else {
      await collector.pull(image, () => this.#pull(params, preparation));
      await collector.noteUse(image);
      found = await this.#inspect(image);
    }
    const refusal = whyForeign(image, found ? [found] : [], architecture);
    if (refusal)
      throw new RunError("InputMissing", `The node ${refusal}`, "Build the image for it too.");
  }

  async #inspect(image: string): Promise<(ImagePlatform & { bytes: number }) | undefined> {
    const found = await unlessGone(
      this.#options.api.json<{ Os?: string; Architecture?: string; Size?: number }>(
        "GET",
        `/images/${image}/json`,
      ),
    ).catch((error: unknown) => {
      // Versions differ in which names they take.
      throw error instanceof DockerRefusal && error.status === 400
        ? pullFailure(image, error)
        : error;
    });
    return found && { os: found.Os, architecture: found.Architecture, bytes: found.Size ?? 0 };
  }

  async #askRegistry(
    image: string,
    architecture: string,
    signal: AbortSignal,
  ): Promise<string | undefined> {
    const headers = await this.#admit(image, signal);
    if (this.#fitting.has(image)) return undefined;
    const { Platforms } = await this.#options.api.json<{ Platforms: ImagePlatform[] | null }>(
      "GET",
      `/distribution/${image}/json`,
      { headers, signal },
    );
    const refusal = whyForeign(image, Platforms ?? [], architecture);
    if (this.#fitting.size >= FITTING_IMAGES_MAX) this.#fitting.clear();
    if (!refusal) this.#fitting.add(image);
    return refusal;
  }

  /** A job chooses the registry, so it is vetted like any address, unless the owner has logged in to it. */
  async #admit(image: string, signal: AbortSignal): Promise<Record<string, string>> {
    const { addresses, outbound, configDirectory } = this.#options;
    const registry = registryOf(image);
    const login = await loginFor(registry, configDirectory);
    if (login) return { "x-registry-auth": login };
    if (!URL.canParse(`http://${registry}`)) {
      const message = `The image ${image} can't be pulled: ${registry} is not an address`;
      throw new RunError("InvalidImage", message, "Check the registry's name and port.");
    }
    const host = bareHost(new URL(`http://${registry}`).hostname);
    const resolve = outbound?.proxyFor({ host, port: 443 }) ? resolveBehindProxy : resolveHost;
    if (registry !== DOCKER_HUB) addresses.vet(host, await resolve(host, signal));
    return {};
  }

  async #pull({ Image, Credentials }: DockerParams, preparation: Preparation): Promise<void> {
    const { api, clock, persevere } = this.#options;
    const furthest = new Map<string, number>();
    preparation.notify(`Pulling ${Image}`);
    await persevere(preparation, async (madeProgress) => {
      const headers = await this.#admit(Image, preparation.signal);
      if (Credentials) headers["x-registry-auth"] = loginWith(Credentials);
      await pull(Image, { ...preparation, api, clock, headers, furthest, madeProgress });
    });
    preparation.notify(`Pulled ${Image}`);
  }
}
