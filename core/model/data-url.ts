import { invalid } from "./errors.ts";
import { quote } from "./wording.ts";

export interface Content {
  mediaType: string;
  bytes: Uint8Array;
}

/** An inline source of this type is a tar.gz archive, and is mounted as a directory. */
export const ARCHIVE_MEDIA_TYPE = "application/gzip";
export const FILE_MEDIA_TYPE = "application/octet-stream";

export function parseDataUrl(url: string): Content {
  const [prefix, header] = /^data:([^,]{0,200}),/i.exec(url) ?? [];
  if (prefix === undefined || header === undefined) {
    throw invalid(
      `${quote(url)} is not a data URL`,
      "Write data:text/plain,hello or data:;base64,aGVsbG8=, or name an upload with File.",
    );
  }
  const [type, ...options] = header.toLowerCase().split(";");
  const data = url.slice(prefix.length);
  return {
    mediaType: type?.trim() || FILE_MEDIA_TYPE,
    bytes: options.includes("base64") ? decodeBase64(data) : decodePercents(data),
  };
}

export function formatDataUrl({ mediaType, bytes }: Content): string {
  return `data:${mediaType};base64,${Buffer.from(bytes).toString("base64")}`;
}

// Buffer.from skips what it can't read, which would silently corrupt a module.
function decodeBase64(text: string): Uint8Array {
  const compact = text.replace(/\s+/g, "").replace(/={1,2}$/, "");
  const stray = /[^\w+/-]/.exec(compact)?.[0];
  if (stray !== undefined || compact.length % 4 === 1) {
    throw invalid(
      `the base64 data ${stray === undefined ? "is cut short" : `contains ${quote(stray)}`}`,
      "Encode the file again, for example with: base64 < FILE",
    );
  }
  return Buffer.from(compact, "base64");
}

function decodePercents(text: string): Uint8Array {
  const source = Buffer.from(text);
  let length = 0;
  for (let at = 0; at < source.length; at++) {
    const byte = source[at] ?? 0;
    const hex = byte === 0x25 ? source.toString("latin1", at + 1, at + 3) : "";
    const isEscape = hex !== "" && /^[0-9a-f]{2}$/i.test(hex);
    source[length++] = isEscape ? Number.parseInt(hex, 16) : byte;
    if (isEscape) at += 2;
  }
  return source.subarray(0, length);
}
