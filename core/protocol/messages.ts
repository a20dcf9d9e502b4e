import { KiB, MiB } from "../base/units.ts";
import type { ExecutionRef, Update } from "../model/execution.ts";
import type { CheckUp } from "../model/finding.ts";
import type { PastRevert } from "../model/job.ts";
import type { JobSpec } from "../model/job-spec.ts";
import type { NodeInfo, Vitals } from "../model/node.ts";
import type { Answer, Report } from "../model/report.ts";
import type { Labels } from "../model/selectors.ts";
import type { PartitionInfo } from "../model/slots.ts";
import type { WantedImage } from "../model/task/image.ts";
import { tasksRunWith } from "../model/task/lifecycle.ts";
import type { Task } from "../model/task/task.ts";
import type { FailedMessage } from "../model/trigger.ts";
import type { TunnelRequest } from "../model/tunnel.ts";
import type { Order, OrderProgress } from "../model/upgrade.ts";
import type { Channel } from "./topics.ts";
import type { KeptResult } from "./transfers.ts";
import { checkVersion } from "./versions.ts";

export const HEARTBEAT_INTERVAL_MS = 60_000;
export const SILENCE_MS_MAX = 150_000;
/** The longest pause between an agent's attempts to connect. */
export const REDIAL_MS_MAX = 60_000;

/** Dry runs reserve no capacity, so they need a limit of their own. */
export const DRY_RUNS_AT_ONCE_MAX = 8;

export const UP_MESSAGE_BYTES_MAX = 512 * KiB;
/** What a broker must carry, in either direction. */
export const PACKET_BYTES_MAX = 2 * UP_MESSAGE_BYTES_MAX;
export const REPORTS_PER_MESSAGE_MAX = 64;
export const HOLDING_MAX = 4096;
export const LOG_EXCERPT = { linesMax: 1000, lineLengthMax: 4000, bytesMax: 192 * KiB };
export const FAILED_EXCERPT = {
  messagesMax: 1000,
  topicLengthMax: 1024,
  payloadBytesMax: 64 * KiB,
  bytesMax: 192 * KiB,
};
/** A handler's state is sent in parts. Its limit counts characters, which may take six bytes each. */
export const STATE_BYTES_MAX = { part: 96 * KiB, whole: 8 * MiB };
/** The feature of an agent that answers a `StateQuestion`. */
export const STATE_QUERIES = "state-queries";
export const FINDINGS_MAX = 64;

export const DISCONNECT_REASONS = ["stopped", "upgrading", "moved"] as const;
/** Why an agent disconnects. `moved` means that it has moved to another orchestrator. */
export type DisconnectReason = (typeof DISCONNECT_REASONS)[number];

/** Distinguishes a node that has rebooted from one that only lost its link. */
export interface AgentInstance {
  /** An ID that changes with each boot, if the system provides one. */
  bootId?: string;
  /** An ID that changes each time the agent starts. */
  instance: string;
}

/** Identifies the connection, orchestrator and store that a message's sequence numbers belong to. */
export interface Envelope {
  v: number;
  /** An ID that changes each time the agent connects. */
  connection: string;
  /** An ID that changes each time an orchestrator becomes the leader. Empty until the agent learns it. */
  epoch: string;
  /** An ID that changes when the agent's store is replaced. */
  incarnation: string;
}

/** All that a node needs to bid on an execution and to run it. */
export interface Assignment {
  execution: ExecutionRef;
  taskName: string;
  partition: number;
  spec: JobSpec;
  update?: Update;
  /** The earlier version that this version restores. */
  revertsTo?: number;
  /** For a job with a trigger, the reverts up to this version, which the node may have missed. */
  pastReverts?: PastRevert[];
  /** For a container whose image has a tag. */
  image?: WantedImage;
  /** The same, for the tasks that have a `Lifecycle`. */
  otherImages?: (WantedImage & { taskName: string })[];
  /** For a member of a gang: its index within its role. */
  share?: PartitionInfo;
  /** Set by the node itself, on one run of the `parent` execution's trigger. */
  firing?: { parent: ExecutionRef; slotMs: number };
}

/** Asks about the messages that a job's runs have failed on. */
export interface FailedQuestion {
  type: "failed-query";
  inquiryId: string;
  jobId: string;
  action: "list" | "replay" | "discard";
  /** For `list`: the ID of the last message of the page before, and the size of this page. */
  after?: string;
  limit?: number;
}

export interface FailedReply {
  type: "failed-messages";
  inquiryId: string;
  /** How many the node has, or has just replayed or discarded. */
  count: number;
  messages: FailedMessage[];
  hasMore: boolean;
}

/** Asks for a part of a handler's state, or for its reset. */
export interface StateQuestion {
  type: "state-query";
  inquiryId: string;
  jobId: string;
  /** The parts that share a `readId` show the state at one moment. */
  request: { action: "show"; readId: string; offset: number } | { action: "reset" };
}

export interface StateReply {
  type: "state";
  inquiryId: string;
  /** A part of the state's JSON in base64, and the size of the whole JSON. */
  part: string;
  bytes: number;
  /** Why the node could not do what was asked. */
  problem?: string;
}

