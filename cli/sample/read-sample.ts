import { MESSAGE_BYTES_MAX } from "../../agent/publishers/mqtt.ts";
import { DunlinError, invalid } from "../../core/base/errors.ts";
import { plural, quote } from "../../core/base/messages.ts";
import { formatBytes } from "../../core/base/units.ts";
import { FilePattern } from "../../core/model/file-pattern.ts";
import { covers, withoutShare } from "../../core/model/net/topic-filters.ts";
import type { StreamTrigger } from "../../core/model/trigger.ts";
import { UPLOAD_BYTES_MAX } from "../../core/model/uploads.ts";
import { readUserText } from "../input/user-files.ts";
import { printWarnings } from "../terminal/print.ts";
import { FORMAT_HINT, failedRecord, recordIn, type SampleRecord } from "./record.ts";

export interface SampleMessage extends Required<SampleRecord> {
  /** Where the sample has it, such as `sample.jsonl:3`. */
  place: string;
}

type Placed = SampleRecord & Pick<SampleMessage, "place">;

/** A sample without times starts here, so that its output is the same each time. */
export const DEFAULT_START_MS = Date.UTC(2000, 0);

/** Reads the messages that the trigger would take, oldest first. */
export async function readSample(
  path: string,
  { MQTT, File }: StreamTrigger,
  isRaw: boolean,
): Promise<SampleMessage[]> {
  const name = path === "-" ? "stdin" : path;
  const text = await readUserText(path).catch((error: unknown) => {
    if (!(error instanceof DunlinError && error.code === "TooLarge")) throw error;
    const message = `${name} is larger than a sample's limit of ${formatBytes(UPLOAD_BYTES_MAX)}`;
    throw new DunlinError("TooLarge", message, "Take a part of it, with head or tail.");
  });
  const isLog = File !== undefined && !/\.(jsonl?|ndjson)$/i.test(path);
  const records = isRaw
    ? linesIn(text, name, rawRecord)
    : (listIn(text, name) ?? (isLog ? linesIn(text, name, rawRecord) : jsonIn(text, name)));
  if (records.length === 0) throw invalid(`${name} has no messages`, FORMAT_HINT);
  if (File?.Each === "file") return withTimes(records).map((each) => asFile(each, File.Path));

  const filter = MQTT && withoutShare(MQTT.Topic);
  const defaultTopic = (filter ?? File?.Path ?? "").replace(filter ? /[+#]/g : /\*+/g, "test");
  const messages = withTimes(records).map(({ topic = defaultTopic, ...rest }) => ({
    ...rest,
    topic,
  }));
  return filter ? matching(messages, filter) : messages;
}

/** The message for a finished file has its path as both its topic and its payload. */
function asFile(record: Placed & { atMs: number }, Path: string): SampleMessage {
  const path = record.payload.toString();
  const pattern = new FilePattern(Path);
  if (path.startsWith(`${pattern.root}/`) && pattern.matches(path))
    return { ...record, topic: path };
  throw invalid(
    `${record.place}: The trigger's Path ${Path} does not match ${quote(path)}`,
    "List one absolute path on each line. To test with files elsewhere, make Path a template variable and set it with -V.",
  );
}

function rawRecord(line: string): SampleRecord {
  return { payload: Buffer.from(line) };
}

function jsonIn(text: string, name: string): Placed[] {
  return linesIn(text, name, (line) => (line.trim() ? recordIn(line) : undefined));
}

function linesIn(
  text: string,
  name: string,
  read: (line: string) => SampleRecord | undefined,
): Placed[] {
  const lines = text.split(/\r?\n/);
  if (lines.at(-1) === "") lines.pop();
  return lines.flatMap((line, index) => placed(`${name}:${index + 1}`, () => read(line)));
}

/** The output of `dunlin job failed -o json`, which lists one node after another. */
function listIn(text: string, name: string): Placed[] | undefined {
  if (!/^\s*\[\s*(?:\{[^{}]*"JobVersion"|]\s*$)/.test(text)) return undefined;
  let items: Record<string, unknown>[];
  try {
    items = JSON.parse(text) as typeof items;
  } catch {
    throw invalid(`${name} is not valid JSON`, "Save `dunlin job failed JOB -o json` again.");
  }
  return items
    .flatMap((item, index) =>
      placed(`${name}, message ${index + 1}`, () => failedRecord({ ...item })),
    )
    .sort((a, b) => (a.atMs ?? 0) - (b.atMs ?? 0));
}

function placed(place: string, read: () => SampleRecord | undefined): Placed[] {
  try {
    const record = read();
    if (record && record.payload.length > MESSAGE_BYTES_MAX)
      throw invalid(`The message has more than ${formatBytes(MESSAGE_BYTES_MAX)}`, "Shorten it.");
    return record ? [{ ...record, place }] : [];
  } catch (error) {
    throw error instanceof DunlinError ? invalid(`${place}: ${error.message}`, error.hint) : error;
  }
}

/** A message without a time arrives together with the one before it. */
function withTimes(records: Placed[]): (Placed & { atMs: number })[] {
  let lastMs = records.find(({ atMs }) => atMs !== undefined)?.atMs ?? DEFAULT_START_MS;
  return records.map((record) => {
    const { atMs = lastMs, place } = record;
    if (atMs < lastMs)
      throw invalid(
        `${place}: Its time is before that of the message above it`,
        "Sort the sample by time, with the oldest message first.",
      );
    lastMs = atMs;
    return { ...record, atMs };
  });
}

function matching(messages: SampleMessage[], filter: string): SampleMessage[] {
  const taken = messages.filter(({ topic }) => covers(filter, topic));
  const first = messages.find(({ topic }) => !covers(filter, topic));
  if (!first) return taken;
  const problem = `${first.place}: The trigger's Topic ${filter} does not match ${quote(first.topic)}`;
  if (taken.length === 0)
    throw invalid(problem, "No message would reach the job. Change the topics, or leave them out.");
  printWarnings([
    `${problem}. Left out ${plural(messages.length - taken.length, "such message")}.`,
  ]);
  return taken;
}
