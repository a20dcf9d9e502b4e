import { KiB } from "../base/units.ts";
import type { ExecutionRef, Update } from "../model/execution.ts";
import type { CheckUp } from "../model/finding.ts";
import type { JobSpec } from "../model/job-spec.ts";
import type { NodeInfo, Vitals } from "../model/node.ts";
import type { Answer, Report } from "../model/report.ts";
import type { Labels } from "../model/selectors.ts";
import type { PartitionInfo } from "../model/slots.ts";
import type { WantedImage } from "../model/task/image.ts";
import type { Task } from "../model/task/task.ts";
import type { FailedMessage } from "../model/trigger.ts";
import type { Order, OrderProgress } from "../model/upgrade.ts";
import type { Channel } from "./topics.ts";
import type { KeptResult } from "./transfers.ts";
import { checkVersion } from "./versions.ts";

export const HEARTBEAT_INTERVAL_MS = 60_000;
export const SILENCE_MS_MAX = 150_000;

/** Dry runs reserve nothing, so nothing else would bound them. */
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
export const FINDINGS_MAX = 64;

export const DISCONNECT_REASONS = ["stopped", "upgrading", "moved"] as const;
/** Why an agent hangs up. `moved` is to another orchestrator. */
export type DisconnectReason = (typeof DISCONNECT_REASONS)[number];

/** Tells a node that comes back from a reboot from one that only lost its link. */
export interface Life {
  /** New each time the system starts, where it says. */
  bootId?: string;
  /** New each time the agent starts. */
  instance: string;
}

/** Says whose numbers a message speaks of. */
export interface Envelope {
  v: number;
  /** New each time the agent dials. */
  connection: string;
  /** New each time an orchestrator takes charge. Empty until the agent has heard from one. */
  epoch: string;
  /** New when the agent's store is. */
  incarnation: string;
}

/** All that a node needs to bid on an execution and to run it. */
export interface Assignment {
  execution: ExecutionRef;
  taskName: string;
  partition: number;
  spec: JobSpec;
  update?: Update;
  /** Its version brings back this earlier one. */
  revertsTo?: number;
  /** For a container whose image has a tag. */
  image?: WantedImage;
  /** For a member of a gang: its place within its role. */
  share?: PartitionInfo;
  /** Made by a node for itself: this is one run of that execution's trigger. */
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

export type Up =
  | FailedReply
  /** Opens a session, and is repeated until a desired set answers it. `runs` are those under way. */
  | { type: "hello"; info: NodeInfo; holding: string[]; runs?: Record<string, number>; life?: Life }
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
  /** Those that an admin has set. */
  labels?: Labels;
  bid: string[];
  run: string[];
  /** Those of them that need no further approval. */
  approved: string[];
  /** Those of them that have been preempted, and should wind down. */
  evicted?: string[];
  /** Jobs that the node has a tally of, and that are not coming back to it. */
  stoppedJobs?: string[];
  /** Results that the node keeps, and that someone has asked for. */
  recalled: KeptResult[];
  /** For the listed executions that the node is not known to hold. */
  assignments: Assignment[];
  /** The last report that the orchestrator has stored. */
  acked: number;
  /** Where there are several orchestrators, and it is news: their HTTPS addresses, the leader's first. */
  httpsUrls?: string[];
  /** While it is this node's turn in an upgrade. Its heartbeats then carry its progress. */
  order?: Order;
  /** What the orchestrator's clock says. */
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
  /** Asks which agent is behind this connection, when another checks in with the same key. */
  | { type: "roll-call"; inquiryId: string }
  | { type: "log-query"; inquiryId: string; linesMax: number; after?: string }
  | { type: "check-up"; inquiryId: string }
  /** The node is not a member, or speaks another protocol. Checking in tells it which. */
  | { type: "dismissed" }
  /** The orchestrator has no session for this connection, and asks for a hello. */
  | { type: "resync" }
  /** The node has spoken from a newer store since this one, so this one needs a new incarnation. */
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

export function partitionIn({ spec, partition, share }: Assignment): PartitionInfo {
  return share ?? { index: partition, count: spec.Count };
}
