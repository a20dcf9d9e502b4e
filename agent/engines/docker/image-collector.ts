import { statfs } from "node:fs/promises";
import { messageOf } from "../../../core/base/errors.ts";
import { failureOf } from "../../../core/base/failure.ts";
import { GiB } from "../../../core/base/units.ts";
import { isLongRunning } from "../../../core/model/job-spec.ts";
import { RESTART_DELAY_MS_MAX } from "../../../core/model/restart.ts";
import { imageOf } from "../../../core/model/task/engines/engines.ts";
import { Alarm } from "../../../core/platform/clock.ts";
import type { Platform } from "../../../core/platform/platform.ts";
import { KeyedMutex } from "../../../core/platform/turns.ts";
import { type Assignment, taskOf } from "../../../core/protocol/messages.ts";
import { DISK_FREE_BYTES_MIN, freeBytesAt } from "../../disk/free-space.ts";
import { type DockerApi, describeImage, unlessGone } from "./api.ts";
import type { DaemonWatch } from "./daemon.ts";
import { isSameRepository } from "./image-names.ts";
import type { ImagePins, ImagePinsOptions } from "./image-pins.ts";
import { namesOf, type PulledImage, PulledImages } from "./pulled-images.ts";

const CHECK_INTERVAL_MS = 60_000;

/** The minimum is above the level at which a node declines work, in case both use one disk. */
const FREE_WANTED = { ratioOfDisk: 0.1, bytesMin: 2 * DISK_FREE_BYTES_MIN, bytesMax: 2 * GiB };

/** How long an image is kept after use. A service that waits to restart may have no assignment. */
const RECENT_MS = { default: 60_000, forService: 2 * RESTART_DELAY_MS_MAX };

/** A service keeps its image, the previous one, and a third in case two rollouts overlap. */
const IMAGES_PER_JOB = 3;

export interface ImageCollectorOptions extends Platform, ImagePinsOptions {
  api: DockerApi;
  daemon: DaemonWatch;
  pins: ImagePins;
}

/** Removes the images that the agent pulled and no longer needs, when Docker's disk runs low. */
export class ImageCollector {
  readonly #options: ImageCollectorOptions;
  readonly #pulled: PulledImages;
  readonly #usedAtMs = new Map<string, number>();
  readonly #turns = new KeyedMutex();
  readonly #nextCheck: Alarm;
  readonly #closing = new AbortController();
  #following: Promise<void> | undefined;

  constructor(options: ImageCollectorOptions) {
    this.#options = options;
    this.#pulled = new PulledImages(options.api, options.store, options.clock);
    this.#nextCheck = new Alarm(options.clock);
  }

