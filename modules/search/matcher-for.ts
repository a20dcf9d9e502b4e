import { Matcher } from "./matcher";
import { Parser } from "./parser";
import { Condition, Tree } from "./tree";

export class MatchOptions {
  isPlainText: bool = false;
  ignoresCase: bool = false;
  wholeWords: bool = false;
}

/** A matcher for the lines that match any of the patterns. */
export function matcherFor(patterns: string[], options: MatchOptions): Matcher {
  const choices: Tree[] = [];
  for (let index = 0; index < patterns.length; index++) {
    const parser = new Parser(patterns[index], options.ignoresCase);
    choices.push(options.isPlainText ? parser.plainText() : parser.expression());
  }
  const any = Tree.choice(choices);
  return new Matcher(options.wholeWords ? asWholeWord(any) : any);
}

function asWholeWord(tree: Tree): Tree {
  return Tree.sequence([
    Tree.check(Condition.NoWordBefore),
    tree,
    Tree.check(Condition.NoWordAfter),
  ]);
}
