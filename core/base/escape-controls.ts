/** C0, C1, the marks that reorder text, and the separators of lines. */
const CONTROLS = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

function hexOf(character: string, digits: number): string {
  return character.charCodeAt(0).toString(16).padStart(digits, "0");
}

/** Names and messages come from users and nodes, and must not be able to drive a terminal. */
export function escapeControlChars(text: string): string {
  return text.replace(CONTROLS, (each) =>
    each > "\xff" ? `\\u${hexOf(each, 4)}` : `\\x${hexOf(each, 2)}`,
  );
}

/** Escapes the control characters that JSON and YAML leave unescaped in a quoted string. */
export function escapeControls(text: string): string {
  return text.replace(CONTROLS, (each) => (each < " " ? each : `\\u${hexOf(each, 4)}`));
}
