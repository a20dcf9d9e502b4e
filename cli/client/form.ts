import { randomUUID } from "node:crypto";

export interface FormPart {
  field: string;
  /** Present for a file. A server reads any other part as text. */
  fileName?: string;
  content: Uint8Array | string;
}

/** Encodes `multipart/form-data`. On Node, `FormData` would load all of `fetch`, which takes 70 ms. */
export function encodeForm(parts: FormPart[]): { headers: Record<string, string>; body: Buffer } {
  const boundary = randomUUID();
  const pieces = parts.flatMap(({ field, fileName, content }) => {
    const file = fileName === undefined ? "" : `; filename=${quoted(fileName)}`;
    const header = `Content-Disposition: form-data; name=${quoted(field)}${file}`;
    return [`--${boundary}\r\n${header}\r\n\r\n`, content, "\r\n"];
  });
  const chunks = [...pieces, `--${boundary}--\r\n`].map((piece) =>
    typeof piece === "string" ? Buffer.from(piece) : piece,
  );
  return {
    headers: { "Content-Type": `multipart/form-data; boundary=${boundary}` },
    body: Buffer.concat(chunks),
  };
}

/** The HTML standard escapes only these three characters in a name. */
function quoted(name: string): string {
  return `"${name.replace(/["\r\n]/g, encodeURIComponent)}"`;
}
