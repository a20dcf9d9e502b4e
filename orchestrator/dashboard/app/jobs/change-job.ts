import type { JobView } from "../../../../core/api/replies/index.ts";
import { call } from "../state/api.ts";

interface Change {
  method?: "PUT" | "DELETE";
  /** The latest version that the page knows of, if it shows an earlier one. */
  latest?: number;
}

/** Changes a job, unless the job has a newer version than the user has seen. */
export function changeJob(
  { ID, Version }: JobView,
  part: string,
  fields: object,
  { method = "PUT", latest = Version }: Change = {},
): Promise<unknown> {
  return call(`jobs/${ID}${part}`, {
    method,
    query: { expected_version: latest },
    body: JSON.stringify(fields),
  });
}
