import { randomUUID } from "node:crypto";
import { DunlinError, invalid } from "../../../core/base/errors.ts";
import { KiB } from "../../../core/base/units.ts";

const PARTS_MAX = 1200;

/** The runtime's parser copies a file several times, so larger ones are kept from it. */
const PARSED_BYTES_MAX = 16 * KiB;

const LINE_END = "\r\n";
/** The length of a UUID. */
const MARK_LENGTH = 36;

export interface Part {
  field: string;
  /** Present for a file. */
  fileName?: string;
  bytes: Uint8Array;
}

/** The parts of a multipart form, or `undefined` if the body is something else. */
export async function readForm(contentType = "", body: Buffer): Promise<Part[] | undefined> {
  const boundary = /^multipart\/form-data\b.*?boundary="?([^";]+)/i.exec(contentType)?.[1];
  if (boundary === undefined) return undefined;
  const { outline, files } = withoutLargeFiles(body, `--${boundary}`);
  const parts = await parse(contentType, outline);
  for (const part of parts) {
    const mark = part.bytes.length === MARK_LENGTH ? Buffer.from(part.bytes).toString() : "";
    const file = part.fileName === undefined ? undefined : files.get(mark);
    if (!file) continue;
    part.bytes = new Uint8Array(file.buffer, file.byteOffset, file.length);
    files.delete(mark);
  }
  // A mark is left if the parser has read an odd form differently, and the parser decides.
  return files.size === 0 ? parts : parse(contentType, body);
}

async function parse(contentType: string, body: Buffer): Promise<Part[]> {
  const headers = { "Content-Type": contentType };
  const form = await new Response(body as Uint8Array<ArrayBuffer>, { headers })
    .formData()
    .catch(() => {
      throw invalid("The multipart form is broken", "With curl, use -F and set no Content-Type.");
    });
  return Promise.all(
    [...form].map(async ([field, value]) =>
      typeof value === "string"
        ? { field, bytes: Buffer.from(value) }
        : { field, fileName: value.name, bytes: new Uint8Array(await value.arrayBuffer()) },
    ),
  );
}

/** Puts a random mark in place of each large file, and returns the files by their marks. */
function withoutLargeFiles(
  body: Buffer,
  delimiter: string,
): { outline: Buffer; files: Map<string, Buffer> } {
  const files = new Map<string, Buffer>();
  const pieces: Buffer[] = [];
  let copied = 0;
  const starts = delimitersIn(body, delimiter);
  for (const [index, start] of starts.slice(0, -1).entries()) {
    const end = (starts[index + 1] ?? 0) - LINE_END.length;
    if (end - start <= PARSED_BYTES_MAX) continue;
    const head =
      /^.*?\r\n\r\n/s.exec(body.toString("latin1", start, start + PARSED_BYTES_MAX))?.[0] ?? "";
    // The parser decodes a file that has a transfer encoding.
    if (!/filename/i.test(head) || /content-transfer-encoding:\s*base64/i.test(head)) continue;
    const mark = randomUUID();
    files.set(mark, body.subarray(start + head.length, end));
    pieces.push(body.subarray(copied, start + head.length), Buffer.from(mark));
    copied = end;
  }
  return {
    outline: copied === 0 ? body : Buffer.concat([...pieces, body.subarray(copied)]),
    files,
  };
}

/** The offsets of the delimiters that start a line. A million empty parts would stall the parser. */
function delimitersIn(body: Buffer, delimiter: string): number[] {
  const offsets: number[] = [];
  for (let at = body.indexOf(delimiter); at >= 0; at = body.indexOf(delimiter, at + 1)) {
    if (offsets.push(at) <= PARTS_MAX + 1) continue;
    throw new DunlinError(
      "TooLarge",
      `The form has more than ${PARTS_MAX} parts`,
      "Send many files as one tar.gz, with MediaType application/gzip.",
    );
  }
  return offsets.filter(
    (at) => at === 0 || body.toString("latin1", at - LINE_END.length, at) === LINE_END,
  );
}
