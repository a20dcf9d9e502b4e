import { parseInstant } from "../../core/base/instant.ts";
import type { ResultsQuery } from "../client/inputs.ts";

export interface ResultFlags {
  jobVersion?: number;
  allVersions?: boolean;
  since?: string;
  until?: string;
  node?: string[];
}

/** Durations become fixed times, so that a repeated query selects the same results. */
export function resultsQueryOf({ allVersions, since, until, node }: ResultFlags): ResultsQuery {
  const timeOf = (text: string | undefined): string | undefined =>
    text === undefined ? undefined : new Date(parseInstant(text, Date.now())).toISOString();
  return { all_job_versions: allVersions, since: timeOf(since), until: timeOf(until), node };
}

export function isNarrowed({ since, until, node }: ResultFlags): boolean {
  return since !== undefined || until !== undefined || Boolean(node?.length);
}
