import type { JobSpec } from "../../../core/model/job-spec.ts";
import type { RouteContext } from "../framework/context.ts";

/** These know neither Host nor Bridge, and one such job would fail a whole list for them. */
const BEFORE_1_6_4 = /^v1\.([0-5]\.\d+|6\.[0-3])\b/;

/** The job in words that the client who asks can read. */
export function readableBy<View extends JobSpec>(c: RouteContext, job: View): View {
  if (!BEFORE_1_6_4.test(c.req.header("X-Bacalhau-Git-Version") ?? "")) return job;
  const Tasks = job.Tasks.map((task) =>
    ["Host", "Bridge"].includes(task.Network.Type)
      ? { ...task, Network: { ...task.Network, Type: "Full" } }
      : task,
  );
  return { ...job, Tasks };
}
