import type { UndownloadedView } from "../../../core/api/replies/index.ts";
import type { Job } from "../../../core/model/job.ts";
import type { Undownloaded } from "../../retention/undownloaded-results.ts";
import type { Services } from "../framework/context.ts";
import { idOf, jobNamedBy } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { listing, PAGING } from "../framework/paging.ts";
import { NAMESPACE, namespaceFilter } from "../framework/parameters.ts";

/** The results that retention never removes. */
export function undownloadedRoutes(add: AddRoute, services: Services): void {
  const { records, undownloaded, retention } = services;

  add("GET undownloaded", {
    id: "listUndownloaded",
    summary: "The jobs with results that are kept until they are downloaded, the largest first",
    parameters: [NAMESPACE, ...PAGING],
    reply: "UndownloadedListing",
    async handle(c) {
      const isListed = namespaceFilter(c);
      await undownloaded.load();
      const views: UndownloadedView[] = [];
      for (const jobId of undownloaded.jobIds()) {
        const job = await records.job(jobId);
        if (job && isListed(job.spec.Namespace)) views.push(viewOf(job, undownloaded.ofJob(jobId)));
      }
      views.sort((a, b) => b.Size - a.Size);
      return listing(c, views);
    },
  });

  add("DELETE jobs/:id/undownloaded", {
    id: "discardUndownloaded",
    summary: "Permanently removes the undownloaded results of all of a job's versions",
    parameters: [NAMESPACE],
    reply: "UndownloadedView",
    async handle(c) {
      const job = await jobNamedBy(c, records, idOf(c));
      return viewOf(job, await retention.discardUndownloaded(job.id, c.var.caller.name));
    },
  });
}

function viewOf({ id, spec }: Job, results: Undownloaded[]): UndownloadedView {
  return {
    JobID: id,
    Name: spec.Name,
    Namespace: spec.Namespace,
    Count: results.length,
    Size: results.reduce((sum, { bytes }) => sum + bytes, 0),
  };
}
