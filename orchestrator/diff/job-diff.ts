import type { DiffItem } from "../../core/api/replies/index.ts";
import { differences } from "../../core/base/diff.ts";
import { formatPath, type Path } from "../../core/base/problems.ts";
import { isMap } from "../../core/jobfile/schema/fields.ts";
import type { JobSpec } from "../../core/model/job-spec.ts";
import type { InlineParams, Spec } from "../../core/model/task/task.ts";
import { inlineSourcesOf } from "../../core/model/uploads.ts";
import { type BlobReader, FileDiff, jobFileOf } from "./file-diff.ts";
import { flagBefore, hidesWhole, Redaction } from "./redaction.ts";
import { textDiff } from "./text-diff.ts";

/** The fields by which an item of a list is known, in order of preference. */
const NAMING_FIELDS = ["To", "Target", "Alias", "Name"];

export interface DiffSources {
  readBlob: BlobReader;
  /** The values of the secrets in the job's namespace. */
  secrets(): Promise<string[]>;
}

/** The same field of the two specs. */
interface Pair {
  path: Path;
  before: unknown;
  after: unknown;
  /** The field's key on each side, or the flag before it in a list. */
  names: [unknown, unknown];
  /** What the job calls a file in this field. */
  fileName?: string;
}

/** How two specs differ, for a person to read. It is empty exactly if the specs are the same. */
export async function jobDiff(
  before: JobSpec | undefined,
  after: JobSpec,
  { readBlob, secrets }: DiffSources,
): Promise<DiffItem[]> {
  const plain = differences(before ?? {}, after);
  if (plain.length === 0) return [];
  const redaction = new Redaction(await secrets());
  const files = new Set([...(before ? inlineSourcesOf(before) : []), ...inlineSourcesOf(after)]);
  const walk = new SpecWalk(files, new FileDiff(readBlob, redaction), redaction);
  const items = await walk.compare({ path: [], before, after, names: ["", ""] });
  if (items.length > 0) return items;
  // Only the way in which a file is stored differs, and its encoded content must not be shown.
  return plain.map(({ path }) => ({
    Path: formatPath(path),
    Lines: ["\\ The same content, written in another form"],
  }));
}

class SpecWalk {
  readonly #files: ReadonlySet<unknown>;
  readonly #fileDiff: FileDiff;
  readonly #redaction: Redaction;

  constructor(files: ReadonlySet<unknown>, fileDiff: FileDiff, redaction: Redaction) {
    this.#files = files;
    this.#fileDiff = fileDiff;
    this.#redaction = redaction;
  }

