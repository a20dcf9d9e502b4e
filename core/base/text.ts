import { getBOMEncoding, legacyHookDecode, TextDecoder } from "@exodus/bytes/encoding-lite.js";
import { placeAt, wrongText } from "./problems.ts";
import { KiB } from "./units.ts";

const PIECE_BYTES = 256 * KiB;

/**
 * Decodes a user's file: UTF-8, or UTF-16 with a byte-order mark. The mark is dropped.
 * No other encoding is guessed, because a wrong guess would silently change the text.
 * @throws a `DocumentError` about `subject`, with the position of the first bad character.
 */
export function decodeText(bytes: Uint8Array, subject = "The file"): string {
  const text = legacyHookDecode(bytes);
  const nul = text.indexOf("\0");
  if (nul >= 0) {
    throw wrongText(
      placeAt(text, nul),
      `${subject} is not UTF-8 text: it has a NUL byte, so it is binary, or UTF-16 without a byte-order mark`,
      "Save it as UTF-8 text.",
    );
  }
  const replaced = text.indexOf("\ufffd");
  if (replaced >= 0 && !isWellFormed(bytes)) {
    throw wrongText(
      placeAt(text, replaced),
      `${subject} is not UTF-8 text: a character is damaged, or in another encoding such as Windows-1252`,
      "Save it as UTF-8 text.",
    );
  }
  return text;
}

/** Gives what {@link decodeText} gives, but awaits `pause` after each piece of a long text. */
export async function decodeInPieces(
  bytes: Uint8Array,
  subject: string,
  pause: () => Promise<void>,
): Promise<string> {
  const decoder = new TextDecoder(getBOMEncoding(bytes) ?? "utf-8");
  let text = "";
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
    const end = at + PIECE_BYTES;
    const piece = decoder.decode(bytes.subarray(at, end), { stream: end < bytes.length });
    // Either character may be a mistake, which needs its position in the whole text.
    if (piece.includes("\0") || piece.includes("\ufffd")) return decodeText(bytes, subject);
    text += piece;
    await pause();
  }
  return text;
}

/** The decoder replaces bad bytes with U+FFFD, but valid text may contain that character too. */
function isWellFormed(bytes: Uint8Array): boolean {
  try {
    new TextDecoder(getBOMEncoding(bytes) ?? "utf-8", { fatal: true }).decode(bytes);
    return true;
  } catch {
    return false;
  }
}
