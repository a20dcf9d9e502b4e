import { nameKey } from "../../../../../../core/model/task/engines/sql.ts";
import { COLUMNS_MAX } from "../row.ts";
import { CLOSE_OBJECT, COLON, COMMA, JsonScanner, OPEN_OBJECT } from "./json-scanner.ts";
import { LF, QUOTE } from "./lines.ts";
import { ABSENT, Records } from "./records.ts";

/** The objects of a JSON Lines file. Each key that any of them has is a field. */
export class JsonRecords extends Records {
  readonly #scanner = new JsonScanner();
  /** The first field of each {@link nameKey}. */
  readonly #fields = new Map<string, number>();
  readonly #fieldsBySpelling = new Map<string, number>();
  /** The keys of the previous object by position, which the next one nearly always repeats. */
  readonly #previous: { key: Buffer; field: number }[] = [];

  next(): boolean {
    const { lines } = this;
    const scanner = this.#scanner;
    while (lines.hasLine()) {
      lines.skipZeros();
      this.bytes = scanner.bytes = lines.bytes;
      this.line = lines.line;
      scanner.at = lines.at;
      // An unescaped string may have a line feed, so the line's end is found first.
      lines.takeLine();
      if (scanner.peek() === LF) continue;
      const known = this.names.length;
      if (this.#object()) return true;
      for (const name of this.names.splice(known)) {
        this.#fieldsBySpelling.delete(name);
        if ((this.#fields.get(nameKey(name)) ?? 0) >= known) this.#fields.delete(nameKey(name));
      }
      this.#previous.length = 0;
      const isCut = lines.wasUnterminated && this.line > 1;
      lines.onUnreadable(
        this.line,
        isCut ? "The last line is half written" : "The line is not a JSON object",
      );
    }
    return false;
  }

  #object(): boolean {
    const scanner = this.#scanner;
    for (let field = 0; field < this.names.length; field++) this.tags[field] = ABSENT;
    if (!scanner.take(OPEN_OBJECT)) return false;
    for (let position = 0; !scanner.take(CLOSE_OBJECT); position++) {
      if (position > 0 && !scanner.take(COMMA)) return false;
      if (scanner.peek() !== QUOTE || !scanner.value()) return false;
      const field = this.#fieldAt(position);
      if (!scanner.take(COLON) || !scanner.value()) return false;
      this.tags[field] = scanner.tag;
      this.starts[field] = scanner.start;
      this.ends[field] = scanner.end;
    }
    return scanner.peek() === LF;
  }

  #fieldAt(position: number): number {
    const { bytes, start, end } = this.#scanner;
    const previous = this.#previous[position];
    if (previous?.key.length === end - start) {
      let at = start;
      while (at < end && bytes[at] === previous.key[at - start]) at++;
      if (at === end) return previous.field;
    }
    const name = this.#scanner.text();
    const similar = this.#fields.get(nameKey(name));
    // SQL ignores case, but `t` and `T` in one object are two values.
    const isFree = similar !== undefined && this.tags[similar] === ABSENT;
    let field = this.#fieldsBySpelling.get(name) ?? (isFree ? similar : undefined);
    // One name too many is enough for the table to refuse the file.
    if (field === undefined && this.names.length > COLUMNS_MAX) return COLUMNS_MAX;
    field ??= this.names.push(name) - 1;
    if (similar === undefined) this.#fields.set(nameKey(name), field);
    if (this.names[field] === name) this.#fieldsBySpelling.set(name, field);
    if (position <= COLUMNS_MAX) this.#previous[position] = { key: Buffer.from(name), field };
    return field;
  }
}
