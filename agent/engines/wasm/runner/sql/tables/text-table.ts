import { quote, suggest } from "../../../../../../core/base/messages.ts";
import {
  type FoundType,
  nameKey,
  type SqlTable,
} from "../../../../../../core/model/task/engines/sql.ts";
import { invalidQuery, Restart } from "../errors.ts";
import { changedWhileRead } from "../files.ts";
import {
  type Cell,
  COLUMNS_MAX,
  type Column,
  type Scan,
  type ScanRequest,
  scanInTurn,
  type Table,
  uniqueNames,
} from "../row.ts";
import {
  COMMA,
  EMPTY,
  FRACTION,
  IDENTIFIER,
  MAYBE_MISSING,
  MISSING,
  NUMERIC,
  POINT,
  UNCLEAR,
  UNCLEAR_COMMA,
  UNCLEAR_POINT,
  WORDS,
} from "../text/numbers.ts";
import type { Records } from "../text/records.ts";
import { ANY_SPELLING, ColumnProfile, spellingIn } from "./column-profile.ts";
import {
  decimalMarkOf,
  type FieldProfile,
  notUtf8,
  type TextFile,
  type TextSource,
  unclearNumber,
} from "./text-file.ts";
import { type FieldReader, TextRows } from "./text-rows.ts";
import type { Unreadable } from "./unreadable.ts";

/** The rows of all files together from which the columns' types are first guessed. */
const SAMPLE_ROWS = 2000;
const SAMPLE_ROWS_PER_FILE_MIN = 50;
const TYPICAL_ROW_BYTES = 40;

export interface TextContext {
  unreadable: Unreadable;
  /** The query names one of SQLite's functions for dates. */
  hasDateFunction: boolean;
}

/**
 * A table of CSV, JSON Lines or log files. A column's type depends on all of its values, but reading
 * the files twice would be slow. So the types are guessed from the first rows, and a scan checks each
 * value that it reads. If one does not fit, the files are surveyed in full and the query restarts.
 */
export class TextTable implements Table {
  columns: Column[] = [];
  readonly rowsEstimate: number;
  readonly #options: SqlTable;
  readonly #files: TextFile[];
  readonly #unreadable: Unreadable;
  readonly #hasDateFunction: boolean;
  /** The {@link nameKey} of each column that a scan has read. */
  readonly #scanned = new Set<string>();
  #profiles: ColumnProfile[] = [];
  #columnsByName = new Map<string, number>();

  constructor(
    sources: TextSource[],
    options: SqlTable,
    { unreadable, hasDateFunction }: TextContext,
  ) {
    this.#options = options;
    this.#unreadable = unreadable;
    this.#hasDateFunction = hasDateFunction;
    this.#files = sources.map((source) => ({ ...source, fields: [], isSurveyed: false }));
    this.rowsEstimate = sources.reduce((sum, { size }) => sum + size, 0) / TYPICAL_ROW_BYTES;
    this.#profile(Math.max(SAMPLE_ROWS / sources.length, SAMPLE_ROWS_PER_FILE_MIN));
    const unknownType = (): string | undefined =>
      Object.keys(options.Types ?? {}).find((name) => !this.#columnsByName.has(nameKey(name)));
    if (unknownType() !== undefined || this.columns.length === 0) this.survey();
    const unknown = unknownType();
    if (unknown !== undefined && this.columns.length > 0)
      throw invalidQuery(
        `Types names the column ${quote(unknown)}, which ${options.Path} does not have`,
        suggest(
          unknown,
          this.columns.map(({ name }) => name),
        ),
      );
  }

  survey(): boolean {
    if (this.#files.every(({ isSurveyed }) => isSurveyed)) return false;
    this.#profile(Infinity);
    return true;
  }

  allowColumn(name: string): boolean {
    if (this.#files.some(({ fields }) => fields.length > 0)) return false;
    if (this.#columnOf(name) < this.columns.length) return false;
    this.columns.push({ name });
    return true;
  }

  foundTypes(): Omit<FoundType, "Table">[] {
    return this.#profiles.flatMap((profile, at) =>
      this.#scanned.has(nameKey(profile.name))
        ? (profile.found(this.columns[at]?.isReal ?? false) ?? [])
        : [],
    );
  }

  scan({ used, cells, conditions }: ScanRequest): Scan {
    for (const at of used) this.#scanned.add(nameKey((this.columns[at] as Column).name));
    for (const at of used) {
      const profile = this.#profiles[at];
      const own = conditions.filter(({ column }) => column === at);
      const problem = profile?.ambiguity ?? profile?.misuse(own, this.#hasDateFunction);
      if (problem) this.#doubt(problem);
    }
    // A row with text in a column that must have numbers is left out, whichever columns are used.
    const checked = this.#profiles.flatMap(({ givenType, type }, at) =>
      givenType && type === "number" ? at : [],
    );
    const columns = [...new Set([...used, ...checked])];
    return scanInTurn(this.#files, (file) => {
      const onMisfit = (): never => this.#doubt(changedWhileRead(file.path));
      return new TextRows(file, this.#readersOf(file, columns, cells), this.#unreadable, onMisfit);
    });
  }

  /** Fails the query, unless the rows that were not surveyed yet may settle the matter. */
  #doubt(problem: Error): never {
    throw this.survey() ? new Restart() : problem;
  }

  #profile(rowsMax: number): void {
    this.#profiles = [];
    this.#columnsByName.clear();
    for (const name of this.#options.Columns ?? []) this.#columnOf(name);
    for (const file of this.#files) {
      const records = file.split(file.openLines(() => {}));
      file.fields = [];
      this.#addFields(file, records);
      let rows = 0;
      for (; rows < rowsMax && records.next(); rows++) {
        if (records.names.length > file.fields.length) this.#addFields(file, records);
        this.#addRow(file, records);
      }
      file.isSurveyed = rows < rowsMax;
      records.lines.close();
    }
    this.columns = this.#profiles.map(({ name, type, givenType }) => ({
      name,
      type,
      isReal: givenType === "real",
    }));
    for (const file of this.#files)
      for (const [at, mark] of this.#marksOf(file).entries()) {
        const { column, spellings } = file.fields[at] as FieldProfile;
        (this.columns[column] as Column).isReal ||=
          (spellings & (FRACTION | unclearFraction(mark))) !== 0;
      }
  }

