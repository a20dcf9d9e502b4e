import * as z from "zod";
import { FAILURE_TEXT_MAX, FAILURE_TYPES, failure } from "../../base/failure.ts";
import {
  FRAME_HEADER_BYTES,
  INLINE_OUTPUT_BYTES_MAX,
  OUTPUT_BYTES_MAX,
} from "../../base/frames.ts";
import { RUNS_MAX, TASK_END_STATES } from "../../model/execution.ts";
import { NETWORK_REACHES, RECEIPT_HOSTS_MAX } from "../../model/net/network.ts";
import type { NodeInfo, Vitals } from "../../model/node.ts";
import type { Answer, Report } from "../../model/report.ts";
import { CUSTOM_COUNT_MAX, CUSTOM_KINDS_MAX, CUSTOM_NAME } from "../../model/resources.ts";
import { TASKS_MAX } from "../../model/task/lifecycle.ts";
import { type FailedMessage, RECENT_FAILURES_MAX } from "../../model/trigger.ts";
import { labelsSchema } from "./job-schema.ts";
import { sha256Schema } from "./spec-schema.ts";

/** The schemas of what nodes send. Nodes are not trusted, and unknown fields are dropped. */

const word = z.string().max(256);
const sentence = z.string().max(FAILURE_TEXT_MAX);
const words = z.array(word).max(64);
const count = z.int().nonnegative();
const amount = z.number().nonnegative();

export const idSchema: z.ZodType<string> = z.string().regex(/^[\w-]{1,64}$/);

const resources = z.object({
  CPU: amount,
  Memory: count,
  Disk: count,
  GPU: count,
  Custom: z
    .record(z.string().regex(CUSTOM_NAME).lowercase(), count.max(CUSTOM_COUNT_MAX))
    .refine((counts) => Object.keys(counts).length <= CUSTOM_KINDS_MAX)
    .optional(),
});

const gpu = z.object({
  index: count,
  name: word,
  vendor: word,
  memoryBytes: count.optional(),
  pciAddress: word.optional(),
});

export const nodeInfoSchema: z.ZodType<NodeInfo> = z.object({
  version: word,
  platform: word.optional(),
  notices: z.array(sentence).max(64).optional(),
  settings: z.record(word, z.array(z.string().max(4096)).max(256)).optional(),
  labels: labelsSchema,
  hardware: z.object({ cpu: word, cores: amount, memoryBytes: count, diskBytes: count, os: word }),
  devices: z.object({
    board: word,
    serial: word.optional(),
    gpus: words,
    gpuDetails: z.array(gpu).max(64).optional(),
    cameras: words,
    serialPorts: words,
  }),
  capacity: resources,
  jobMax: resources.partial().optional(),
  executionsMax: count.max(1024),
  runnerBytes: count.optional(),
  wasm: z.object({ runtime: word, version: word, features: words }).optional(),
  features: words.optional(),
  minimum: z.object({ CPU: amount, Memory: count }).optional(),
  address: z.union([z.ipv4(), z.ipv6()]).optional(),
  hostname: word.optional(),
  engines: words,
  sources: words,
  publishers: words,
  allowedPaths: z.array(z.string().max(4096)).max(256),
  network: z.enum(NETWORK_REACHES).catch("none"),
  caveats: z.array(sentence).max(16),
  holdsBids: z.boolean(),
  inputsTag: word.optional(),
});

/** A time within the range of `Date`. */
const instant = amount.max(8e15);

const triggerStats = z.object({
  runs: count,
  failed: count,
  dropped: count,
  lastRunAtMs: instant.optional(),
  lastDropAtMs: instant.optional(),
  nextRunAtMs: instant.optional(),
  lastSessionLossAtMs: instant.optional(),
  queue: z
    .object({
      waiting: count,
      unsent: count,
      failed: count,
      bytes: count,
      oldestAtMs: instant.optional(),
    })
    .optional(),
  waitsBecause: sentence.optional(),
  failures: z.array(z.object({ atMs: instant, message: sentence })).max(RECENT_FAILURES_MAX),
});

export const failedMessageSchema: z.ZodType<FailedMessage> = z.object({
  id: idSchema,
  atMs: instant,
  topic: sentence,
  payload: z.base64(),
  bytes: count,
  version: count,
  reason: sentence,
  isOutput: z.boolean(),
});

export const vitalsSchema: z.ZodType<Vitals> = z.object({
  load: amount,
  temperatureC: z.number().optional(),
  batteryPercent: z.number().optional(),
  wallMs: z.number().optional(),
  concerns: words.optional(),
  outside: z.object({ CPU: amount, Memory: count }).optional(),
  tallies: z.record(idSchema, triggerStats).optional(),
  traffic: z.object({ bytes: count, budgetBytes: count.optional() }).optional(),
});

