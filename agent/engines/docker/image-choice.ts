import { messageOf } from "../../../core/base/errors.ts";
import { failureOf } from "../../../core/base/failure.ts";
import type { UsedImage } from "../../../core/model/task/image.ts";
import type { Preparation } from "../engine.ts";
import { repositoryOf } from "./image-names.ts";

/** The registry is not at fault for these, so a cached image does not stand in. */
const NOT_THE_REGISTRY: ReadonlySet<string> = new Set(["DiskFull", "InputMissing"]);

export interface ImageAccess<Image extends UsedImage> {
  /** Looks on the node, by a name, a digest or an ID. */
  find(reference: string): Promise<Image | undefined>;
  /** With `hasCached`, a registry that does not answer soon is given up on. */
  pull(reference: string, hasCached: boolean): Promise<Image>;
  /** Whether a cached image came from its name's registry. It throws if the registry can't say. */
  isFromRegistry(image: Image): Promise<boolean>;
}

/**
 * Decides which image a task runs. In order, that is the one that its generation ran on this node, the
 * one that it runs on other nodes, the one that the tag points to, and the one that is cached.
 */
export async function chooseImage<Image extends UsedImage>(
  name: string,
  pinned: UsedImage | undefined,
  { find, pull, isFromRegistry }: ImageAccess<Image>,
  { assignment, notify, signal }: Preparation,
): Promise<Image> {
  const same = pinned && (await find(pinned.id));
  if (same) return { ...same, digest: pinned.digest };

  const cached = await find(name);
  if (name.includes("@")) return cached ?? pull(name, false);
  if (pinned && !pinned.digest)
    notify(`The image ${pinned.id} that this version ran has been removed`);

  const pullWanted = async (): Promise<Image> => {
    const digest = pinned?.digest ?? assignment.image?.digest;
    if (digest === undefined) return pull(name, cached !== undefined);
    const reference = `${repositoryOf(name)}@${digest}`;
    try {
      return {
        ...((await find(reference)) ?? (await pull(reference, cached !== undefined))),
        digest,
      };
    } catch (error) {
      if (failureOf(error).code !== "NotFound") throw error;
      notify(`The registry no longer has ${reference}, so the tag is resolved again`);
      return pull(name, cached !== undefined);
    }
  };
  try {
    // The owner built or loaded it, and a registry's image of the same name must not replace it.
    if (cached && !(await isFromRegistry(cached))) return { ...cached, digest: undefined };
    return await pullWanted();
  } catch (error) {
    signal.throwIfAborted();
    if (!cached || NOT_THE_REGISTRY.has(failureOf(error).code)) throw error;
    notify(`Using the cached ${name}, which may be out of date. ${messageOf(error)}`);
    return cached;
  }
}