  #addRow({ fields, path }: TextFile, records: Records): void {
    for (let at = 0; at < fields.length; at++) {
      const field = fields[at] as FieldProfile;
      const spelling = spellingIn(records, at);
      if (spelling & UNCLEAR)
        field.firstUnclear ??= { line: records.line, text: records.textOf(at) };
      field.spellings |= spelling;
      (this.#profiles[field.column] as ColumnProfile).add(spelling, records, at, path);
    }
  }

  #addFields(file: TextFile, { names, line }: Records): void {
    for (const name of uniqueNames(names).slice(file.fields.length)) {
      if (name.includes("\ufffd") && !file.allowsBadBytes) throw notUtf8(file.path, line || 1);
      file.fields.push({ column: this.#columnOf(name), spellings: 0 });
    }
  }

  #columnOf(name: string): number {
    const key = nameKey(name);
    const known = this.#columnsByName.get(key);
    if (known !== undefined) return known;
    if (this.#profiles.length === COLUMNS_MAX)
      throw invalidQuery(
        `${this.#options.Path} has more than ${COLUMNS_MAX} columns`,
        "Set the table's Format to log, and take values from each line with SQL's functions.",
      );
    const given = Object.entries(this.#options.Types ?? {}).find(([each]) => nameKey(each) === key);
    this.#columnsByName.set(key, this.#profiles.length);
    return this.#profiles.push(new ColumnProfile(name, given?.[1])) - 1;
  }

  #marksOf(file: TextFile): number[] {
    const { Decimal } = this.#options;
    if (Decimal) return file.fields.map(() => (Decimal === "." ? POINT : COMMA));
    const numbers = file.fields.filter(({ column }) => this.columns[column]?.type === "number");
    const all = numbers.reduce((bits, { spellings }) => bits | spellings, 0);
    return file.fields.map((field) => decimalMarkOf(file, field, all));
  }

  #readersOf(file: TextFile, columns: number[], cells: Cell[]): FieldReader[] {
    const marks = this.#marksOf(file);
    const fieldsByColumn = new Map(file.fields.map(({ column }, at) => [column, at]));
    return columns.flatMap((column) => {
      const [cell, profile] = [cells[column] as Cell, this.#profiles[column] as ColumnProfile];
      const field = fieldsByColumn.get(column);
      cell.set(null);
      if (field === undefined) return [];
      const [seen, mark] = [file.fields[field] as FieldProfile, marks[field] ?? 0];
      const [isText, isReal] = [profile.type === "text", this.columns[column]?.isReal ?? false];
      if (!isText && mark === 0 && seen.spellings & UNCLEAR)
        this.#doubt(unclearNumber(file, seen, profile.name));
      let expected = seen.spellings | EMPTY | MISSING;
      if (isText) expected |= profile.harmlessSpellings;
      else if (profile.type) expected |= NUMERIC | MAYBE_MISSING;
      if (!isText && isReal && seen.spellings & mark) expected |= FRACTION | unclearFraction(mark);
      if (profile.givenType) expected |= WORDS | IDENTIFIER;
      const isChecked = expected !== ANY_SPELLING && !(isText && file.isSurveyed);
      const thousands = UNCLEAR & ~unclearFraction(mark);
      return { name: profile.name, field, cell, isText, isReal, isChecked, expected, thousands };
    });
  }
}

/** The unclear spelling that is a fraction, given the decimal mark. */
function unclearFraction(mark: number): number {
  return mark === COMMA ? UNCLEAR_COMMA : UNCLEAR_POINT;
}
