import { formatDuration } from "../../../core/base/duration.ts";
import { failureOf, RunError } from "../../../core/base/failure.ts";
import { bareHost } from "../../../core/base/hosts.ts";
import { pulling } from "../../../core/model/status-messages.ts";
import type { UsedImage } from "../../../core/model/task/image.ts";
import type { DockerParams } from "../../../core/model/task/task.ts";
import { Alarm, type Clock } from "../../../core/platform/clock.ts";
import { resolveBehindProxy, resolveHost } from "../../../core/remote/names.ts";
import type { Outbound } from "../../../core/remote/outbound.ts";
import type { AddressPolicy } from "../../egress/address-policy.ts";
import type { WithRetry } from "../../link/transfer-retry.ts";
import { type Cost, costOf, type Unavailable } from "../../sources/source.ts";
import type { Preparation } from "../engine.ts";
import { type DockerApi, DockerRefusal, describeImage, dockerFault } from "./api.ts";
import type { Daemon } from "./daemon.ts";
import { chooseImage } from "./image-choice.ts";
import type { ImageCollector } from "./image-collector.ts";
import { digestsIn, repositoryOf, tagOf } from "./image-names.ts";
import type { ImagePins } from "./image-pins.ts";
import { type ImagePlatform, whyForeign } from "./platforms.ts";
import { pull } from "./pull.ts";
import { CHECK_REGISTRY, pullFailure } from "./refusals.ts";
import { DOCKER_HUB, loginFor, loginWith, registryOf } from "./registry-logins.ts";

const REMEMBERED_IMAGES_MAX = 256;

/** Docker Hub denies access to a repository that does not exist. */
const NOT_IN_REGISTRY: ReadonlySet<string> = new Set(["NotFound", "AccessDenied"]);

/** How long a task whose image is cached waits for the registry's first answer. */
const ANSWER_MS = { default: 10_000, afterSilence: 2000 };
const SILENCE_KEPT_MS = 300_000;

export interface ImagesOptions {
  api: DockerApi;
  collector: ImageCollector;
  pins: ImagePins;
  addresses: AddressPolicy;
  outbound?: Outbound;
  withRetry: WithRetry;
  clock: Clock;
  dockerConfig?: string;
}

type Request = Preparation & Pick<DockerParams, "Image" | "Credentials">;

type Found = UsedImage & ImagePlatform & { bytes: number; digests: string[] };

/** Finds images on this node, and asks registries for them. */
export class Images {
  readonly #options: ImagesOptions;
  /** Images known to exist for this architecture. Docker Hub counts each query as a pull. */
  readonly #compatible = new Set<string>();
  /** Whether the registry has a cached image, by digest. */
  readonly #inRegistry = new Map<string, boolean>();
  readonly #silentUntilMs = new Map<string, number>();

  constructor(options: ImagesOptions) {
    this.#options = options;
  }

  async estimateCost(
    image: string,
    { architecture }: Daemon,
    signal: AbortSignal,
  ): Promise<Cost | Unavailable> {
    const cached = await this.#inspect(image);
    const refusal = cached
      ? whyForeign(image, [cached], architecture)
      : await this.#askRegistry(image, architecture, signal);
    return refusal ? { refusal } : costOf(cached ? 0 : undefined);
  }

