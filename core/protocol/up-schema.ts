import * as z from "zod";
import { FAILURE_TEXT_MAX } from "../base/failure.ts";
import { matching, validate } from "../jobfile/schema/fields.ts";
import {
  answerSchema,
  failedMessageSchema,
  idSchema,
  nodeInfoSchema,
  reportSchema,
  vitalsSchema,
} from "../jobfile/schema/node-schema.ts";
import { progressSchema, protocolsSchema } from "../jobfile/schema/upgrade-schema.ts";
import { RUNS_MAX } from "../model/execution.ts";
import { NODE_NAME, NODE_NAME_HINT } from "../model/node.ts";
import type { CheckInRequest, EnrolRequest, Greeting } from "./enrolment.ts";
import {
  DISCONNECT_REASONS,
  type Envelope,
  FAILED_EXCERPT,
  FINDINGS_MAX,
  HOLDING_MAX,
  LOG_EXCERPT,
  REPORTS_PER_MESSAGE_MAX,
  STATE_BYTES_MAX,
  UP_MESSAGE_BYTES_MAX,
  type Up,
} from "./messages.ts";
import { checkVersion } from "./versions.ts";

const envelope = z.object({
  v: z.int(),
  connection: idSchema,
  epoch: z.string().max(64),
  incarnation: idSchema,
});
const reply = envelope.extend({ inquiryId: idSchema });
const holding = z.array(idSchema).max(HOLDING_MAX);
const position = z.int().positive();

const sentence = z.string().max(FAILURE_TEXT_MAX);
const finding = z.object({
  check: idSchema,
  status: z.enum(["ok", "skipped", "warning", "problem"]).catch("warning"),
  message: sentence,
  fix: sentence.optional(),
});

const upSchema: z.ZodType<Envelope & Up> = z.discriminatedUnion("type", [
  envelope.extend({
    type: z.literal("hello"),
    info: nodeInfoSchema,
    holding,
    runs: z.record(idSchema, position.max(RUNS_MAX)).optional(),
    life: z.object({ bootId: idSchema.optional().catch(undefined), instance: idSchema }).optional(),
  }),
  envelope.extend({
    type: z.literal("heartbeat"),
    revision: z.int(),
    holding,
    vitals: vitalsSchema,
    // Progress in a newer agent's format must not invalidate the heartbeat.
    progress: progressSchema.optional().catch(undefined),
  }),
  envelope.extend({
    type: z.literal("offline"),
    farewell: z.enum(DISCONNECT_REASONS).optional().catch(undefined),
  }),
  reply.extend({
    type: z.literal("log"),
    lines: z.array(z.string()).max(LOG_EXCERPT.linesMax),
    next: idSchema,
  }),
  reply.extend({ type: z.literal("findings"), findings: z.array(finding).max(FINDINGS_MAX) }),
  reply.extend({
    type: z.literal("failed-messages"),
    count: z.int().nonnegative(),
    messages: z.array(failedMessageSchema).max(FAILED_EXCERPT.messagesMax),
    hasMore: z.boolean(),
  }),
  reply.extend({
    type: z.literal("state"),
    part: z.base64().max((STATE_BYTES_MAX.part / 3) * 4),
    bytes: z.int().nonnegative().max(STATE_BYTES_MAX.whole),
    problem: sentence.optional(),
  }),
  reply.extend({ type: z.literal("present"), instance: idSchema }),
  reply.extend({ type: z.literal("opinion"), answer: answerSchema }),
  envelope.extend({
    type: z.literal("reports"),
    first: position,
    oldest: position,
    reports: z.array(reportSchema).max(REPORTS_PER_MESSAGE_MAX),
  }),
]);

/** @throws if a node's message is too large, malformed or of another protocol version. */
export function decodeUp(payload: string): Envelope & Up {
  if (payload.length > UP_MESSAGE_BYTES_MAX) throw new Error("the message is too large");
  const message = JSON.parse(payload) as Partial<Envelope> | null;
  checkVersion(message?.v);
  return validate(upSchema, message, "The message");
}

const publicKey = z.string().max(1024);
const proof = z.object({
  publicKey,
  certificate: z.string().max(4096),
  signature: z.string().max(256),
});
const device = { name: matching(NODE_NAME, "a node's name", NODE_NAME_HINT), info: nodeInfoSchema };

/** These fields are read first, since the rest of a request in another protocol may have any shape. */
export const greetingSchema: z.ZodType<Greeting> = z.object({
  protocols: protocolsSchema.default({ min: 1, max: 1 }),
  proof: proof.optional(),
  instance: idSchema.optional(),
});

export const enrolRequestSchema: z.ZodType<EnrolRequest> = z.object({
  ...device,
  publicKey,
  secret: z.string().max(256).optional(),
  origin: proof.optional(),
});

export const checkInRequestSchema: z.ZodType<CheckInRequest> = z.object({
  ...device,
  proof,
  instance: idSchema,
});
