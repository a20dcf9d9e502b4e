import { RE2JS } from "re2js";
import { invalid, messageOf } from "../base/errors.ts";
import { quote } from "../base/messages.ts";
import type { PartitionInfo } from "./slots.ts";
import type { S3Partition, S3SourceParams } from "./task/storage.ts";

/** Which of a prefix's objects a partition reads. The split is Bacalhau's, object for object. */

const GROUP_SEPARATOR = "\x1f";

/** Repeats multiply: a short pattern can compile to a program that is slow on every key. */
const PROGRAM_SIZE_MAX = 2000;

/** The fixed-width parts of Go's reference time. */
const DATE_PARTS: Record<string, string> = {
  "2006": "\\d{4}",
  "002": "[0-3]\\d\\d",
  "01": "(?:0[1-9]|1[0-2])",
  "02": "(?:0[1-9]|[12]\\d|3[01])",
  "04": "[0-5]\\d",
  "05": "[0-5]\\d",
  "06": "\\d\\d",
  "15": "(?:[01]\\d|2[0-3])",
  Jan: "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)",
};
const DATE_PART = /(2006|002|0[12456]|15|Jan)/;

/** Patterns use RE2, as in Go, so that none can make a node backtrack for ever. */
export function compilePattern(pattern: string): RE2JS {
  let compiled: RE2JS;
  try {
    compiled = RE2JS.compile(pattern);
  } catch (error) {
    throw invalid(
      `${quote(pattern)} is not a regular expression: ${messageOf(error)}`,
      "Write it in RE2 syntax, like \\.csv$ rather than *.csv.",
    );
  }
  if (compiled.programSize() <= PROGRAM_SIZE_MAX) return compiled;
  throw invalid(`${quote(pattern)} is too complex`, "Use smaller repeat counts.");
}

export function compileDateFormat(format: string): RE2JS {
  const pieces = format.split(DATE_PART);
  const isPart = (index: number): boolean => index % 2 === 1;
  if (pieces.length === 1 || pieces.some((piece, index) => !isPart(index) && /\d/.test(piece))) {
    throw invalid(
      `${quote(format)} is not a date layout`,
      "Write the time 2006-01-02 15:04:05 the way that the keys start, like 2006/01/02.",
    );
  }
  const parts = pieces.map((piece, index) =>
    isPart(index) ? DATE_PARTS[piece] : RE2JS.quote(piece),
  );
  return compilePattern(`^${parts.join("")}`);
}

export function selectorFor(
  { Filter, Partition = { Type: "none" } }: S3SourceParams,
  prefix: string,
  { index, count }: PartitionInfo,
): (key: string) => boolean {
  const filter = Filter === undefined ? undefined : compilePattern(Filter);
  const groupOf = grouping(Partition);
  return (key) => {
    const rest = key.slice(prefix.length);
    if (filter && !filter.matcher(rest).find()) return false;
    if (Partition.Type === "none") return true;
    const group = groupOf(key, rest.replace(/^\//, ""));
    return (group === undefined ? 0 : fnv1a(group) % count) === index;
  };
}

/** Objects of one group go to one partition. Objects with no group go to the first partition. */
function grouping(partition: S3Partition): (key: string, rest: string) => string | undefined {
  switch (partition.Type) {
    case "none":
    case "object":
      return (key) => key;
    case "substring":
      return (_key, rest) => {
        const characters = [...rest];
        if (characters.length < partition.EndIndex) return undefined;
        return characters.slice(partition.StartIndex, partition.EndIndex).join("");
      };
    case "regex":
      return byMatch(compilePattern(partition.Pattern));
    case "date":
      return byMatch(compileDateFormat(partition.DateFormat));
  }
}

function byMatch(pattern: RE2JS): (key: string, rest: string) => string | undefined {
  return (_key, rest) => {
    const match = pattern.matcher(rest);
    if (!match.find()) return undefined;
    const groups = Array.from({ length: match.groupCount() }, (_, at) => match.group(at + 1));
    return groups.filter((group) => group).join(GROUP_SEPARATOR) || (match.group(0) ?? "");
  };
}

function fnv1a(text: string): number {
  return Buffer.from(text).reduce(
    (hash, byte) => Math.imul(hash ^ byte, 0x01000193) >>> 0,
    0x811c9dc5,
  );
}
