import type { NodeStateView } from "../../core/api/replies/index.ts";
import { DunlinError, invalid } from "../../core/base/errors.ts";
import { intendedWord, listSome, plural, quote, suggest } from "../../core/base/messages.ts";
import { OVERRIDES_MAX } from "../../core/model/node.ts";
import { parsePairs } from "../../core/model/selectors.ts";
import { formatTaints, TAINT_EFFECTS, type TaintEffect } from "../../core/model/taints.ts";
import type { NodeOverrideFields } from "../client/inputs.ts";
import { lineError, readLabelSheet, type Sheet } from "../input/label-sheet.ts";
import { readUserFile } from "../input/user-files.ts";
import { printOutput } from "../terminal/output.ts";
import { formatLabels, print } from "../terminal/print.ts";
import { clientFor } from "./connect.ts";
import { chosenNodes, forEachNode, type SelectionFlags } from "./node.ts";

type Kind = "label" | "taint";
type Edits = Map<string, NodeOverrideFields["labels"]>;

/** Without a selector or a file, the first word is the node. */
export async function edit(
  kind: Kind,
  words: string[],
  flags: SelectionFlags & { csv?: string },
): Promise<void> {
  if (flags.csv !== undefined) {
    if (words.length > 0) throw invalid("--csv takes no other labels", "Put them into the file.");
    const edits = await editsInFile(flags.csv, flags);
    return printOutput(flags, await apply(kind, edits, flags));
  }
  const isSelected = flags.selector.length > 0;
  const changes = words.slice(isSelected ? 0 : 1);
  if (changes.length === 0)
    throw invalid(
      `Name a node, and then its ${kind}s`,
      `Write it like \`dunlin node ${kind} NODE KEY=VALUE\`, or with --selector in place of the node.`,
    );
  const isRemoval = (change: string): boolean => /^[^=]+-$/.test(change);
  const pairs = changes.filter((change) => !isRemoval(change));
  const removed = changes.filter(isRemoval).map((each) => each.slice(0, -1));
  const change = {
    ...(kind === "taint" ? parseTaints(pairs) : { Set: parsePairs(pairs) }),
    Remove: kind === "taint" ? removed.map((each) => withoutEffect(each).rest) : removed,
  };
  const names = await chosenNodes(words.slice(0, isSelected ? 0 : 1), flags);
  const results = await apply(kind, new Map(names.map((name) => [name, change])), flags);
  const [only] = Object.values(results);
  if (isSelected || only) printOutput(flags, isSelected ? results : only);
}

/** Reads taints as kubectl does: `KEY`, `KEY=VALUE`, and either with `:EFFECT`. */
function parseTaints(words: string[]): NodeOverrideFields["taints"] {
  const taints = words.map(withoutEffect).map(({ rest, effect }) => ({
    pair: rest.includes("=") ? rest : `${rest}=`,
    effect,
  }));
  const effects = taints.flatMap(({ pair, effect }) =>
    effect ? [[pair.split("=", 1)[0], effect]] : [],
  );
  return { Set: parsePairs(taints.map(({ pair }) => pair)), Effects: Object.fromEntries(effects) };
}

/** A value may hold a colon, but a misspelt effect must not pass for part of the value. */
function withoutEffect(word: string): { rest: string; effect?: TaintEffect } {
  const [, rest = word, typed = ""] = /^(.*):([a-z]+)$/is.exec(word) ?? [];
  const effect = TAINT_EFFECTS.find((each) => each.toLowerCase() === typed.toLowerCase());
  if (effect) return { rest, effect };
  if (typed && (!rest.includes("=") || intendedWord(typed, TAINT_EFFECTS)))
    throw invalid(`${quote(typed)} is not a taint's effect`, suggest(typed, TAINT_EFFECTS));
  return { rest: word };
}

/** Returns each node's labels or taints after the edit. */
async function apply(
  kind: Kind,
  edits: Edits,
  flags: SelectionFlags,
): Promise<Record<string, object>> {
  const client = clientFor(flags);
  const nodes = await forEachNode(
    [...edits.keys()],
    (name) => client.arrangeNode(name, `${kind}s`, edits.get(name)),
    (node) => {
      const shown = kind === "label" ? formatLabels(node.Info.Labels) : formatTaints(node);
      if (flags.output === "table")
        print(`${node.Info.NodeID} has the ${kind}s: ${shown || "none"}`);
    },
  );
  return Object.fromEntries(
    nodes.map(({ Info, Taints }) => [Info.NodeID, kind === "label" ? Info.Labels : Taints]),
  );
}

/** The whole file is checked before any node is changed. */
async function editsInFile(path: string, flags: SelectionFlags): Promise<Edits> {
  const bytes = await readUserFile(path);
  const nodes = await clientFor(flags).nodes();
  try {
    return editsIn(readLabelSheet(bytes), nodes);
  } catch (error) {
    if (!(error instanceof DunlinError)) throw error;
    throw invalid(`${path}: ${error.message}`, `${error.hint} Nothing has been changed.`);
  }
}

function editsIn({ by, rows }: Sheet, nodes: NodeStateView[]): Edits {
  // A spreadsheet drops leading zeros, and may change the case.
  const normalise = (text = ""): string =>
    (by === "serial" ? text.replace(/[^A-Za-z0-9]/g, "").replace(/^0+/, "") : text).toLowerCase();
  const known = new Map<string, string[]>();
  for (const { Info } of nodes) {
    const key = normalise(by === "name" ? Info.NodeID : Info.Devices.Serial);
    if (key) known.set(key, [...(known.get(key) ?? []), Info.NodeID]);
  }
  const keys = new Set(nodes.flatMap(({ Info }) => Object.keys(Info.Labels)));
  for (const key of new Set(rows.flatMap(({ labels }) => Object.keys(labels)))) {
    const sameButCase = keys.has(key)
      ? undefined
      : [...keys].find((each) => each.toLowerCase() === key.toLowerCase());
    if (sameButCase)
      throw invalid(
        `The column ${key} would be a second label beside ${sameButCase}`,
        `Rename the column to ${sameButCase}.`,
      );
  }
  const edits: Edits = new Map();
  const unknown: string[] = [];
  for (const { line, node, labels } of rows) {
    if (/^\d[.,]\d+E\+\d+$/i.test(node))
      throw lineError(
        line,
        `${node} has been rounded to a number`,
        "Format that column as text, and enter it again.",
      );
    const matches = known.get(normalise(node)) ?? [];
    const [name, other] = by === "name" && matches.includes(node) ? [node] : matches;
    if (other)
      throw lineError(
        line,
        `${quote(node)} could be ${listSome(matches, 3, " or ")}`,
        "Give its exact name, in a column headed node.",
      );
    if (Object.keys(labels).length > OVERRIDES_MAX)
      throw lineError(line, `it has more than ${OVERRIDES_MAX} labels`, "Use fewer.");
    if (name === undefined) unknown.push(`${quote(node)} (line ${line})`);
    else if (edits.has(name)) throw lineError(line, `${name} has a row already`, "Keep one.");
    else edits.set(name, { Set: labels });
  }
  if (unknown.length > 0)
    throw invalid(
      `${plural(unknown.length, "row")} for no node: ${listSome(unknown, 5)}`,
      "Enrol those devices first, or take their rows out.",
    );
  return new Map([...edits].filter(([, edit]) => Object.keys(edit.Set ?? {}).length > 0));
}
