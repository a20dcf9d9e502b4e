import type { ParquetParsers, SchemaTree } from "hyparquet";
import { DEFAULT_PARSERS } from "hyparquet/src/convert.js";
import { BLOB, type Cell, type Column, INTEGER, NULL, REAL, TEXT } from "../row.ts";

const TEXT_TYPES = /^(UTF8|STRING|ENUM|JSON|UUID|DATE|TIMESTAMP.*|INT96|GEOMETRY|GEOGRAPHY)$/;
const REAL_TYPES = /^(FLOAT|DOUBLE|DECIMAL|FLOAT16)$/;
const DAY_MS = 86_400_000;

export function isNested({ children, element }: SchemaTree): boolean {
  return children.length > 0 || element.repetition_type === "REPEATED";
}

export function columnOf(field: SchemaTree): Column {
  const { name, type = "", converted_type = "", logical_type } = field.element;
  const is = (types: RegExp): boolean =>
    [type, converted_type, logical_type?.type ?? ""].some((each) => types.test(each));
  if (isNested(field) || is(TEXT_TYPES)) return { name, type: "text" };
  if (is(REAL_TYPES)) return { name, type: "number", isReal: true };
  return type.endsWith("BYTE_ARRAY") ? { name } : { name, type: "number" };
}

/** Times become the text that SQLite's date functions read. Flat text stays in its page's bytes. */
export function parsersFor(field: SchemaTree): ParquetParsers {
  const logical = field.element.logical_type;
  const zone = logical?.type === "TIMESTAMP" && !logical.isAdjustedToUTC ? "" : "Z";
  const timestamp = (digits: number) => (count: bigint) => {
    const perSecond = 10n ** BigInt(digits);
    const fraction = ((count % perSecond) + perSecond) % perSecond;
    const seconds = new Date(Number((count - fraction) / perSecond) * 1000).toJSON();
    const decimals = `.${String(fraction).padStart(digits, "0")}`.replace(/\.?0*$/, "");
    return seconds && `${seconds.slice(0, -5)}${decimals}${zone}`;
  };
  return {
    ...DEFAULT_PARSERS,
    timestampFromMilliseconds: timestamp(3),
    timestampFromMicroseconds: timestamp(6),
    timestampFromNanoseconds: timestamp(9),
    dateFromDays: (days) => new Date(days * DAY_MS).toJSON()?.slice(0, -14),
    ...(!isNested(field) && { stringFromBytes: asBuffer, jsonFromBytes: asBuffer }),
  };
}

export function setCell(cell: Cell, value: unknown, { type, isReal }: Column): void {
  if (value === null || value === undefined || Number.isNaN(value)) cell.type = NULL;
  else if (typeof value === "number") cell.setNumber(isReal ? REAL : INTEGER, value);
  else if (typeof value === "boolean") cell.setNumber(INTEGER, Number(value));
  else if (typeof value === "bigint")
    cell.set(BigInt.asIntN(64, value) === value ? value : Number(value));
  else if (value instanceof Uint8Array)
    cell.setBytes(type === "text" ? TEXT : BLOB, asBuffer(value));
  else cell.set(typeof value === "string" ? value : jsonOf(value));
}

function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** `JSON.stringify` refuses a bigint. */
function jsonOf(value: unknown): string {
  if (typeof value === "bigint") return String(value);
  if (typeof value !== "object" || value === null) return JSON.stringify(value ?? null);
  if (value instanceof Uint8Array) return `"${asBuffer(value).toString("hex")}"`;
  if (Array.isArray(value)) return `[${value.map(jsonOf)}]`;
  return `{${Object.entries(value).map(([key, each]) => `${JSON.stringify(key)}:${jsonOf(each)}`)}}`;
}
