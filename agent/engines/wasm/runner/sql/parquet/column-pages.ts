import type { ColumnMetaData, Compressors, DecodedArray, RowGroup, SchemaTree } from "hyparquet";
import { assembleColumn } from "hyparquet/src/assemble.js";
import { parquetHeader, readColumn, readPage } from "hyparquet/src/column.js";
import { convert } from "hyparquet/src/convert.js";
import { getTreePath } from "hyparquet/src/schema.js";
import { decompressLz4Raw, compressors as libraryCompressors } from "hyparquet-compressors";
import { KiB } from "../../../../../../core/base/units.ts";
import { isNested, parsersFor } from "./values.ts";

/** A page's header is short, unless its statistics have long values. */
const HEADER_BYTES = 16 * KiB;
const NESTED_BATCH_ROWS = 65_536;

/** The library fails on an empty block of LZ4, which is the dictionary of a column of NULLs. */
const compressors: Compressors = {
  ...libraryCompressors,
  LZ4_RAW: (input, length) => (length === 0 ? new Uint8Array() : decompressLz4Raw(input, length)),
};

type Decoder = Parameters<typeof readPage>[2];

export interface ParquetFile {
  schema: SchemaTree;
  read(offset: number, length: number): { view: DataView; offset: number };
  /** @throws if the query may not hold that many bytes at once. */
  checkSize(bytes: number): void;
}

/**
 * Yields a field's values in one row group, a page at a time. hyparquet's own entry points are
 * asynchronous and hold a whole row group, so this calls its decoders.
 */
export function* pagesOf(
  file: ParquetFile,
  group: RowGroup,
  field: SchemaTree,
): Generator<DecodedArray> {
  const parsers = parsersFor(field);
  const chunks = group.columns.flatMap(({ meta_data }) =>
    meta_data?.path_in_schema[0] === field.element.name ? meta_data : [],
  );
  const decoderOf = ({ path_in_schema: pathInSchema, type, codec }: ColumnMetaData): Decoder => {
    const schemaPath = getTreePath(file.schema, pathInSchema);
    const { element } = schemaPath.at(-1) as SchemaTree;
    return { pathInSchema, type, codec, element, schemaPath, parsers, compressors, utf8: false };
  };
  if (!isNested(field)) {
    for (const chunk of chunks) yield* flatPages(file, chunk, decoderOf(chunk));
    return;
  }
  const selectEnd = Number(group.num_rows);
  file.checkSize(chunks.reduce((sum, chunk) => sum + Number(chunk.total_uncompressed_size), 0));
  const leaves = new Map(
    chunks.map((chunk) => {
      const reader = file.read(startOf(chunk), Number(chunk.total_compressed_size));
      const select = { groupStart: 0, groupRows: selectEnd, selectStart: 0, selectEnd };
      return [chunk.path_in_schema.join("."), readColumn(reader, select, decoderOf(chunk))];
    }),
  );
  for (let row = 0; row < selectEnd; row += NESTED_BATCH_ROWS)
    yield assembleColumn(field, leaves, parsers, row, Math.min(row + NESTED_BATCH_ROWS, selectEnd));
}

function* flatPages(
  file: ParquetFile,
  chunk: ColumnMetaData,
  decoder: Decoder,
): Generator<DecodedArray> {
  let at = startOf(chunk);
  const end = at + Number(chunk.total_compressed_size);
  let dictionary: DecodedArray | undefined;
  while (at < end) {
    const [header, headerBytes] = headerAt(file, at, end);
    file.checkSize(header.uncompressed_page_size);
    const reader = file.read(at + headerBytes, header.compressed_page_size);
    const { data = [] } = readPage(reader, header, decoder, dictionary, 0);
    at += headerBytes + header.compressed_page_size;
    if (header.type === "DICTIONARY_PAGE") dictionary = convert(data, decoder);
    else yield data;
  }
}

function headerAt(
  file: ParquetFile,
  at: number,
  end: number,
): [ReturnType<typeof parquetHeader>, number] {
  for (let length = HEADER_BYTES; ; length *= 16) {
    const reader = file.read(at, Math.min(length, end - at));
    try {
      const header = parquetHeader(reader);
      if (reader.offset < length) return [header, reader.offset];
    } catch (error) {
      if (at + length >= end) throw error;
    }
  }
}

function startOf({ dictionary_page_offset, data_page_offset }: ColumnMetaData): number {
  return Number(dictionary_page_offset || data_page_offset);
}
