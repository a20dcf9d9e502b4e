import { listSome } from "../../../../../../core/base/messages.ts";
import {
  nameKey,
  type ResultsOfNode,
  type SqlEnd,
  type SqlHead,
  type SqlValue,
} from "../../../../../../core/model/task/engines/sql.ts";
import { invalidQuery } from "../errors.ts";
import type { Files, Listed } from "../files.ts";
import {
  BIG_INTEGER,
  Cell,
  type Column,
  INTEGER,
  REAL,
  type Scan,
  type ScanRequest,
  type Table,
  TEXT,
  uniqueNames,
} from "../row.ts";
import { CLOSE_ARRAY, COMMA, JsonScanner, OPEN_ARRAY, parseJson } from "../text/json-scanner.ts";
import { LF, Lines } from "../text/lines.ts";
import { FRACTION, NUMERIC, spelled, spellingOf, UNCLEAR } from "../text/numbers.ts";
import { ABSENT, NUMBER } from "../text/records.ts";

/** The nodes' rows, each with its node's name and labels. */
export class ResultsTable implements Table {
  readonly columns: Column[];
  rowsEstimate = 0;
  readonly #open: () => ResultsReader;
  /** The columns in which some nodes have IDs as text and others as numbers, as databases may. */
  readonly #identifiers: number[];

  constructor(files: Files, listed: Listed[]) {
    this.#open = () => new ResultsReader(files, listed);
    const reader = this.#open();
    const textNodes = new Map<number, string>();
    const numberNodes = new Map<number, string>();
    const mixed = new Set<number>();
    while (reader.next()) {
      this.rowsEstimate++;
      for (const [at, { type, bytes, start, end }] of reader.cells.entries()) {
        if (type === INTEGER || type === BIG_INTEGER) numberNodes.set(at, reader.node);
        else if (type === TEXT && spellingOf(bytes, start, end) & NUMERIC)
          textNodes.set(at, reader.node);
        if (textNodes.get(at) === reader.node && numberNodes.get(at) === reader.node) mixed.add(at);
      }
    }
    this.#identifiers = [...textNodes.keys()].filter((at) => !mixed.has(at));
    const [node = "", labels = "", ...own] = uniqueNames(["node", "labels", ...reader.names]);
    this.columns = [node, ...own, labels].map((name) => ({ name }));
  }

  scan({ cells }: ScanRequest): Scan {
    const reader = this.#open();
    const count = this.columns.length - 2;
    reader.cells = cells.slice(1, count + 1);
    let node: string | undefined;
    return {
      get file() {
        return reader.path;
      },
      next: () => {
        if (!reader.next()) return false;
        if (node !== reader.node) {
          node = reader.node;
          cells[0]?.set(node);
          cells[count + 1]?.set(JSON.stringify(reader.labels));
        }
        for (const at of this.#identifiers) {
          const cell = reader.cells[at];
          if (cell?.type === INTEGER) cell.set(String(cell.number));
          else if (cell?.type === BIG_INTEGER) cell.set(String(cell.big));
        }
        return true;
      },
      close: () => reader.close(),
    };
  }
}

class ResultsReader {
  path = "";
  node = "";
  labels: object = {};
  names: string[] = [];
  cells: Cell[] = [];
  readonly #files: Files;
  readonly #ahead: Listed[];
  readonly #scanner = new JsonScanner();
  #lines: Lines | undefined;
  #firstNode: string | undefined;
  #expects: "node" | "head" | "rows" = "node";
  #rowCount = 0;
  /** The cells in the order of the current node's columns. */
  #targets: Cell[] = [];

  constructor(files: Files, listed: Listed[]) {
    this.#files = files;
    this.#ahead = listed.toReversed();
  }

