import { formatBytes } from "../../core/base/units.ts";
import type { Refusal } from "../../core/model/execution.ts";
import { needsOf, whyUnfit } from "../../core/model/fit.ts";
import { covers, withoutShare } from "../../core/model/net/topic-filters.ts";
import type { NodeInfo } from "../../core/model/node.ts";
import { sumResources } from "../../core/model/resources.ts";
import { demandOf, type Task } from "../../core/model/task/task.ts";
import { topicFilterOf } from "../../core/model/task/topic-template.ts";
import { fileSourceOf, mqttSourceOf, siteOutputOf } from "../../core/model/trigger.ts";
import type { Assignment } from "../../core/protocol/messages.ts";
import type { Engines } from "../engines/engine.ts";
import type { Publishers } from "../publishers/publisher.ts";
import { checkGrant } from "../runs/followed-files.ts";
import type { Vault } from "../secrets/vault.ts";
import type { SiteBroker } from "../site/site-broker.ts";
import type { PathPolicy } from "../sources/path-policy.ts";
import type { InputEstimate } from "./input-estimate.ts";

export interface BidRequest {
  assignment: Assignment;
  /** The main task, which holds what applies to the whole job. */
  task: Task;
  /** Every task that would run on the node. */
  tasks: Task[];
  nodeName: string;
  info: NodeInfo;
  engines: Engines;
  publishers: Publishers;
  siteBroker?: SiteBroker;
  vault?: Vault;
  policy?: PathPolicy;
  /** The estimate may call servers, so it is made once, on first use. */
  estimate(): Promise<InputEstimate>;
  /** Where a probe can send its decision on a held bid. */
  callback?: string;
  isDryRun?: boolean;
  signal: AbortSignal;
}

/** The node bids only if someone approves. A later strategy may still refuse. */
export interface Hold {
  waitsBecause: string;
}

/** Returns a refusal or a hold, or undefined to leave the decision to the next strategy. */
export type BidStrategy = (
  request: BidRequest,
) => Refusal | Hold | undefined | Promise<Refusal | Hold | undefined>;

/** Applies a strategy to each task. A refusal of any task outweighs a hold. */
export function forEveryTask(strategy: BidStrategy): BidStrategy {
  const askAll: BidStrategy = async (request) => {
    const answers = await Promise.all(request.tasks.map((task) => strategy({ ...request, task })));
    return answers.find((each) => each && "reason" in each) ?? answers.find(Boolean);
  };
  return (request) => (request.tasks.length === 1 ? strategy : askAll)(request);
}

function permanent(reason: string | undefined): Refusal | undefined {
  return reason === undefined ? undefined : { reason, temporary: false };
}

/** The orchestrator checks this too, but its information about the node may be stale. */
const fitsThisNode: BidStrategy = ({ assignment, task, info }) =>
  permanent(whyUnfit(needsOf(assignment.spec, task), info));

const engineCanRunIt: BidStrategy = ({ assignment, task, engines }) => {
  // In an update, the execution that is being replaced still holds the ports.
  const Network = assignment.update ? { ...task.Network, Ports: undefined } : task.Network;
  return engines[task.Engine.Type]?.whyNot?.({ ...task, Network });
};

const resultsCanBeDelivered: BidStrategy = ({ task: { Publisher }, publishers, info }) =>
  publishers[Publisher.Type]?.whyNot?.(Publisher.Params, info);

const topicsAreAllowed: BidStrategy = ({ assignment: { spec }, task, siteBroker, nodeName }) => {
  const incoming = mqttSourceOf(spec.Trigger)?.Topic;
  const template = siteOutputOf(task.Publisher)?.Topic;
  // With no incoming topics, only a handler fills in {topic}, and it may choose any.
  const outgoing = template && topicFilterOf(template, incoming ?? "#", nodeName);
  if (incoming && outgoing && covers(withoutShare(incoming), outgoing))
    return permanent(`would publish to ${outgoing}, which fires the job's own trigger`);
  return permanent(
    (incoming && siteBroker?.whyNot(incoming, "subscribe")) ??
      (outgoing && siteBroker?.whyNot(outgoing, "publish")),
  );
};

const filesAreAllowed: BidStrategy = async ({ assignment, policy }) => {
  const source = fileSourceOf(assignment.spec.Trigger);
  const checked = source && (await checkGrant(source, policy));
  return checked && "refusal" in checked ? permanent(checked.refusal) : undefined;
};

const variablesAreAllowed: BidStrategy = ({ task, vault }) => permanent(vault?.whyNot(task));

const inputsAreReachable: BidStrategy = async ({ estimate }) => (await estimate()).refusal;

const inputsFitOnDisk: BidStrategy = async ({ tasks, info, estimate }) => {
  const neededBytes = sumResources(tasks.map(demandOf)).Disk + (await estimate()).diskBytes;
  const offeredBytes = Math.min(info.capacity.Disk, info.jobMax?.Disk ?? Number.POSITIVE_INFINITY);
  if (neededBytes <= offeredBytes) return undefined;
  const [offered, needed] = [offeredBytes, neededBytes].map(formatBytes);
  return permanent(`offers ${offered} of disk, and with its inputs the task needs ${needed}`);
};

/** Free capacity is not checked here. The ledger checks it last, as it reserves. */
export const BID_STRATEGIES: readonly BidStrategy[] = [
  fitsThisNode,
  forEveryTask(engineCanRunIt),
  resultsCanBeDelivered,
  topicsAreAllowed,
  filesAreAllowed,
  forEveryTask(variablesAreAllowed),
  inputsAreReachable,
  inputsFitOnDisk,
];
