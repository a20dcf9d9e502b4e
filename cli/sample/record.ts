import { invalid } from "../../core/base/errors.ts";
import { intendedWord, quote } from "../../core/base/messages.ts";

/** One message as a sample gives it. */
export interface SampleRecord {
  topic?: string;
  atMs?: number;
  payload: Buffer;
}

type Fields = Record<string, unknown>;

const CONTENT_KEYS = ["text", "payload", "base64"];
const KEYS = [...CONTENT_KEYS, "topic", "time"];
const MOSQUITTO_KEYS = ["tst", "qos", "retain", "payloadlen", "mid", "properties"];
export const FORMAT_HINT =
  'Write one message on each line, like {"topic": "a/b", "time": "2026-01-31T12:00:00Z", "text": "21.5"}. If each line is a payload, add --raw.';

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]/g;
const BASE64 = /^[A-Za-z0-9+/]*={0,2}$/;
/** `mosquitto_sub` writes the local time, then a Z, and then the offset. */
const ISO_TIME =
  /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:\d\d)?(?:[.,](\d+))? ?Z?(?:([+-]\d\d):?(\d\d)?)?$/i;
/** As seconds, these are the years 2001 to 2286. As milliseconds, they are in early 1970. */
const LIKELY_SECONDS = { min: 1e9, max: 1e10 };
const TIME_MS_MAX = Date.UTC(2262, 0);

/** Reads a line of JSON. It returns undefined for an entry of `dunlin job failed` that is no input. */
export function recordIn(line: string): SampleRecord | undefined {
  let value: unknown;
  try {
    value = JSON.parse(line);
  } catch {
    throw invalid(`${quote(line)} is not JSON`, FORMAT_HINT);
  }
  if (typeof value === "string") return { payload: Buffer.from(value) };
  if (typeof value !== "object" || value === null || Array.isArray(value))
    return { payload: Buffer.from(line.trim()) };
  const fields = value as Fields;
  if ("JobVersion" in fields) return failedRecord(fields);

  for (const key of Object.keys(fields)) {
    if (KEYS.includes(key) || MOSQUITTO_KEYS.includes(key)) continue;
    const intended = intendedWord(key, KEYS);
    const guess = intended ? `Did you mean ${intended}? ` : "";
    throw invalid(`A message has no field ${quote(key)}`, guess + FORMAT_HINT);
  }
  const { topic, time, tst } = fields;
  if (topic !== undefined && topic !== null && typeof topic !== "string")
    throw invalid("topic must be text", FORMAT_HINT);
  // Mosquitto 1 writes seconds.
  const at = time ?? (typeof tst === "number" ? tst * 1000 : tst) ?? undefined;
  const atMs = at === undefined ? undefined : timeMsOf(at);
  return { topic: topic ?? undefined, atMs, payload: payloadOf(fields, line) };
}

export function failedRecord(fields: Fields): SampleRecord | undefined {
  const { Topic, Time, Payload, Size, IsOutput } = fields;
  if (IsOutput) return undefined;
  const payload = bytesOf(Payload);
  if (payload.length < Number(Size))
    throw invalid(
      `The list has only ${payload.length} of this message's ${Size} bytes`,
      "Remove the message, or give all of it.",
    );
  return { topic: String(Topic), atMs: timeMsOf(Time), payload };
}

function payloadOf(fields: Fields, line: string): Buffer {
  const [key, ...others] = CONTENT_KEYS.filter((each) => each in fields);
  if (key === undefined || others.length > 0)
    throw invalid("A message needs exactly one of text, payload and base64", FORMAT_HINT);
  const value = fields[key];
  if (key === "base64") return bytesOf(value);
  if (fields.payloadlen === 0) return Buffer.alloc(0);
  return Buffer.from(typeof value === "string" ? value : sourceOf(key, line));
}

function bytesOf(value: unknown): Buffer {
  if (typeof value === "string" && BASE64.test(value)) return Buffer.from(value, "base64");
  throw invalid("The payload is not base64", "Give text as text.");
}

/** A field's JSON as it was written. Parsing it would round large integers, and turn 1.0 into 1. */
function sourceOf(key: string, line: string): string {
  let [depth, name, start, source] = [0, "", -1, ""];
  for (const { 0: token, index } of line.matchAll(TOKEN)) {
    if (depth === 1 && start >= 0 && (token === "," || token === "}"))
      [source, start] = [line.slice(start, index), -1];
    else if (depth === 1 && token === ":" && JSON.parse(name) === key) start = index + 1;
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    name = token;
  }
  return source.trim();
}

function timeMsOf(time: unknown): number {
  const shown = quote(typeof time === "string" ? time : JSON.stringify(time ?? null));
  const isNumber = typeof time === "number" || (typeof time === "string" && /^[\d.]+$/.test(time));
  const ms = isNumber ? Number(time) : isoMsOf(String(time));
  if (isNumber && ms >= LIKELY_SECONDS.min && ms < LIKELY_SECONDS.max)
    throw invalid(`The time ${shown} looks like seconds`, "Give milliseconds since 1970.");
  if (ms >= 0 && ms < TIME_MS_MAX) return Math.floor(ms);
  throw invalid(
    `${shown} is not a time`,
    "Write it like 2026-01-31T12:00:00Z, or as milliseconds since 1970.",
  );
}

/** A time without a zone is UTC, so that a sample means the same on every machine. */
function isoMsOf(text: string): number {
  const [, day, minute, second = ":00", fraction = "", hours = "+00", minutes = "00"] =
    ISO_TIME.exec(text.trim()) ?? [];
  // Date.parse would take February 30 for a day in March.
  if (!day || !new Date(`${day}T00:00:00Z`).toJSON()?.startsWith(day)) return Number.NaN;
  const ms = fraction.padEnd(3, "0").slice(0, 3);
  return Date.parse(`${day}T${minute}${second}.${ms}${hours}:${minutes}`);
}
