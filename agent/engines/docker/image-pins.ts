import { isLongRunning } from "../../../core/model/job-spec.ts";
import { taggedImageOf, type UsedImage } from "../../../core/model/task/image.ts";
import type { Store } from "../../../core/platform/store.ts";
import { type Assignment, taskOf } from "../../../core/protocol/messages.ts";
import { keys } from "../../store/layout.ts";

/** Beyond this number, the oldest pins that no execution on the node needs are dropped. */
const PINS_MAX = 256;

export interface ImagePinsOptions {
  store: Store;
  /** Every assignment that the node runs, may start by itself, or may revert to. */
  heldAssignments(): Promise<Assignment[]>;
}

/**
 * The image that each generation of a service or a daemon has run on this node. A restart or a revert
 * runs that image again, wherever its tag points by then, and needs no registry.
 */
export class ImagePins {
  readonly #options: ImagePinsOptions;
  #pins = new Map<string, UsedImage>();
  /** The assignments left by an agent version that had no pins. */
  #unpinned: Assignment[] | undefined;
  #adopting: Promise<void> | undefined;

  constructor(options: ImagePinsOptions) {
    this.#options = options;
  }

  async load(): Promise<void> {
    const { store, heldAssignments } = this.#options;
    const stored = await store.get<[string, UsedImage][]>(keys.imagePins);
    this.#pins = new Map(stored);
    if (!stored) this.#unpinned = await heldAssignments();
  }

  /** Pins what an agent without pins left running. It must finish before any pull moves a tag. */
  adoptEarlier(find: (name: string) => Promise<UsedImage | undefined>): Promise<void> {
    const adopt = async (): Promise<void> => {
      if (!this.#unpinned) return;
      for (const assignment of this.#unpinned) {
        const [key, name] = [keyOf(assignment), taggedImageOf(taskOf(assignment))];
        const image = key && name && (await find(name));
        if (image) this.#pins.set(key, image);
      }
      await this.#save();
      this.#unpinned = undefined;
    };
    this.#adopting ??= adopt().finally(() => (this.#adopting = undefined));
    return this.#adopting;
  }

  get(assignment: Assignment): UsedImage | undefined {
    // An adopted pin is filed under its version, since that assignment named no generation.
    const adoptedKey = keyOf({ ...assignment, image: undefined });
    return this.#pins.get(keyOf(assignment) ?? "") ?? this.#pins.get(adoptedKey ?? "");
  }

  async set(assignment: Assignment, image: UsedImage): Promise<void> {
    const key = keyOf(assignment);
    if (key === undefined || this.#pins.get(key)?.id === image.id) return;
    this.#pins.delete(key);
    this.#pins.set(key, image);
    if (this.#pins.size > PINS_MAX) {
      const needed = new Set([key, ...(await this.#options.heldAssignments()).map(keyOf)]);
      const oldest = [...this.#pins.keys()].find((each) => !needed.has(each));
      if (oldest) this.#pins.delete(oldest);
    }
    await this.#save();
  }

  #save(): Promise<void> {
    const change = { key: keys.imagePins, value: [...this.#pins] };
    return this.#options.store.commit([change], { sync: true });
  }
}

/** A batch or ops job has no pin, since it does not restart. */
function keyOf(assignment: Assignment): string | undefined {
  const { execution, spec, firing, image, revertsTo } = assignment;
  const task = taskOf(assignment);
  if (!(isLongRunning(spec) || firing) || !taggedImageOf(task)) return undefined;
  const key = `${execution.jobId} ${image?.generation ?? revertsTo ?? execution.jobVersion}`;
  return task.Lifecycle ? `${key} ${task.Name}` : key;
}
