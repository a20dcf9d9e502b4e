import { VARIABLE_REFERENCE } from "../../core/jobfile/placeholder-warning.ts";

/** Finds the placeholders in a job file. They are the few forms of Go's templates that Bacalhau's files use. */

export type Operand = { variable: string } | { literal: string };

export interface Placeholder {
  offset: number;
  source: string;
  /** The first non-empty operand gives the value. An unsupported placeholder has no operands. */
  operands: Operand[];
}

const STRING = String.raw`"(?:[^"\\\n]|\\.){0,4096}"|\x60[^\x60\n]{0,4096}\x60`;
const BRACES = new RegExp(String.raw`\{\{((?:${STRING}|[^"\x60{}\n]){0,256})\}\}`, "y");
/** A formatter has spaced out the braces of some placeholders in Bacalhau's docs. */
const SPACED_OUT = String.raw`\{ \{ (?:\.\w+|or \(index \.[^{}\n]{1,256}) \} \}`;
/** A placeholder that `BRACES` can't read, such as one that is not closed or has escaped quotes. */
const DAMAGED = new RegExp(`${VARIABLE_REFERENCE.source}|${SPACED_OUT}`, "uy");

const INDEX = String.raw`index\s+\.\s+(?:${STRING})`;
const OPERAND = String.raw`\.[\p{L}_][\p{L}\p{N}_]*|\(\s*${INDEX}\s*\)|${STRING}`;
const SUPPORTED = new RegExp(String.raw`^(?:${OPERAND}|${INDEX}|or(?:\s+(?:${OPERAND}))+)$`, "u");
const OPERANDS = new RegExp(`${OPERAND}|${INDEX}`, "gu");

/**
 * Only text that uses Go's leading dot, is a Go comment, or quotes braces is taken for a template.
 * Other text between braces, such as `{{ node.name }}`, belongs to another program.
 */
const GO_SYNTAX = /(?:^|[\s(|$])\.(?:[\p{L}_\s)]|$)|^(?:- )?\/\*/u;
const QUOTED_BRACES = new RegExp(String.raw`^(?=.*(?:\{\{|\}\}))(?:${STRING})$`);

export function placeholdersIn(text: string): Placeholder[] {
  const placeholders: Placeholder[] = [];
  let end = 0;
  for (const { index } of text.matchAll(/\{(?= ?\{)/g)) {
    const placeholder = index < end ? undefined : placeholderAt(text, index);
    if (!placeholder) continue;
    placeholders.push(placeholder);
    end = index + placeholder.source.length;
  }
  return placeholders;
}

function placeholderAt(text: string, offset: number): Placeholder | undefined {
  BRACES.lastIndex = offset;
  const [source, inside = ""] = BRACES.exec(text) ?? [];
  const body = inside.trim();
  if (source && (GO_SYNTAX.test(body) || QUOTED_BRACES.test(body)))
    return { offset, source, operands: operandsOf(body) };
  DAMAGED.lastIndex = offset;
  const [damaged] = DAMAGED.exec(text) ?? [];
  return damaged ? { offset, source: damaged, operands: [] } : undefined;
}

function operandsOf(body: string): Operand[] {
  if (!SUPPORTED.test(body)) return [];
  try {
    return [...body.matchAll(OPERANDS)].map(([operand]): Operand => {
      if (operand.startsWith(".")) return { variable: operand.slice(1) };
      const [quoted = ""] = /["`].*["`]/.exec(operand) ?? [];
      const text: string = quoted.startsWith("`") ? quoted.slice(1, -1) : JSON.parse(quoted);
      return quoted === operand ? { literal: text } : { variable: text };
    });
  } catch {
    // The string has an escape that JSON lacks, though Go may accept it.
    return [];
  }
}
