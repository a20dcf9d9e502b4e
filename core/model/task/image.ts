import { imageOf } from "./engines/engines.ts";
import type { Task } from "./task.ts";

/** The image that a node has chosen for a task. */
export interface UsedImage {
  /** The image's name as the job gives it. */
  name: string;
  /** Docker's ID for the image on that node. */
  id: string;
  /** The registry's digest. An image that was built or loaded on the node has none. */
  digest?: string;
  /** The registry has just said that the tag points to this digest. */
  isCurrent?: boolean;
}

/** The digest that every node runs for a tag, in one generation of a job. */
export interface ResolvedTag {
  generation: number;
  name: string;
  digest: string;
}

/** Versions of one generation run the same image, which is `digest` once a node has resolved the tag. */
export interface WantedImage {
  generation: number;
  digest?: string;
}

/** The task's image, if a tag names it. Unlike a digest, a tag can be moved to another image. */
export function taggedImageOf({ Engine }: Task): string | undefined {
  const image = imageOf(Engine);
  return image?.includes("@") ? undefined : image;
}

export function describeImage({ name, id, digest }: UsedImage): string {
  if (name.includes("@")) return name;
  return digest ? `${name}@${digest}` : `${name} (local, ID ${id})`;
}