export type Up =
  | StateReply
  | FailedReply
  /** Opens a session, and is repeated until a desired set answers it. `runs` are the runs in progress. */
  | {
      type: "hello";
      info: NodeInfo;
      holding: string[];
      runs?: Record<string, number>;
      life?: AgentInstance;
    }
  /** `revision` is that of the last desired set which the node could follow in full. */
  | {
      type: "heartbeat";
      revision: number;
      holding: string[];
      vitals: Vitals;
      progress?: OrderProgress;
    }
  /** The last will has no `farewell`. */
  | { type: "offline"; farewell?: DisconnectReason }
  /** `lines` are JSON, unless they were cut. */
  | { type: "log"; inquiryId: string; lines: string[]; next: string }
  | { type: "findings"; inquiryId: string; findings: CheckUp }
  | { type: "present"; inquiryId: string; instance: string }
  | { type: "opinion"; inquiryId: string; answer: Answer }
  /** `reports` are numbered from `first`. The node no longer has any before `oldest`. */
  | { type: "reports"; first: number; oldest: number; reports: Report[] };

/** Every execution that the node should have. Whatever is not listed must stop. */
export interface Desired {
  type: "desired";
  revision: number;
  /** The node's name, which an admin may have changed. */
  name: string;
  /** The labels that an admin has set. */
  labels?: Labels;
  bid: string[];
  run: string[];
  /** The listed executions that need no further approval. */
  approved: string[];
  /** The listed executions that have been preempted, and should stop gracefully. */
  evicted?: string[];
  /** The listed updates that the rollout has reached, and that may start in their next window. */
  maySwitch?: string[];
  /** Jobs for which the node keeps trigger statistics, and that will not run on it again. */
  stoppedJobs?: string[];
  /** Results that the node keeps, and that someone has asked for. */
  recalled: KeptResult[];
  /** The assignments of the listed executions that the node is not known to hold. */
  assignments: Assignment[];
  /** The last report that the orchestrator has stored. */
  acked: number;
  /** With several orchestrators: their HTTPS addresses, the leader's first. Sent only on a change. */
  httpsUrls?: string[];
  /** The upgrade that the node should apply now. Its heartbeats then report its progress. */
  order?: Order;
  /** The orchestrator's wall-clock time. */
  wallMs: number;
}

/** Asks what the node would answer, for a dry run. Nothing is stored on either side. */
export interface NodeQuery {
  type: "inquiry";
  inquiryId: string;
  assignment: Assignment;
}

export type Down =
  | Desired
  | NodeQuery
  | FailedQuestion
  | StateQuestion
  /** Asks which agent is behind this connection, when another checks in with the same key. */
  | { type: "roll-call"; inquiryId: string }
  | { type: "log-query"; inquiryId: string; linesMax: number; after?: string }
  | { type: "check-up"; inquiryId: string }
  /** The agent answers by dialling the tunnel. */
  | { type: "tunnel"; inquiryId: string; tunnelId: string; request: TunnelRequest }
  /** The node is not a member, or speaks another protocol. Checking in tells it which. */
  | { type: "dismissed" }
  /** The orchestrator has no session for this connection, and asks for a hello. */
  | { type: "resync" }
  /** The node has since connected with a newer store, so this store needs a new incarnation. */
  | { type: "superseded" };

export type Question = Extract<Down, { inquiryId: string }>;
export type Reply = Extract<Up, { inquiryId: string }>;

export const CHANNEL_OF: Record<Up["type"], Channel> = {
  hello: "info",
  heartbeat: "presence",
  offline: "presence",
  opinion: "reports",
  log: "reports",
  findings: "reports",
  "failed-messages": "reports",
  state: "reports",
  present: "presence",
  reports: "reports",
};

export function encodeMessage(envelope: Envelope, message: Up | Down): string {
  return JSON.stringify({ ...envelope, ...message });
}

/** Only the orchestrator can publish downwards, so an agent checks no more than the version. */
export function decodeDown(payload: string): Envelope & Down {
  const message = JSON.parse(payload) as Envelope & Down;
  checkVersion(message.v);
  return message;
}

export function taskOf({ spec, taskName }: Assignment): Task {
  return spec.Tasks.find(({ Name }) => Name === taskName) ?? spec.Tasks[0];
}

/** Every task that the execution runs, with the main task first. */
export function tasksOf(assignment: Assignment): [Task, ...Task[]] {
  return tasksRunWith(assignment.spec, taskOf(assignment));
}

/** The assignment as it applies to one of its tasks, which {@link taskOf} then returns. */
export function assignmentFor(assignment: Assignment, { Name, Lifecycle }: Task): Assignment {
  if (!Lifecycle) return assignment;
  const image = assignment.otherImages?.find(({ taskName }) => taskName === Name);
  return { ...assignment, taskName: Name, image };
}

export function partitionIn({ spec, partition, share }: Assignment): PartitionInfo {
  return share ?? { index: partition, count: spec.Count };
}
