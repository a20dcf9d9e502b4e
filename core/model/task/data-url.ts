import { invalid } from "../../base/errors.ts";
import { quote } from "../../base/messages.ts";
import { formatBytes, KiB } from "../../base/units.ts";

export interface Content {
  mediaType: string;
  bytes: Uint8Array;
}

/** An inline source of this type is a tar.gz archive, and is mounted as a directory. */
export const ARCHIVE_MEDIA_TYPE = "application/gzip";
export const FILE_MEDIA_TYPE = "application/octet-stream";

const TEXT_LENGTH_MAX = 256 * KiB;

export function parseDataUrl(url: string): Content {
  const { mediaType, isBase64, data } = splitDataUrl(url);
  return { mediaType, bytes: isBase64 ? Buffer.from(data, "base64") : decodePercents(data) };
}

/** @throws if the URL has data that {@link parseDataUrl} would silently skip. */
export function checkDataUrl(url: string): string {
  const { isBase64, data } = splitDataUrl(url);
  if (!isBase64 && data.length > TEXT_LENGTH_MAX) {
    throw invalid(
      `a data URL of more than ${formatBytes(TEXT_LENGTH_MAX)} must be base64`,
      "Start it with data:;base64,",
    );
  }
  if (isBase64) checkBase64(data);
  return url;
}

function checkBase64(data: string): void {
  const hint = "Encode the file again, for example with: base64 < FILE";
  // Only ASCII spaces: Buffer reads a character's low byte, so U+202F would count as a slash.
  const stray = /[^\w+/=\t-\r -]|=\s*[^=\s]/.exec(data)?.[0];
  if (stray !== undefined) throw invalid(`the base64 data contains ${quote(stray)}`, hint);
  if (data.replace(/[\s=]+/g, "").length % 4 === 1)
    throw invalid("the base64 data is cut short", hint);
}

function splitDataUrl(url: string): { mediaType: string; isBase64: boolean; data: string } {
  const [prefix, header] = /^data:([^,]{0,200}),/i.exec(url) ?? [];
  if (prefix === undefined || header === undefined) {
    throw invalid(
      `${quote(url)} is not a data URL`,
      "Write data:text/plain,hello or data:;base64,aGVsbG8=, or name an upload with File.",
    );
  }
  const [type, ...options] = header.toLowerCase().split(";");
  const mediaType = type?.trim() || FILE_MEDIA_TYPE;
  return { mediaType, isBase64: options.includes("base64"), data: url.slice(prefix.length) };
}

export function formatDataUrl({ mediaType, bytes }: Content): string {
  return `data:${mediaType};base64,${Buffer.from(bytes).toString("base64")}`;
}

/** Unlike `decodeURIComponent`, this gives bytes, and leaves a lone `%` as it is. */
function decodePercents(text: string): Uint8Array {
  const oneCharacterPerByte = Buffer.from(text).toString("latin1");
  const decoded = oneCharacterPerByte.replace(/%([0-9a-f]{2})/gi, (_, hex: string) =>
    String.fromCharCode(Number.parseInt(hex, 16)),
  );
  return Buffer.from(decoded, "latin1");
}
