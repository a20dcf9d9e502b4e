import * as z from "zod";
import { MiB } from "../../core/base/units.ts";
import { FOUND_TYPES, type SqlEnd, type SqlHead } from "../../core/model/task/engines/sql.ts";

export const NEWLINE = 0x0a;
const OPENING_BRACKET = 0x5b;
const EDGE_BYTES_MAX = MiB;

const headSchema: z.ZodType<SqlHead> = z.object({ Columns: z.array(z.string()).min(1) });
const endSchema: z.ZodType<SqlEnd> = z.object({
  Rows: z.int(),
  Unreadable: z.object({
    Count: z.int().min(0),
    Examples: z.array(z.object({ File: z.string(), Line: z.number(), Reason: z.string() })),
  }),
  Types: z
    .array(
      z.object({
        Table: z.string(),
        Column: z.string(),
        Type: z.enum(FOUND_TYPES),
        Example: z.object({ File: z.string(), Line: z.number(), Text: z.string() }).optional(),
      }),
    )
    .optional(),
});

/** Reads the first and the last line of a query's output, and counts the rows without parsing them. */
export class OutputOutline {
  /** The offsets of the first row, and of the line after the last row. */
  rowsStart = 0;
  rowsEnd = 0;
  size = 0;
  #head: SqlHead | undefined;
  #end: SqlEnd | undefined;
  #rows = 0;
  #isMalformed = false;
  /** The current line. Its bytes are kept only if it is not a row. */
  #line: { start: number; parts: Uint8Array[] | undefined } | undefined;

  get columns(): string[] | undefined {
    return this.#head?.Columns;
  }

  /** Present only if the output is whole: its head, as many rows as it claims, and nothing more. */
  get end(): SqlEnd | undefined {
    return !this.#isMalformed && this.#end?.Rows === this.#rows ? this.#end : undefined;
  }

  push(chunk: Uint8Array): void {
    for (let at = 0; at < chunk.length && !this.#isMalformed; ) {
      const isRow = this.#head !== undefined && chunk[at] === OPENING_BRACKET;
      this.#line ??= { start: this.size + at, parts: isRow ? undefined : [] };
      const { start, parts } = this.#line;
      const newline = chunk.indexOf(NEWLINE, at);
      const next = newline < 0 ? chunk.length : newline + 1;
      const isTooLong = parts !== undefined && this.size + next - start > EDGE_BYTES_MAX;
      this.#isMalformed = isTooLong || this.#end !== undefined;
      parts?.push(chunk.subarray(at, next));
      at = next;
      if (newline < 0 || this.#isMalformed) break;
      this.#line = undefined;
      if (!parts) this.#rows++;
      else if (this.#head) [this.#end, this.rowsEnd] = [this.#parse(endSchema, parts), start];
      else [this.#head, this.rowsStart] = [this.#parse(headSchema, parts), this.size + next];
    }
    this.size += chunk.length;
  }

  #parse<T>(schema: z.ZodType<T>, parts: Uint8Array[]): T | undefined {
    try {
      return schema.parse(JSON.parse(Buffer.concat(parts).toString()));
    } catch {
      this.#isMalformed = true;
      return undefined;
    }
  }
}
