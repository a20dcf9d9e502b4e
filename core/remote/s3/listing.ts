import { RunError } from "../../base/failure.ts";
import type { ObjectPage, S3Object } from "./bucket.ts";

const OBJECTS_MAX = 100_000;
const PAGES_MAX = 10_000;

export interface Listing {
  objects: S3Object[];
  /** Whether the prefix had no objects at all, even before filtering. */
  isEmpty: boolean;
}

/** Goes through the pages of a prefix, and keeps the objects that are chosen. */
export async function listAll(
  prefix: string,
  readPage: (token: string | undefined) => Promise<ObjectPage>,
  isChosen: (key: string) => boolean = () => true,
): Promise<Listing> {
  const listing: Listing = { objects: [], isEmpty: true };
  let token: string | undefined;
  for (let pages = 0; pages < PAGES_MAX; pages++) {
    const { objects, nextToken } = await readPage(token);
    listing.objects.push(...objects.filter(({ key }) => key.startsWith(prefix) && isChosen(key)));
    listing.isEmpty &&= objects.length === 0;
    if (listing.objects.length > OBJECTS_MAX) break;
    if (nextToken === undefined) return listing;
    token = nextToken;
  }
  throw new RunError(
    "InvalidInput",
    `The prefix has more than ${OBJECTS_MAX} objects to read, or ${PAGES_MAX} pages to list`,
    "Use a longer prefix, a Filter or more partitions.",
  );
}

/** An object's path below its target: the part of its key after the last slash of the requested key. */
export function relativeKey(asked: string, key: string): string {
  return key.slice(asked.lastIndexOf("/") + 1);
}
