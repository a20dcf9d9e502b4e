import { refuse } from "./report";

/** The globs of `--include`. With none, every name passes. */
export class NameFilter {
  private globs: string[] = [];

  include(glob: string): void {
    if (glob.includes("/"))
      refuse(`--include "${glob}" can match no name`, "give the directory as a path instead.");
    if (glob.includes("[:"))
      refuse("POSIX class names are not supported in --include", "use a range such as [0-9].");
    this.globs.push(glob);
  }

  passes(name: string): bool {
    for (let index = 0; index < this.globs.length; index++) {
      if (matches(this.globs[index], name)) return true;
    }
    return this.globs.length === 0;
  }
}

/** On a mismatch only the latest `*` backtracks, which avoids exponential time. */
function matches(glob: string, name: string): bool {
  let globAt = 0;
  let nameAt = 0;
  let afterStar = -1;
  let starTookUpTo = 0;
  while (nameAt < name.length) {
    if (glob.charAt(globAt) === "*") {
      afterStar = ++globAt;
      starTookUpTo = nameAt;
      continue;
    }
    globAt = matchOne(glob, globAt, name.charAt(nameAt++));
    if (globAt >= 0) continue;
    if (afterStar < 0) return false;
    globAt = afterStar;
    nameAt = ++starTookUpTo;
  }
  while (glob.charAt(globAt) === "*") globAt++;
  return globAt === glob.length;
}

/** Returns the position in the glob after matching `character`, or -1. */
function matchOne(glob: string, at: i32, character: string): i32 {
  const symbol = glob.charAt(at);
  if (symbol === "?") return at + 1;
  if (symbol === "\\") return glob.charAt(at + 1) === character ? at + 2 : -1;
  if (symbol === "[") {
    const isNegated = glob.charAt(at + 1) === "!" || glob.charAt(at + 1) === "^";
    const first = at + (isNegated ? 2 : 1);
    const close = glob.indexOf("]", first + 1);
    if (close >= 0)
      return isAmong(glob.slice(first, close), character) !== isNegated ? close + 1 : -1;
  }
  return symbol === character ? at + 1 : -1;
}

function isAmong(members: string, character: string): bool {
  for (let at = 0; at < members.length; at++) {
    const low = members.charAt(at);
    if (members.charAt(at + 1) === "-" && at + 2 < members.length) at += 2;
    if (low <= character && character <= members.charAt(at)) return true;
  }
  return false;
}
