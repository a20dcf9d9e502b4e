import { invalid } from "../../base/errors.ts";
import { wrongText } from "../../base/problems.ts";
import { placeAt } from "./parsed.ts";

/** UTF-8, or the UTF-16 that PowerShell writes, with or without a byte-order mark. */
export function decodeText(bytes: Uint8Array): string {
  if (Buffer.from(bytes.subarray(0, 4)).toString("latin1") === "\0asm") {
    throw invalid(
      "This is a Wasm module, not a job",
      "Run it with `dunlin run`, or send it to /api/v1/run as -F module=@FILE.",
    );
  }
  const [first, second] = bytes;
  const isLittle = (first === 0xff && second === 0xfe) || (first !== 0 && second === 0);
  const isBig = (first === 0xfe && second === 0xff) || (first === 0 && second !== 0);
  try {
    const text = new TextDecoder(isLittle || isBig ? "utf-16le" : "utf-8", { fatal: true }).decode(
      isBig ? Buffer.from(bytes).swap16() : bytes,
    );
    if (!text.includes("\0")) return text;
  } catch {
    // Reported below, together with binary files that happen to decode.
  }
  const [message, hint] = [
    "The file is not UTF-8 or UTF-16 text",
    "Send JSON or YAML, saved as UTF-8.",
  ];
  if (bytes.includes(0)) throw invalid(message, hint);
  const lossy = new TextDecoder().decode(bytes);
  throw wrongText(placeAt(lossy, Math.max(lossy.indexOf("\ufffd"), 0)), message, hint);
}
