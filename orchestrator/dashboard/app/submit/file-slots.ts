import type { Node } from "yaml";
import { ARCHIVE_MEDIA_TYPE } from "../../../../core/model/task/data-url.ts";
import { scriptEngineOf } from "../../../../core/model/task/engines/script.ts";
import { yaml } from "../state/libraries.ts";

/** A place in a job's text that a chosen file can fill: a module, a script or an inline input. */
export interface FileSlot {
  /** Such as "the module" or "/in/rules.yaml". */
  label: string;
  /** The name of the upload that the slot asks for. */
  upload?: string;
  /** The digest or the data URL of content that the job already has. */
  stored?: string;
  /** A stored job does not keep its files' names, so these come from the target and the alias. */
  likelyNames: string[];
  kind: "module" | "script" | "archive" | "file";
  /** The parameters of an inline source, or else the whole reference to a module. */
  node: Node;
  isParams: boolean;
}

/** A text that is not valid YAML or JSON has no slots. */
export function slotsIn(text: string): FileSlot[] {
  const { contents, errors } = yaml().parseDocument(text);
  const job = errors.length > 0 ? undefined : unwrapped(contents);
  const tasks = [job, ...itemsOf(field(job, "Steps"))].flatMap((owner) =>
    itemsOf(field(owner, "Tasks")).map((task) => ({ task, named: owner === job ? task : owner })),
  );
  return tasks.flatMap(({ task, named }) => {
    const params = field(field(task, "Engine"), "Params");
    const entry = field(params, "EntryModule");
    // A stored job's File was made from its Code, if it has Code.
    const file = field(params, "Code") ? undefined : field(params, "File");
    const script = inlineSlot(file, "the script") ?? referenceSlot(file, "the script");
    const slots: (FileSlot | undefined)[] = [
      script && { ...script, kind: "script" },
      inlineSlot(entry, "the module") ?? referenceSlot(entry, "the module"),
      ...itemsOf(field(params, "ImportModules")).map((each, index) => {
        const label = `imported module ${textIn(each, "Alias") ?? index + 1}`;
        return inlineSlot(each, label) ?? referenceSlot(each, label);
      }),
      ...itemsOf(field(task, "InputSources")).map((each) => inlineSlot(each)),
      stdinSlot(field(task, "Stdin")),
    ];
    const suffix = tasks.length > 1 ? ` of ${textIn(named, "Name")}` : "";
    return slots.flatMap((slot) => (slot ? [{ ...slot, label: slot.label + suffix }] : []));
  });
}

/** The name is found even in a text that has mistakes elsewhere. */
export function jobNameIn(text: string): string | undefined {
  return textIn(unwrapped(yaml().parseDocument(text).contents), "Name");
}

export function fits(slot: FileSlot, fileName: string): boolean {
  if (slot.kind === "script") return scriptEngineOf(fileName) !== undefined;
  if (slot.kind === "module") return /\.wasm$/i.test(fileName);
  return slot.kind === "file" || /\.(tgz|gz)$/i.test(fileName);
}

/** Rewrites these slots to name the file. The rest of the text stays as it was typed. */
export function fill(text: string, slots: FileSlot[], fileName: string): string {
  const startOf = ({ node }: FileSlot): number => node.range?.[0] ?? 0;
  return slots
    .toSorted((a, b) => startOf(b) - startOf(a))
    .reduce((result, slot) => {
      const start = startOf(slot);
      const end = start + result.slice(start, slot.node.range?.[1]).trimEnd().length;
      const column = start - result.lastIndexOf("\n", start) - 1;
      return result.slice(0, start) + contentFor(slot, fileName, column) + result.slice(end);
    }, text);
}

/**
 * Rewrites the job so that a file replaces the stored content of the same name. If several different
 * contents have that name, the text is unchanged and the user has to choose.
 */
export function withStoredReplaced(text: string, fileName: string): string {
  const slots = slotsIn(text);
  if (slots.some(({ upload }) => upload === fileName)) return text;
  const matching = slots.filter(
    (slot) => slot.stored && slot.likelyNames.includes(fileName) && fits(slot, fileName),
  );
  const isClear = matching.every(({ stored }) => stored === matching[0]?.stored);
  return isClear ? fill(text, matching, fileName) : text;
}

export function baseName(path: string): string {
  return path.replace(/^.*[\\/]/, "");
}

function contentFor({ isParams, kind, node }: FileSlot, File: string, column: number): string {
  if (!isParams) return JSON.stringify(File);
  const params = kind === "archive" ? { File, MediaType: ARCHIVE_MEDIA_TYPE } : { File };
  if (yaml().isMap(node) && node.flow) return JSON.stringify(params);
  return Object.entries(params)
    .map(([key, value]) => `${key}: ${JSON.stringify(value)}`)
    .join(`\n${" ".repeat(column)}`);
}

function inlineSlot(input: unknown, moduleLabel?: string): FileSlot | undefined {
  const source = field(input, "Source");
  const node = field(source, "Params");
  if (textIn(source, "Type")?.toLowerCase() !== "inline" || !yaml().isMap(node)) return undefined;
  const [target, alias] = [textIn(input, "Target"), textIn(input, "Alias")];
  const [file, url] = [textIn(node, "File"), textIn(node, "URL")];
  const isArchive =
    textIn(node, "MediaType") === ARCHIVE_MEDIA_TYPE ||
    url?.startsWith(`data:${ARCHIVE_MEDIA_TYPE}`);
  const names = [target && baseName(target), alias].flatMap((name) => name ?? []);
  const endings = moduleLabel ? ["", ".wasm"] : isArchive ? [".tar.gz", ".tgz"] : [""];
  return {
    label: moduleLabel ?? target ?? "the input",
    upload: file && baseName(file),
    stored: textIn(node, "Blob") ?? url,
    likelyNames: names.flatMap((name) => endings.map((ending) => name + ending)),
    kind: moduleLabel ? "module" : isArchive ? "archive" : "file",
    node,
    isParams: true,
  };
}

function stdinSlot(stdin: Node | undefined): FileSlot | undefined {
  const slot = inlineSlot(stdin) ?? referenceSlot(field(stdin, "File"), "");
  return slot && { ...slot, label: "the standard input", kind: "file" };
}

function referenceSlot(node: Node | undefined, label: string): FileSlot | undefined {
  const upload = yaml().isScalar(node) ? baseName(String(node.value)) : undefined;
  return node && { label, upload, likelyNames: [], kind: "module", node, isParams: false };
}

function unwrapped(document: unknown): unknown {
  return field(document, "Job") ?? document;
}

/** The API reads the names of fields in any case. */
function field(map: unknown, name: string): Node | undefined {
  const pair = yaml().isMap(map)
    ? map.items.find(({ key }) => String(key).toLowerCase() === name.toLowerCase())
    : undefined;
  return yaml().isNode(pair?.value) ? pair.value : undefined;
}

function textIn(map: unknown, name: string): string | undefined {
  const node = field(map, name);
  return yaml().isScalar(node) && node.value ? String(node.value) : undefined;
}

function itemsOf(list: unknown): Node[] {
  return yaml().isSeq(list) ? list.items.filter(yaml().isNode) : [];
}
