import type { Failure } from "../../core/base/failure.ts";
import type { Labels } from "../../core/model/selectors.ts";
import type { TriggerSpec } from "../../core/model/trigger.ts";
import type { Platform } from "../../core/platform/platform.ts";
import type { Counter } from "../streams/counter.ts";
import type { JobQueues, OutputDetails } from "../streams/job-queues.ts";
import type { Entry, Message } from "../streams/queue.ts";

export type OutputMessage = Message<OutputDetails>;
export type OutputEntry = Entry<OutputDetails>;

export interface SenderContext extends Platform {
  jobId: string;
  nodeName: string;
  labels: Labels;
  trigger: TriggerSpec;
  /** The values of the job's secrets, which no warning may show. */
  secrets: readonly string[];
  /** Runs wait, or messages are dropped, once the output queue is larger than this. */
  outputBytesMax(): number;
  /** The sender takes its entries from `output`. It may `put` a value, such as a batch's key. */
  queues: JobQueues;
  /** `wait("output", reason)` tells the user why nothing is being sent. */
  counter: Counter;
  /** Removes a message that the destination has confirmed. */
  confirm(entry: OutputEntry): void;
  /** Counts a message that the destination refuses for good, and sets it aside. */
  refuse(entry: OutputEntry, refusal: Failure, shownTopic?: string): void;
}

/**
 * Drains a job's output queue to one destination, in order, for as long as one version runs. It
 * also sends what earlier versions have left, whatever their publishers were.
 */
export interface Sender {
  /** Whether a message would leave at once. A sender that gathers batches says no. */
  readonly sendsAtOnce: boolean;
  /** Called whenever the output queue may have a message that it did not have before. */
  sendWaiting(): void;
  /** What to store with new output. By default that is only the input's topic. */
  addressFor?(inputTopic: string | undefined): Pick<OutputMessage, "topic" | "details">;
  /** Why output for that topic must not be sent. */
  whyNot?(inputTopic: string | undefined): Failure | undefined;
  /** Stops sending. Entries that are neither confirmed nor refused by then go to the next sender. */
  close(): Promise<void>;
}

/** The topic of the message that caused the output, or the one that a handler gave in its place. */
export function inputTopicOf({ topic, details }: OutputMessage): string | undefined {
  return details ? details.inputTopic : topic || undefined;
}