  async compare(pair: Pair): Promise<DiffItem[]> {
    const { path, before, after } = pair;
    if (differences(before, after, [...path]).length === 0) return [];
    if (this.#files.has(before) || this.#files.has(after)) return this.#compareFiles(pair);
    const areBothNested = isNested(before) && isNested(after);
    if (areBothNested && Array.isArray(before) === Array.isArray(after))
      return this.#compareParts(pair);
    if (
      path.length > 0 &&
      ![before, after].some((side) => isNested(side) && this.#hasContent(side))
    )
      return [this.#compareValues(pair)];
    if (before === undefined || after === undefined) return this.#compareParts(pair);
    return this.#compareApart(pair);
  }

  /** Shows one side as removed and the other as added, since they are of different kinds. */
  async #compareApart(pair: Pair): Promise<DiffItem[]> {
    return [
      ...(await this.compare({ ...pair, after: undefined })),
      ...(await this.compare({ ...pair, before: undefined })),
    ];
  }

  /** Whether a value holds a file or a text, which one line of JSON would make unreadable. */
  #hasContent(value: unknown): boolean {
    if (this.#files.has(value) || isText(value)) return true;
    return isNested(value) && Object.values(value).some((part) => this.#hasContent(part));
  }

  #compareValues({ path, before, after, names }: Pair): DiffItem {
    const item: DiffItem = {
      Path: formatPath(path),
      Before: this.#redaction.value(before, names[0]),
      After: this.#redaction.value(after, names[1]),
    };
    const [left, right] = [before ?? "", after ?? ""];
    if (typeof left !== "string" || typeof right !== "string") return item;
    if (![left, right].some(isText) || hidesWhole(left, names[0]) || hidesWhole(right, names[1]))
      return item;
    return { ...item, Lines: textDiff(left, right, this.#redaction) };
  }

  async #compareFiles(pair: Pair): Promise<DiffItem[]> {
    const { path, before, after, fileName } = pair;
    if ([before, after].some((side) => side !== undefined && !this.#files.has(side)))
      return this.#compareApart(pair);
    const [left, right] = [before, after].map((side) =>
      side === undefined ? undefined : jobFileOf((side as Spec<InlineParams>).Params),
    );
    const Path = formatPath(path);
    const items =
      left?.SHA256 === right?.SHA256
        ? []
        : await this.#fileDiff.compare(Path, fileName, left, right);
    if (!left || !right || left.mediaType === right.mediaType) return items;
    const type = {
      Path: `${Path}.Params.MediaType`,
      Before: left.mediaType,
      After: right.mediaType,
    };
    return [type, ...items];
  }

  async #compareParts(pair: Pair): Promise<DiffItem[]> {
    const items: DiffItem[] = [];
    const isList = Array.isArray(pair.before ?? pair.after);
    const isOneSided = pair.before === undefined || pair.after === undefined;
    // Most of a new task's defaults are empty maps and lists.
    for (const part of isList ? itemPairs(pair) : fieldPairs(pair))
      if (!(isOneSided && isEmpty(part.before ?? part.after)))
        items.push(...(await this.compare(part)));
    return items;
  }
}

function fieldPairs({ path, before = {}, after = {}, fileName }: Pair): Pair[] {
  const [left, right] = [before, after].map((side) => {
    const fields = new Map(Object.entries(side as object));
    // A script's `File` is compiled from its `Code`, so it would repeat the change.
    if (path.at(-2) === "Engine" && fields.get("Code") !== undefined) fields.delete("File");
    return fields;
  }) as [Map<string, unknown>, Map<string, unknown>];
  const ownName = path.at(-2) === "Tasks" ? undefined : (nameOf(after) ?? nameOf(before));
  return [...new Set([...left.keys(), ...right.keys()])].map((key) => ({
    path: [...path, key],
    before: left.get(key),
    after: right.get(key),
    names: [key, key],
    fileName: key === "Tasks" || key === "Steps" ? undefined : (ownName ?? fileName),
  }));
}

/** Pairs items by name, so that a file which is added to a list does not change all the files after it. */
function itemPairs({ path, before = [], after = [] }: Pair): Pair[] {
  const [left, right] = [before as unknown[], after as unknown[]];
  const pairOf = (from: number, to: number): Pair => ({
    path: [...path, to < 0 ? from : to],
    before: left[from],
    after: right[to],
    names: [flagBefore(left, from), flagBefore(right, to)],
  });
  const [leftNames, rightNames] = [left.map(nameOf), right.map(nameOf)];
  const areNamed = [leftNames, rightNames].every(
    (names) => !names.includes(undefined) && new Set(names).size === names.length,
  );
  const kept = leftNames.filter((name) => rightNames.includes(name));
  const keepsOrder = rightNames
    .filter((name) => kept.includes(name))
    .every((name, at) => name === kept[at]);
  // An item that only got another name is best compared with what was in its place.
  const keepsPlaces =
    left.length === right.length &&
    kept.every((name) => leftNames.indexOf(name) === rightNames.indexOf(name));
  if (!areNamed || !keepsOrder || keepsPlaces)
    return Array.from({ length: Math.max(left.length, right.length) }, (_, at) => pairOf(at, at));
  return [
    ...leftNames.flatMap((name, from) => (kept.includes(name) ? [] : pairOf(from, -1))),
    ...rightNames.map((name, to) => pairOf(leftNames.indexOf(name), to)),
  ];
}

function nameOf(value: unknown): string | undefined {
  if (!isMap(value)) return undefined;
  return NAMING_FIELDS.map((field) => value[field]).find((name) => typeof name === "string");
}

function isNested(value: unknown): value is object {
  return typeof value === "object" && value !== null;
}

function isEmpty(value: unknown): boolean {
  return isNested(value) && Object.keys(value).length === 0;
}

function isText(value: unknown): boolean {
  return typeof value === "string" && value.includes("\n");
}
