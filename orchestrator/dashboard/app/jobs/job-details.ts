import type {
  EventView,
  ExecutionView,
  JobReply,
  JobView,
  Listing,
  OutcomeListing,
  ResultView,
  RolloutReply,
  TriggerHistoryReply,
  TriggerReply,
  TriggerSample,
  VersionView,
} from "../../../../core/api/replies/index.ts";
import { hasEnded } from "../../../../core/model/job.ts";
import { runKindOf } from "../../../../core/model/job-kinds.ts";
import { isLongRunning } from "../../../../core/model/job-spec.ts";
import { isStream } from "../../../../core/model/trigger.ts";
import { allPages, type Call, call } from "../state/api.ts";
import { defaultNamespace } from "../state/session.ts";

export const EXECUTIONS_SHOWN_MAX = 100;
const BIDS_SHOWN_MAX = 100;
const TRIGGER_ROWS_SHOWN_MAX = 20;
const RESULTS_SHOWN_MAX = 10;
const EVENTS_SHOWN_MAX = 50;
const VERSIONS_SHOWN_MAX = 50;

/** The data of a job's page, apart from its logs. Lists are ordered newest first. */
export interface JobDetails {
  job: JobView;
  isLatest: boolean;
  versions: VersionView[];
  hasOlderVersions: boolean;
  outcomes: OutcomeListing;
  executions: Listing<ExecutionView>;
  results: Listing<ResultView>;
  held: Listing<ExecutionView>;
  history: Listing<EventView>;
  rollout?: RolloutReply;
  trigger?: TriggerReply;
  /** For a stream that has not ended. */
  samples?: TriggerSample[];
}

export async function loadJobDetails(
  reference: string,
  query: URLSearchParams,
  signal: AbortSignal,
): Promise<JobDetails> {
  const { Job: job } = await call<JobReply>(`jobs/${reference}`, {
    signal,
    query: {
      job_version: query.get("version"),
      namespace: query.get("namespace") ?? defaultNamespace(),
    },
  });
  const get = <T>(part: string, more?: Call["query"]): Promise<T> =>
    call(`jobs/${job.ID}/${part}`, { signal, query: { job_version: job.Version, ...more } });
  const [versions, outcomes, executions, results, held, history, rollout, trigger, plots] =
    await Promise.all([
      get<Listing<VersionView>>("versions", {
        job_version: 0,
        reverse: true,
        limit: VERSIONS_SHOWN_MAX,
      }),
      get<OutcomeListing>("nodes", { next_token: query.get("nodes"), limit: 20 }),
      // A gang loads every page, because the latest execution of each member is needed.
      runKindOf(job) === "gang"
        ? allPages<Listing<ExecutionView>>(`jobs/${job.ID}/executions`, {
            signal,
            query: { job_version: job.Version, reverse: true },
          })
        : get<Listing<ExecutionView>>("executions", { reverse: true, limit: EXECUTIONS_SHOWN_MAX }),
      // As in `dunlin job get`, a trigger's results cover every version unless one was chosen.
      get<Listing<ResultView>>("results", {
        ...(job.Trigger && { job_version: query.get("version"), reverse: true }),
        limit: RESULTS_SHOWN_MAX,
      }),
      call<Listing<ExecutionView>>("bids", {
        signal,
        query: { job_id: job.ID, limit: BIDS_SHOWN_MAX },
      }),
      get<Listing<EventView>>("history", { reverse: true, limit: EVENTS_SHOWN_MAX }),
      isLongRunning(job) ? get<RolloutReply>("rollout", { limit: 1 }) : undefined,
      job.Trigger &&
        get<TriggerReply>("trigger", { worst_first: true, limit: TRIGGER_ROWS_SHOWN_MAX }),
      isStream(job.Trigger) && !hasEnded(job.State.StateType)
        ? get<TriggerHistoryReply>("trigger/history", { node: query.get("plot") })
        : undefined,
    ]);
  const isLatest = versions.Items[0]?.Version === job.Version;
  return {
    job,
    isLatest,
    versions: versions.Items,
    hasOlderVersions: versions.NextToken !== "",
    outcomes,
    executions,
    results,
    held: isLatest ? held : { Items: [], NextToken: "" },
    history,
    rollout,
    trigger,
    samples: plots?.Items,
  };
}