/** At worst every byte of output has a frame to itself. */
const HEAD_LENGTH_MAX = Math.ceil((INLINE_OUTPUT_BYTES_MAX * (FRAME_HEADER_BYTES + 1)) / 3) * 4;

const failureSchema = z.object({
  type: z.enum(FAILURE_TYPES).catch("NodeError"),
  code: word,
  message: sentence,
  hint: sentence,
  wasmFeatures: words.optional(),
  task: sentence.optional(),
});

const contacts = { connections: count, denials: count };
const receipt = z.object({
  hosts: z
    .array(
      z.object({
        ...contacts,
        host: sentence,
        sentBytes: count,
        receivedBytes: count,
        remedy: sentence.optional(),
      }),
    )
    .max(RECEIPT_HOSTS_MAX),
  unlisted: z.object(contacts),
});

const taskEnd = z.object({
  name: sentence,
  state: z.enum(TASK_END_STATES),
  exitCode: count.optional(),
});

const outcome = z.object({
  output: z
    .object({
      exitCode: count.optional(),
      stdoutBytes: count.max(OUTPUT_BYTES_MAX),
      stderrBytes: count.max(OUTPUT_BYTES_MAX),
      head: z.string().max(HEAD_LENGTH_MAX),
      blob: sha256Schema.optional(),
      tasks: z.array(taskEnd).max(TASKS_MAX).optional(),
    })
    .optional(),
  inputs: z
    .object({ fetchedBytes: count, localBytes: count, stagingMs: amount })
    .optional()
    .catch(undefined),
  failure: failureSchema.optional(),
  filesLeft: sentence.optional(),
  receipt: receipt.optional(),
  published: z.object({ Type: word, Params: z.record(word, sentence) }).optional(),
});

const usedImage = z.object({
  name: sentence,
  id: word,
  digest: z
    .string()
    .regex(/^sha256:[0-9a-f]{64}$/)
    .optional(),
  isCurrent: z.boolean().optional(),
});

const executionRef = { jobId: idSchema, jobVersion: count, executionId: idSchema };
const run = z.int().positive().max(RUNS_MAX);

const bid = z.object({ type: z.literal("bid"), fetchBytes: count.optional() });
const held = z.object({ type: z.literal("held"), reason: sentence, fetchBytes: count.optional() });
const declined = z.object({
  type: z.literal("declined"),
  refusal: z.object({ reason: sentence, temporary: z.boolean(), cause: failureSchema.optional() }),
});

export const answerSchema: z.ZodType<Answer> = z.discriminatedUnion("type", [bid, held, declined]);

const readable: z.ZodType<Report> = z.discriminatedUnion("type", [
  bid.extend(executionRef),
  held.extend(executionRef),
  declined.extend(executionRef),
  z.object({
    ...executionRef,
    type: z.literal("notice"),
    run,
    message: sentence,
    isWarning: z.boolean().optional(),
    image: usedImage.optional().catch(undefined),
  }),
  z.object({
    ...executionRef,
    type: z.literal("listening"),
    run,
    endpoints: z.array(z.object({ name: word, addresses: words })).max(16),
  }),
  z.object({ ...executionRef, type: z.literal("restarted"), asVersion: count.optional() }),
  z.object({ ...executionRef, type: z.literal("healthy"), run, hasRun: z.boolean().optional() }),
  z.object({ ...executionRef, type: z.literal("idle"), run }),
  z.object({ ...executionRef, type: z.literal("failing"), run, message: sentence }),
  z.object({ ...executionRef, type: z.literal("fired"), slotMs: instant }),
  z.object({ ...executionRef, type: z.literal("started"), run, fallbackVersion: count.optional() }),
  z.object({ ...executionRef, type: z.literal("publishing"), run }),
  z.object({ ...executionRef, type: z.literal("finished"), run, outcome }),
]);

const unreadable: z.ZodType<Report> = z
  .object({ ...executionRef, type: z.string(), run: run.catch(1) })
  .transform(({ type, run, ...ref }): Report => {
    if (type !== "finished") return { ...ref, type: "unreadable" };
    const cause = failure(
      "NodeError",
      "The node's report of the run could not be read",
      "Check its agent's version.",
    );
    return { ...ref, type, run, outcome: { failure: cause } };
  });

/** A node repeats a report until it is acknowledged, so refusing one would block all later reports. */
export const reportSchema: z.ZodType<Report> = z.union([readable, unreadable]);