  async start(): Promise<void> {
    await this.#pulled.load();
    // The agent does not know what it used just before it stopped.
    const nowMs = this.#options.clock.monotonicMs();
    for (const { id } of this.#pulled.all) this.#usedAtMs.set(id, nowMs);
    this.#watch();
  }

  /** Frees disk space and pulls. A pull that fills the disk is retried once, if more can be freed. */
  async pull(name: string, pull: () => Promise<void>): Promise<void> {
    await this.#collect("while low");
    await this.#pulled.track(name, pull).catch(async (error: unknown) => {
      if (failureOf(error).code !== "DiskFull" || !(await this.#collect("all"))) throw error;
      await this.#pulled.track(name, pull);
    });
    this.#watch();
  }

  /** Whether the agent itself pulled that image from the name's repository. */
  hasPulled(id: string, name: string): boolean {
    return this.#pulled.get(id)?.names.some((each) => isSameRepository(each, name)) ?? false;
  }

  /** Records a use, which protects the image for a while if it is present. It never rejects. */
  async recordUse(name: string, user?: Assignment): Promise<void> {
    if (this.#pulled.all.length === 0) return;
    const { api, clock } = this.#options;
    await this.#inTurn(async () => {
      const found = await describeImage(api, name);
      if (!found || !this.#pulled.get(found.Id)) return;
      this.#usedAtMs.set(found.Id, clock.monotonicMs());
      if (user && isLongRunning(user.spec))
        await this.#pulled.recordVersion(found.Id, user.execution.jobId, user.execution.jobVersion);
    });
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.#nextCheck.clear();
    await Promise.all([this.#following, this.#inTurn(async () => {})]);
  }

  #watch(): void {
    const { signal } = this.#closing;
    if (signal.aborted || this.#pulled.all.length === 0) return;
    // The stream ends if Docker goes away, and the next check opens it again.
    this.#following ??= this.#pulled
      .readEvents(signal)
      .catch(() => {})
      .then(() => (this.#following = undefined));
    if (this.#nextCheck.isSet) return;
    this.#nextCheck.set(CHECK_INTERVAL_MS, () => {
      void this.#collect("while low").then(() => this.#watch());
    });
  }

  /** Removes the least recently used images first, and returns whether it removed any. */
  async #collect(extent: "while low" | "all"): Promise<boolean> {
    const { daemon, logger } = this.#options;
    let hasRemoved = false;
    await this.#inTurn(async () => {
      if (this.#pulled.all.length === 0) return;
      const root = (daemon.current ?? (await daemon.refresh()))?.dataRoot;
      const isDue = async (): Promise<boolean> => extent === "all" || (await isLow(root));
      if (!(await isDue())) return;
      await this.#pulled.readEvents();
      for (const image of await this.#unneeded()) {
        if (this.#closing.signal.aborted || !(await isDue())) return;
        const wasRemoved = await this.#remove(image).catch((error: unknown) => this.#warn(error));
        if (!wasRemoved) continue;
        logger.info({ image: image.names[0] }, "Removed an image to free disk space");
        hasRemoved = true;
      }
    });
    return hasRemoved;
  }

  async #unneeded(): Promise<PulledImage[]> {
    const { api, clock, heldAssignments } = this.#options;
    const usedAtMs = ({ id }: PulledImage): number => this.#usedAtMs.get(id) ?? clock.monotonicMs();
    const held = await heldAssignments();
    const { all } = this.#pulled;
    const recent = all.filter((image) => {
      const kind = Object.keys(image.versions).length > 0 ? "forService" : "default";
      return clock.monotonicMs() - usedAtMs(image) < RECENT_MS[kind];
    });
    const needed = new Set<string | undefined>(recent.map(({ id }) => id));

    for (const name of new Set(held.flatMap((each) => this.#imageOf(each) ?? [])))
      needed.add((await describeImage(api, name))?.Id);
    // Every container counts, including other programs' and stopped ones.
    const containers = await api.json<{ ImageID: string }[]>("GET", "/containers/json", {
      query: { all: "true" },
    });
    for (const { ImageID } of containers) needed.add(ImageID);

    const liveJobIds = new Set([
      ...held.map(({ execution }) => execution.jobId),
      ...recent.flatMap(({ versions }) => Object.keys(versions)),
    ]);
    for (const jobId of liveJobIds) {
      const latestFirst = all
        .filter(({ versions }) => jobId in versions)
        .sort((a, b) => (b.versions[jobId] ?? 0) - (a.versions[jobId] ?? 0));
      for (const { id } of latestFirst.slice(0, IMAGES_PER_JOB)) needed.add(id);
    }
    return all
      .filter(({ id }) => !needed.has(id))
      .sort((a, b) => usedAtMs(a) - usedAtMs(b) || a.pulledAtMs - b.pulledAtMs);
  }

  /** The removal is not forced, so Docker refuses it if a container has just taken the image. */
  async #remove({ id, names }: PulledImage): Promise<boolean> {
    const { api } = this.#options;
    const found = await describeImage(api, id);
    const isOwn = found && this.#pulled.get(id) && namesOf(found).every((n) => names.includes(n));
    for (const name of isOwn ? [...namesOf(found), id] : [])
      await unlessGone(api.json("DELETE", `/images/${name}`, { query: { noprune: "true" } }));
    this.#usedAtMs.delete(id);
    await this.#pulled.forget(id);
    return Boolean(isOwn);
  }

  /** The ID of the assignment's pinned image, or else the name in its task. */
  #imageOf(assignment: Assignment): string | undefined {
    const image = imageOf(taskOf(assignment).Engine);
    return image && (this.#options.pins.get(assignment)?.id ?? image);
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    return this.#turns.take("images", work).catch((error: unknown) => this.#warn(error));
  }

  #warn(error: unknown): void {
    this.#options.logger.warn({ error: messageOf(error) }, "Could not check or remove images");
  }
}

/** A disk that the agent can't see never counts as low. */
async function isLow(path: string | undefined): Promise<boolean> {
  const disk = path && (await statfs(path).catch(() => undefined));
  if (!disk) return false;
  const { ratioOfDisk, bytesMin, bytesMax } = FREE_WANTED;
  const wantedBytes = Math.min(ratioOfDisk * disk.blocks * disk.bsize, bytesMax);
  return (await freeBytesAt(path)) < Math.max(wantedBytes, bytesMin);
}
