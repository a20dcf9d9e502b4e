import type { JSX } from "preact";
import type { DiffReply } from "../../../../core/api/replies/index.ts";
import { DiffCard } from "../parts/diff-card.tsx";
import { call } from "../state/api.ts";
import type { JobDetails } from "./job-details.ts";

/** How the shown version differs from the stored one before it. */
export function Changes({ job, versions }: JobDetails): JSX.Element | null {
  const from = versions.find(({ Version }) => Version < job.Version)?.Version;
  if (from === undefined) return null;
  const query = { job_version: job.Version, from };
  return (
    <DiffCard
      title={`Changes from version ${from}`}
      revision={`${job.ID} ${job.Version} ${from}`}
      load={(signal) => call<DiffReply>(`jobs/${job.ID}/diff`, { query, signal })}
    />
  );
}
