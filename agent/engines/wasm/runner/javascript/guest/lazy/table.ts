import { inspect, stripVTControlCharacters } from "../inspect.ts";

const ZERO_WIDTH = /[\p{Mn}\p{Me}\p{Cc}\p{Cf}]/gu;
const DOUBLE_WIDTH =
  /[\u1100-\u115f\u2e80-\ua4cf\uac00-\ud7a3\uf900-\ufaff\uff01-\uff60\p{Emoji_Presentation}]/gu;

const isObject = (value: unknown): value is object => Object(value) === value;

function widthOf(text: string): number {
  if (/^[ -~]*$/.test(text)) return text.length;
  return [...stripVTControlCharacters(text).replace(ZERO_WIDTH, "").replace(DOUBLE_WIDTH, "  ")]
    .length;
}

function cellOf(value: unknown): string {
  const isLarge = isObject(value) && !Array.isArray(value) && Object.keys(value).length > 2;
  return inspect(value, { depth: isLarge ? -1 : 0, maxArrayLength: 3, breakLength: Infinity });
}

/** Each column is its heading and then its cells. */
function columnsOf(data: object, wanted: string[] | undefined): string[][] {
  if (data instanceof Map || data instanceof Set) {
    const index = ["(iteration index)", ...[...data].map((_, at) => String(at))];
    const keys = data instanceof Map ? [["Key", ...[...data.keys()].map(cellOf)]] : [];
    return [index, ...keys, ["Values", ...[...data.values()].map(cellOf)]];
  }
  const rows: unknown[] = Object.values(data);
  const names = wanted ?? rows.flatMap((row) => (isObject(row) ? Object.keys(row) : []));
  // As in Node, the columns have the order of an object's keys.
  const fields = Object.keys(Object.fromEntries(names.map((name) => [name, 0]))).map((name) => [
    name,
    ...rows.map((row) =>
      isObject(row) && Object.hasOwn(row, name) ? cellOf(Reflect.get(row, name)) : "",
    ),
  ]);
  const values = ["Values", ...rows.map((row) => (isObject(row) ? "" : cellOf(row)))];
  const hasValues = !wanted && !rows.every(isObject);
  return [["(index)", ...Object.keys(data)], ...fields, ...(hasValues ? [values] : [])];
}

/** The text that `console.table` prints. */
export function formatTable(data: object, wanted?: string[]): string {
  const columns = columnsOf(data, wanted).map((cells) => {
    const width = cells.reduce((widest, cell) => Math.max(widest, widthOf(cell)), 0);
    return { width, cells: cells.map((cell) => cell + " ".repeat(width - widthOf(cell))) };
  });
  const rule = ([left, middle, right]: string): string =>
    left + columns.map(({ width }) => "─".repeat(width + 2)).join(middle) + right;
  const [heading, ...rows] = (columns[0]?.cells ?? []).map(
    (_, at) => `│ ${columns.map(({ cells }) => cells[at]).join(" │ ")} │`,
  );
  return [rule("┌┬┐"), heading, rule("├┼┤"), ...rows, rule("└┴┘")].join("\n");
}