  next(): boolean {
    for (let lines = this.#linesLeft(); lines; lines = this.#linesLeft()) {
      const { bytes, at } = lines;
      const end = lines.takeLine();
      if (at === end) continue;
      if (this.#expects !== "rows" || bytes[at] !== OPEN_ARRAY) {
        this.#takeObject(parseJson(bytes.toString("utf8", at, end)) ?? {});
        continue;
      }
      Object.assign(this.#scanner, { bytes, at });
      if (!this.#takeRow()) throw this.#invalid("has a row that can't be read");
      this.#rowCount++;
      return true;
    }
    return false;
  }

  close(): void {
    this.#lines?.close();
  }

  #linesLeft(): Lines | undefined {
    while (!this.#lines?.hasLine()) {
      if (this.#expects !== "node") throw this.#invalid("lacks its end");
      this.close();
      const file = this.#ahead.pop();
      if (!file) return undefined;
      this.path = file.path;
      this.#lines = new Lines(this.#files, file, undefined, (_, reason) => {
        throw this.#invalid(`can't be read. ${reason}`);
      });
    }
    return this.#lines;
  }

  #takeObject({
    Node,
    Labels = {},
    Columns,
    Rows,
  }: Partial<ResultsOfNode & SqlHead & SqlEnd>): void {
    if (this.#expects === "rows") {
      if (Rows !== this.#rowCount) throw this.#invalid("lacks its end or some of its rows");
      this.#expects = "node";
    } else if (this.#expects === "node") {
      if (typeof Node !== "string") throw this.#invalid("is not followed by a node's name");
      [this.node, this.labels, this.#expects] = [Node, Labels, "head"];
    } else {
      if (!Array.isArray(Columns)) throw this.#invalid("does not start with its columns");
      this.#takeColumns(Columns.map(String));
      [this.#expects, this.#rowCount] = ["rows", 0];
    }
  }

  /** `SELECT *` gives the columns in the order of each node's own files, so they are matched by name. */
  #takeColumns(names: string[]): void {
    if (this.#firstNode === undefined) {
      [this.#firstNode, this.names] = [this.node, names];
      if (this.cells.length === 0) this.cells = names.map(() => new Cell());
    }
    const isSame =
      names.length === this.names.length && names.every((name, at) => name === this.names[at]);
    const known = isSame ? [] : uniqueNames(this.names).map(nameKey);
    this.#targets = isSame
      ? this.cells
      : uniqueNames(names).flatMap((name) => this.cells[known.indexOf(nameKey(name))] ?? []);
    if (names.length === this.names.length && this.#targets.length === names.length) return;
    throw invalidQuery(
      `The node ${this.node} has the columns ${listSome(names, 20)}, and ${this.#firstNode} has ${listSome(this.names, 20)}`,
      "Name the columns in the query, in place of *.",
    );
  }

  #takeRow(): boolean {
    const scanner = this.#scanner;
    const cells = this.#targets;
    for (let at = 0; at < cells.length; at++)
      if (
        !scanner.take(at === 0 ? OPEN_ARRAY : COMMA) ||
        !scanner.value() ||
        !decode(scanner, cells[at] as Cell)
      )
        return false;
    return scanner.take(CLOSE_ARRAY) && scanner.peek() === LF;
  }

  #invalid(problem: string): Error {
    return invalidQuery(
      `${this.path}, line ${(this.#lines?.line ?? 1) - 1}: the output of ${this.node || "a node"} ${problem}`,
      "A file of the format results has each node's name, and then the whole output of its query.",
    );
  }
}

function decode(scanner: JsonScanner, cell: Cell): boolean {
  const { tag, bytes, start, end } = scanner;
  if (tag === ABSENT) cell.set(null);
  else if (tag === NUMBER) {
    const spelling = spellingOf(bytes, start, end);
    if (!(spelling & NUMERIC)) return false;
    if (spelling & (FRACTION | UNCLEAR)) cell.setNumber(REAL, spelled.number);
    else if (Number.isSafeInteger(spelled.number)) cell.setNumber(INTEGER, spelled.number);
    else cell.set(spelled.big);
  } else if (!scanner.isNested) cell.setBytes(TEXT, bytes, start, end);
  else {
    const value = JSON.parse(scanner.text()) as Extract<SqlValue, object>;
    if ("Blob" in value) cell.set(Buffer.from(String(value.Blob), "base64"));
    else if ("Real" in value) cell.set(Number(value.Real));
    else if (/^-?\d{1,19}$/.test(value.Integer)) cell.set(BigInt(value.Integer));
    else return false;
  }
  return true;
}
