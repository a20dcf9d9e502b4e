import { isEndless } from "../../../../core/model/job-spec.ts";
import type {
  EventView,
  ExecutionView,
  JobReply,
  JobView,
  Listing,
  OutcomeListing,
  ResultView,
  RolloutReply,
  TriggerReply,
  VersionView,
} from "../../../api/replies/index.ts";
import { type Call, call } from "../state/api.ts";
import { homeNamespace } from "../state/session.ts";

export const EXECUTIONS_SHOWN_MAX = 100;
/** The latest of each member must be among them. */
const GANG_EXECUTIONS_MAX = 1000;
const RESULTS_SHOWN_MAX = 10;
const EVENTS_SHOWN_MAX = 50;
const VERSIONS_SHOWN_MAX = 50;

/** All that a job's page shows, apart from its logs. Lists have the newest first. */
export interface Dossier {
  job: JobView;
  isLatest: boolean;
  versions: VersionView[];
  outcomes: OutcomeListing;
  executions: Listing<ExecutionView>;
  results: Listing<ResultView>;
  held: ExecutionView[];
  history: Listing<EventView>;
  rollout?: RolloutReply;
  trigger?: TriggerReply;
}

export async function loadDossier(
  reference: string,
  query: URLSearchParams,
  signal: AbortSignal,
): Promise<Dossier> {
  const { Job: job } = await call<JobReply>(`jobs/${reference}`, {
    signal,
    query: {
      job_version: query.get("version"),
      namespace: query.get("namespace") ?? homeNamespace(),
    },
  });
  const get = <T>(part: string, more?: Call["query"]): Promise<T> =>
    call(`jobs/${job.ID}/${part}`, { signal, query: { job_version: job.Version, ...more } });
  const [versions, outcomes, executions, results, bids, history, rollout, trigger] =
    await Promise.all([
      get<Listing<VersionView>>("versions", {
        job_version: 0,
        reverse: true,
        limit: VERSIONS_SHOWN_MAX,
      }),
      get<OutcomeListing>("nodes", { next_token: query.get("nodes"), limit: 20 }),
      get<Listing<ExecutionView>>("executions", {
        reverse: true,
        limit: job.Gang ? GANG_EXECUTIONS_MAX : EXECUTIONS_SHOWN_MAX,
      }),
      // As with `dunlin job get`, a trigger's runs are of every version unless one was chosen.
      get<Listing<ResultView>>("results", {
        ...(job.Trigger && { job_version: query.get("version"), reverse: true }),
        limit: RESULTS_SHOWN_MAX,
      }),
      call<Listing<ExecutionView>>("bids", {
        signal,
        query: { namespace: job.Namespace, limit: 1000 },
      }),
      get<Listing<EventView>>("history", { reverse: true, limit: EVENTS_SHOWN_MAX }),
      isEndless(job) ? get<RolloutReply>("rollout", { limit: 1 }) : undefined,
      job.Trigger && get<TriggerReply>("trigger", { limit: 1000 }),
    ]);
  const isLatest = versions.Items[0]?.Version === job.Version;
  const held = bids.Items.filter(
    ({ JobID, JobVersion }) => JobID === job.ID && JobVersion === job.Version,
  );
  return {
    job,
    isLatest,
    versions: versions.Items,
    outcomes,
    executions,
    results,
    held,
    history,
    rollout,
    trigger,
  };
}
