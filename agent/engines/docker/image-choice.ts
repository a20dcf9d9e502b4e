import { messageOf } from "../../../core/base/errors.ts";
import { failureOf } from "../../../core/base/failure.ts";
import type { UsedImage } from "../../../core/model/task/image.ts";
import type { Preparation } from "../engine.ts";
import { repositoryOf } from "./image-names.ts";

/** These failures are not the registry's, so a cached image is not used instead. */
const NOT_THE_REGISTRY: ReadonlySet<string> = new Set(["DiskFull", "InputMissing"]);

export interface ImageAccess<Image extends UsedImage> {
  /** Finds an image on the node, by a name, a digest or an ID. */
  find(reference: string): Promise<Image | undefined>;
  /** With `hasCached`, the pull fails if the registry does not answer soon. */
  pull(reference: string, hasCached: boolean): Promise<Image>;
  /** Whether a cached image came from its name's registry. It throws if the registry can't say. */
  isFromRegistry(image: Image): Promise<boolean>;
}

/**
 * Chooses a task's image. In order of preference: the image that its generation ran on this node,
 * the image that it runs on other nodes, the tag's current image, and the cached image.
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
      const image = (await find(reference)) ?? (await pull(reference, cached !== undefined));
      return { ...image, digest };
    } catch (error) {
      if (failureOf(error).code !== "NotFound") throw error;
      notify(`The registry no longer has ${reference}, so the tag is resolved again`);
      return pull(name, cached !== undefined);
    }
  };
  try {
    // A registry's image must not replace one of the same name that was built or loaded here.
    if (cached && !(await isFromRegistry(cached))) return { ...cached, digest: undefined };
    return await pullWanted();
  } catch (error) {
    signal.throwIfAborted();
    if (!cached || NOT_THE_REGISTRY.has(failureOf(error).code)) throw error;
    notify(`Using the cached ${name}, which may be out of date. ${messageOf(error)}`);
    return cached;
  }
}
