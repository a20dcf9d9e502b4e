import type { Clock } from "../../../core/platform/clock.ts";
import type { Store } from "../../../core/platform/store.ts";
import { keys } from "../../store/layout.ts";
import { ANSWER_MS_MAX, type DockerApi, describeImage, type ImageInfo } from "./api.ts";
import { isSameRepository } from "./image-names.ts";

const JOBS_MAX = 64;

export interface PulledImage {
  id: string;
  /** The tags and digests that the agent's pulls gave the image. */
  names: string[];
  /** When the agent last pulled the image, by the wall clock, which Docker's events also use. */
  pulledAtMs: number;
  /** The latest version of each service or daemon that ran the image, by job ID. */
  versions: Record<string, number>;
}

interface ImageEvent {
  Actor: { ID: string };
  timeNano: number;
}

export function namesOf(image: ImageInfo | undefined): string[] {
  return [...(image?.RepoTags ?? []), ...(image?.RepoDigests ?? [])];
}

/**
 * The images that only this agent has asked for. Docker does not record who pulled an image, so the
 * agent stores its own pulls, and forgets an image as soon as anyone else pulls, tags or loads it.
 */
export class PulledImages {
  readonly #api: DockerApi;
  readonly #store: Store;
  readonly #clock: Clock;
  readonly #images = new Map<string, PulledImage>();
  /** The agent's pulls in progress. Their events may arrive before they are recorded. */
  readonly #pulls = new Set<{ name: string }>();

  constructor(api: DockerApi, store: Store, clock: Clock) {
    this.#api = api;
    this.#store = store;
    this.#clock = clock;
  }

  get all(): PulledImage[] {
    return [...this.#images.values()];
  }

  get(id: string): PulledImage | undefined {
    return this.#images.get(id);
  }

  async load(): Promise<void> {
    for (const { value } of await this.#store.list<PulledImage>({ prefix: keys.image() }))
      this.#images.set(value.id, value);
  }

  /** Records the pulled image, unless the node already had it from another source. */
  async track(name: string, pull: () => Promise<void>): Promise<void> {
    const own = { name };
    this.#pulls.add(own);
    await this.#track(name, pull).finally(() => this.#pulls.delete(own));
  }

  async #track(name: string, pull: () => Promise<void>): Promise<void> {
    // Docker lists digests by default, and Podman 4.3 sends nothing if they are requested.
    const before = await this.#api.json<ImageInfo[]>("GET", "/images/json", {
      query: { all: "true" },
    });
    await pull();
    const found = await describeImage(this.#api, name);
    if (!found) return;
    // A tag that has moved no longer names the old image, and nor do that tag's events.
    for (const image of this.all) {
      const names = image.names.filter((each) => !namesOf(found).includes(each));
      if (image.id !== found.Id && names.length < image.names.length)
        await this.#put({ ...image, names });
    }
    const [earlier, known] = [before.find(({ Id }) => Id === found.Id), this.get(found.Id)];
    if (earlier && !known) return;
    const added = namesOf(found).filter((each) => !namesOf(earlier).includes(each));
    await this.#put({
      id: found.Id,
      names: [...new Set([...(known?.names ?? []), ...added])],
      // The time is rounded up, so that this pull's own event is earlier.
      pulledAtMs: this.#clock.wallMs() + 1,
      versions: known?.versions ?? {},
    });
  }

  async recordVersion(id: string, jobId: string, version: number): Promise<void> {
    const image = this.get(id);
    if (!image || (image.versions[jobId] ?? -1) >= version) return;
    const others = Object.entries(image.versions).filter(([each]) => each !== jobId);
    const versions = Object.fromEntries([...others, [jobId, version]].slice(-JOBS_MAX));
    await this.#put({ ...image, versions });
  }

  forget(id: string): Promise<void> {
    this.#images.delete(id);
    return this.#store.commit([{ key: keys.image(id), value: undefined }], { sync: true });
  }

  /** Reads Docker's past events. With a signal, it then follows new ones until that aborts. */
  async readEvents(signal?: AbortSignal): Promise<void> {
    const query = {
      filters: JSON.stringify({ type: ["image"], event: ["pull", "tag", "load"] }),
      since: "1",
      ...(!signal && { until: (this.#clock.wallMs() / 1000).toFixed(3) }),
    };
    const call = { query, signal: signal ?? AbortSignal.timeout(ANSWER_MS_MAX) };
    for await (const { Actor, timeNano } of this.#api.lines<ImageEvent>("GET", "/events", call))
      for (const { id, names, pulledAtMs } of this.all) {
        const isNewer = [id, ...names].includes(Actor.ID) && timeNano / 1e6 > pulledAtMs;
        if (isNewer && !this.#isPulling(names)) await this.forget(id);
      }
  }

  #isPulling(names: string[]): boolean {
    return [...this.#pulls].some(({ name }) => names.some((each) => isSameRepository(each, name)));
  }

  #put(image: PulledImage): Promise<void> {
    this.#images.set(image.id, image);
    return this.#store.commit([{ key: keys.image(image.id), value: image }], { sync: true });
  }
}
