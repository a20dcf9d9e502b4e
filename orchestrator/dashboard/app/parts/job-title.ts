import { shortId } from "../../../../core/model/job.ts";

/** A job without a name has its ID for one, which is too long to read. */
export function jobTitle(id: string, name = id): string {
  return name === id ? shortId(id) : name;
}