  /** Chooses the image for a run, and pulls it if necessary. */
  async ensure(
    params: DockerParams,
    { architecture, isPodman }: Daemon,
    preparation: Preparation,
  ): Promise<UsedImage> {
    const { Image: name, Credentials } = params;
    const request = { ...preparation, Image: name, Credentials };
    const { assignment, traffic } = preparation;
    const { collector, pins } = this.#options;
    await pins.adoptEarlier(async (each) => {
      const found = await this.#inspect(each);
      return found && { name: each, id: found.id, digest: found.digest };
    });
    const cachedIds = new Set<string>();
    const find = async (reference: string): Promise<Found | undefined> => {
      await collector.recordUse(reference);
      const found = await this.#inspect(reference, name);
      if (found) cachedIds.add(found.id);
      return found;
    };
    const pull = async (reference: string, hasCached: boolean): Promise<Found> => {
      if (!hasCached) preparation.notify(pulling(name));
      const pulled = await this.#fetch(reference, hasCached, request);
      if (!cachedIds.has(pulled.id)) preparation.notify(`Pulled ${name}`);
      return pulled;
    };
    const isFromRegistry = async ({ id, digest, digests }: Found): Promise<boolean> => {
      if (!digest) return false;
      // Podman gives a digest to a local image too. So does the containerd store, where it is the ID.
      if (!(isPodman || digest === id) || collector.hasPulled(id, name)) return true;
      if (name.startsWith("localhost/")) return false;
      for (const each of digests)
        if (await this.#registryHas(`${repositoryOf(name)}@${each}`, request)) return true;
      return false;
    };
    const access = { find, pull, isFromRegistry };
    const chosen = await chooseImage(name, pins.get(assignment), access, preparation);
    if (cachedIds.has(chosen.id)) traffic.localBytes += chosen.bytes;
    const refusal = whyForeign(name, [chosen], architecture);
    if (refusal)
      throw new RunError(
        "InputMissing",
        `The node ${refusal}`,
        "Build the image for the node's architecture too.",
      );
    // A rollout resolves the tag while it prefetches, and reports that only once the task starts.
    const pinned = pins.get(assignment);
    const { id, digest, isCurrent } = pinned?.id === chosen.id ? pinned : chosen;
    const used = { name, id, digest, isCurrent };
    await collector.recordUse(id, assignment);
    await pins.set(assignment, used);
    return used;
  }

  /** Finds the image that the task calls `name`. `image` is that name, a digest or an ID. */
  async #inspect(image: string, name = image): Promise<Found | undefined> {
    const found = await describeImage(this.#options.api, image).catch((error: unknown) => {
      // Docker versions differ in which names they accept.
      throw error instanceof DockerRefusal && error.status === 400
        ? pullFailure(image, error)
        : error;
    });
    if (!found) return undefined;
    const { Id: id, Os: os, Architecture: architecture, Size: bytes = 0, RepoDigests } = found;
    const digests = digestsIn(RepoDigests ?? [], name);
    return { name, id, digest: digests[0], digests, os, architecture, bytes };
  }

  async #askRegistry(
    image: string,
    architecture: string,
    signal: AbortSignal,
  ): Promise<string | undefined> {
    const headers = await this.#admit(image, signal);
    if (this.#compatible.has(image)) return undefined;
    const { Platforms } = await this.#options.api.json<{ Platforms: ImagePlatform[] | null }>(
      "GET",
      `/distribution/${image}/json`,
      { headers, signal },
    );
    const refusal = whyForeign(image, Platforms ?? [], architecture);
    if (this.#compatible.size >= REMEMBERED_IMAGES_MAX) this.#compatible.clear();
    if (!refusal) this.#compatible.add(image);
    return refusal;
  }

  /** Podman can ask a registry only by pulling. The image is cached, so no layer is fetched. */
  async #registryHas(reference: string, request: Request): Promise<boolean> {
    // A registry may deny one job what it shows to another.
    const key = `${reference} ${request.Credentials !== undefined}`;
    const known = this.#inRegistry.get(key);
    if (known !== undefined) return known;
    const has = await this.#pull(reference, true, request).then(
      () => true,
      (error: unknown) => {
        if (NOT_IN_REGISTRY.has(failureOf(error).code)) return false;
        throw error;
      },
    );
    if (this.#inRegistry.size >= REMEMBERED_IMAGES_MAX) this.#inRegistry.clear();
    this.#inRegistry.set(key, has);
    return has;
  }

  /** A job chooses the registry, so its address is checked unless the node has a login for it. */
  async #admit(image: string, signal: AbortSignal): Promise<Record<string, string>> {
    const { addresses, outbound, dockerConfig } = this.#options;
    const registry = registryOf(image);
    const login = await loginFor(registry, dockerConfig);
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

  async #fetch(reference: string, hasCached: boolean, request: Request): Promise<Found> {
    const { api, collector } = this.#options;
    const { Image: name } = request;
    let digest: string | undefined;
    await collector.pull(reference, async () => {
      digest = await this.#pull(reference, hasCached, request);
      if (reference === name) return;
      // A later job version falls back on the tag if the registry does not answer.
      const query = { repo: repositoryOf(name), tag: tagOf(name) };
      await api.json("POST", `/images/${reference}/tag`, { query });
    });
    const found = await this.#inspect(reference, name);
    if (!found) throw dockerFault(`${name} was removed just after its pull`);
    return digest ? { ...found, digest, isCurrent: true } : found;
  }

  async #pull(
    reference: string,
    hasCached: boolean,
    request: Request,
  ): Promise<string | undefined> {
    const { api, clock, withRetry } = this.#options;
    const furthest = new Map<string, number>();
    const silence = new AbortController();
    const signal = AbortSignal.any([request.signal, silence.signal]);
    const answerDue = new Alarm(clock);
    if (hasCached) this.#expectAnswer(registryOf(reference), answerDue, silence);
    const onAnswer = (): void => answerDue.clear();
    const attempt = { ...request, signal, api, clock, furthest, onAnswer };
    return withRetry(attempt, async (madeProgress) => {
      try {
        const headers = await this.#admit(reference, signal);
        if (request.Credentials) headers["x-registry-auth"] = loginWith(request.Credentials);
        return await pull(reference, { ...attempt, headers, madeProgress });
      } catch (error) {
        // With a cached image to run, a registry that has not answered gets no second try.
        if (answerDue.isSet) silence.abort(error);
        throw error;
      }
    }).finally(onAnswer);
  }

  /** Aborts unless the alarm is cleared soon. A registry that recently timed out gets less time. */
  #expectAnswer(registry: string, alarm: Alarm, silence: AbortController): void {
    const { clock } = this.#options;
    for (const [each, untilMs] of this.#silentUntilMs)
      if (untilMs <= clock.monotonicMs()) this.#silentUntilMs.delete(each);
    const wasSilent = this.#silentUntilMs.has(registry);
    const waitMs = wasSilent ? ANSWER_MS.afterSilence : ANSWER_MS.default;
    alarm.set(waitMs, () => {
      if (!wasSilent) this.#silentUntilMs.set(registry, clock.monotonicMs() + SILENCE_KEPT_MS);
      const message = `${registry} did not answer within ${formatDuration(waitMs)}`;
      silence.abort(new RunError("TransferStalled", message, CHECK_REGISTRY));
    });
  }
}
