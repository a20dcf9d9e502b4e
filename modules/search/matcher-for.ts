import { utf8 } from "../shared/bytes";
import { Automaton } from "./automaton";
import { Matcher } from "./matcher";
import { Parser } from "./parser";
import { Program } from "./program";
import { TextMatcher } from "./text-matcher";
import { Condition, Tree } from "./tree";

const OPERATORS = "\\.[()|*+?{^$";

export class MatchOptions {
  isPlainText: bool = false;
  ignoresCase: bool = false;
  wholeWords: bool = false;
}

/** A matcher for the lines that match any of the patterns. */
export function matcherFor(patterns: string[], options: MatchOptions): Matcher {
  if (patterns.length === 1 && suitsTextMatcher(patterns[0], options))
    return new TextMatcher(utf8(patterns[0]), options.ignoresCase);

  const choices: Tree[] = [];
  for (let index = 0; index < patterns.length; index++) {
    const parser = new Parser(patterns[index], options.ignoresCase);
    choices.push(options.isPlainText ? parser.plainText() : parser.expression());
  }
  const any = Tree.choice(choices);
  return new Automaton(new Program(options.wholeWords ? asWholeWord(any) : any));
}

function asWholeWord(tree: Tree): Tree {
  return Tree.sequence([
    Tree.check(Condition.NoWordBefore),
    tree,
    Tree.check(Condition.NoWordAfter),
  ]);
}

function suitsTextMatcher(pattern: string, options: MatchOptions): bool {
  for (let at = 0; at < pattern.length; at++) {
    if (!options.isPlainText && OPERATORS.includes(pattern.charAt(at))) return false;
    if (options.ignoresCase && pattern.charCodeAt(at) > 127) return false;
  }
  return pattern !== "" && !options.wholeWords;
}
