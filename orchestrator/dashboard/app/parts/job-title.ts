import { shortId } from "../../../../core/model/job.ts";

/** An unnamed job's name is its ID, which is shortened for display. */
export function jobTitle(id: string, name = id): string {
  return name === id ? shortId(id) : name;
}
