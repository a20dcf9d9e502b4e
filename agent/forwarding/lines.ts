import { isUtf8 } from "node:buffer";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { type Failure, failure } from "../../core/base/failure.ts";
import type { Encoding } from "../../core/model/task/storage.ts";

const [LF, CR] = [0x0a, 0x0d];
const NEWLINE = Buffer.from([LF]);
/** Only JSON that is spread over lines has a first line that ends with one of these. */
const OPEN_JSON = /^\s*[[{](?:[^\n]*[[{,:])?[ \t\r]*\n/;

export const NOT_TEXT: Failure = failure(
  "RequestRefused",
  "Its output was not sent, since it is not UTF-8 text",
  "Encode binary data, for example in base64.",
);

export function hasLineBreak(payload: Buffer): boolean {
  return payload.includes(LF) || payload.includes(CR);
}

/**
 * A message as a batch holds it, without its final newline. A run's stdout keeps its lines, but a
 * message that must stay whole becomes one line. Returns undefined if the message is not text.
 */
export function lineOf(payload: Buffer, isWhole = false): Buffer | undefined {
  if (!isUtf8(payload)) return undefined;
  const endingBytes = payload.at(-1) !== LF ? 0 : payload.at(-2) === CR ? 2 : 1;
  const line = endingBytes > 0 ? payload.subarray(0, -endingBytes) : payload;
  if (!hasLineBreak(line)) return line;
  const text = line.toString();
  // Line breaks in JSON are only spacing. Parsing and writing it again would round large numbers.
  if (OPEN_JSON.test(text) && isJson(text)) return Buffer.from(text.replace(/[\r\n][ \t]*/g, ""));
  return isWhole ? Buffer.from(JSON.stringify(payload.toString())) : line;
}

export async function bodyOf(lines: Buffer[], encoding: Encoding): Promise<Buffer> {
  const parts: Buffer[] = [];
  for (const line of lines) parts.push(line, NEWLINE);
  const text = Buffer.concat(parts);
  return encoding === "gzip" ? promisify(gzip)(text) : text;
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
