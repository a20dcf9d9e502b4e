import { type DecodedArray, parquetMetadata, parquetSchema, type RowGroup } from "hyparquet";
import { messageOf } from "../../../../../../core/base/errors.ts";
import { RunError } from "../../../../../../core/base/failure.ts";
import type { OpenFile } from "../../../wasip1/open-file.ts";
import { invalidQuery, outOfMemory } from "../errors.ts";
import type { Files, Listed } from "../files.ts";
import {
  type Cell,
  type Column,
  ColumnUnion,
  type Rows,
  type Scan,
  type ScanRequest,
  scanInTurn,
  type Table,
} from "../row.ts";
import { openUnpacked } from "../text/byte-source.ts";
import { type ParquetFile, pagesOf } from "./column-pages.ts";
import { columnOf, setCell } from "./values.ts";

/** The footer's length, and then `PAR1`. */
const TRAILER_BYTES = 8;

interface Source extends Listed {
  /** The file's own columns, by the index of the table's. */
  columns: Map<number, Column>;
}

interface Opened extends ParquetFile {
  file: OpenFile;
  groups: RowGroup[];
}

interface ColumnReader {
  cell: Cell;
  column: Column;
  pages: Iterator<DecodedArray>;
  page: DecodedArray;
  at: number;
}

/** Parquet files. A scan decodes only the columns that the query uses. */
export class ParquetTable implements Table {
  readonly columns: Column[];
  rowsEstimate = 0;
  readonly #files: Files;
  readonly #bytesMax: number;
  readonly #sources: Source[];

  constructor(files: Files, listed: Listed[], bytesMax: number) {
    const union = new ColumnUnion();
    this.#files = files;
    this.#bytesMax = bytesMax;
    this.#sources = listed.map((each) => {
      const { file, schema, groups } = this.#open(each);
      files.close(file);
      for (const group of groups) this.rowsEstimate += Number(group.num_rows);
      return { ...each, columns: union.add(schema.children.map(columnOf)) };
    });
    this.columns = union.columns;
  }

  scan(request: ScanRequest): Scan {
    return scanInTurn(this.#sources, (source) => this.#rowsOf(source, request));
  }

  #rowsOf(source: Source, { used, cells }: ScanRequest): Rows {
    const opened = this.#open(source);
    const groups = opened.groups.toReversed();
    const readersOf = (group: RowGroup): ColumnReader[] =>
      used.flatMap((index) => {
        const [cell, column] = [cells[index] as Cell, source.columns.get(index)];
        const field = opened.schema.children.find(({ element }) => element.name === column?.name);
        cell.set(null);
        return column && field
          ? { cell, column, pages: pagesOf(opened, group, field), page: [], at: 0 }
          : [];
      });
    let readers: ColumnReader[] = [];
    let rowsLeft = 0;
    return {
      next() {
        while (rowsLeft <= 0) {
          const group = groups.pop();
          if (!group) return false;
          [readers, rowsLeft] = [readersOf(group), Number(group.num_rows)];
        }
        rowsLeft--;
        for (const reader of readers) {
          while (reader.at === reader.page.length) turnPage(source, reader);
          setCell(reader.cell, reader.page[reader.at++], reader.column);
        }
        return true;
      },
      close: () => this.#files.close(opened.file),
    };
  }

  #open(listed: Listed): Opened {
    const { file } = openUnpacked(this.#files, listed);
    const { size } = file;
    const checkSize = (bytes: number): void => {
      if (bytes > this.#bytesMax) throw outOfMemory(this.#bytesMax);
    };
    const read: ParquetFile["read"] = (offset, length) => {
      if (!(offset >= 0 && length >= 0 && offset + length <= size))
        throw new Error("it is cut short");
      checkSize(length);
      const bytes = new Uint8Array(length);
      file.read([bytes], offset);
      return { view: new DataView(bytes.buffer), offset: 0 };
    };
    return naming(listed, () => {
      const { view } = read(size - TRAILER_BYTES, TRAILER_BYTES);
      if (view.getUint32(4) !== 0x50415231)
        throw new Error("it has no footer, so it may still be being written");
      const length = view.getUint32(0, true) + TRAILER_BYTES;
      const metadata = parquetMetadata(read(size - length, length).view.buffer as ArrayBuffer);
      return {
        file,
        read,
        checkSize,
        schema: parquetSchema(metadata),
        groups: metadata.row_groups,
      };
    });
  }
}

function turnPage(source: Listed, reader: ColumnReader): void {
  naming(source, () => {
    const { done, value } = reader.pages.next();
    if (done) throw new Error(`the column ${reader.column.name} lacks some rows`);
    [reader.page, reader.at] = [value, 0];
  });
}

/** Puts the file's name in the decoders' errors. */
function naming<T>({ path }: Listed, decode: () => T): T {
  try {
    return decode();
  } catch (error) {
    if (error instanceof RunError) throw error;
    throw invalidQuery(
      `${path} can't be read as Parquet: ${messageOf(error)}`,
      "Give a glob that leaves the file out.",
    );
  }
}
