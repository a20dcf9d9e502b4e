import * as z from "zod";
import { RUNS_MAX } from "../model/execution.ts";
import { NODE_NAME, NODE_NAME_HINT } from "../model/node.ts";
import { matching, validate } from "../model/schema/fields.ts";
import {
  answerSchema,
  idSchema,
  nodeInfoSchema,
  reportSchema,
  vitalsSchema,
} from "../model/schema/node-schema.ts";
import type { CheckInRequest, EnrolRequest } from "./enrolment.ts";
import {
  checkVersion,
  type Envelope,
  HOLDING_MAX,
  REPORTS_PER_MESSAGE_MAX,
  UP_MESSAGE_BYTES_MAX,
  type Up,
} from "./messages.ts";

const envelope = {
  v: z.int(),
  connection: idSchema,
  epoch: z.string().max(64),
  incarnation: idSchema,
};
const holding = z.array(idSchema).max(HOLDING_MAX);
const position = z.int().positive();

const upSchema: z.ZodType<Envelope & Up> = z.discriminatedUnion("type", [
  z.object({
    ...envelope,
    type: z.literal("hello"),
    info: nodeInfoSchema,
    holding,
    runs: z.record(idSchema, position.max(RUNS_MAX)).optional(),
  }),
  z.object({
    ...envelope,
    type: z.literal("heartbeat"),
    revision: z.int(),
    holding,
    vitals: vitalsSchema,
  }),
  z.object({ ...envelope, type: z.literal("offline") }),
  z.object({ ...envelope, type: z.literal("present"), inquiryId: idSchema, instance: idSchema }),
  z.object({ ...envelope, type: z.literal("opinion"), inquiryId: idSchema, answer: answerSchema }),
  z.object({
    ...envelope,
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
