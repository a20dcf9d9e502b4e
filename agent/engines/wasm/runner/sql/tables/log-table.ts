import { isUtf8 } from "node:buffer";
import type { Files, Listed } from "../files.ts";
import {
  type Cell,
  type Column,
  INTEGER,
  type Scan,
  type ScanRequest,
  scanInTurn,
  type Table,
  TEXT,
} from "../row.ts";
import { Lines } from "../text/lines.ts";
import type { Unreadable } from "./unreadable.ts";

const TYPICAL_LINE_BYTES = 100;

/** A row for each line. Programs write stray bytes to logs, so those become U+FFFD. */
export class LogTable implements Table {
  readonly columns: Column[] = [
    { name: "line", type: "text" },
    { name: "line_number", type: "number" },
  ];
  readonly rowsEstimate: number;
  readonly #listed: Listed[];
  readonly #open: (file: Listed) => Lines;

  constructor(
    files: Files,
    listed: Listed[],
    encoding: string | undefined,
    unreadable: Unreadable,
  ) {
    this.rowsEstimate = listed.reduce((sum, { size }) => sum + size, 0) / TYPICAL_LINE_BYTES;
    this.#listed = listed;
    this.#open = (file) => new Lines(files, file, encoding, unreadable.counterFor(file));
  }

  scan({ cells }: ScanRequest): Scan {
    const [text, number] = cells as [Cell, Cell];
    return scanInTurn(this.#listed, (file) => {
      const lines = this.#open(file);
      return {
        next() {
          if (!lines.hasLine()) return false;
          lines.skipZeros();
          const { bytes, at, line } = lines;
          number.setNumber(INTEGER, line);
          text.setBytes(TEXT, bytes, at, lines.takeLine());
          if (!lines.isValid && !isUtf8(bytes.subarray(at, text.end))) text.set(text.text());
          return true;
        },
        close: () => lines.close(),
      };
    });
  }
}
