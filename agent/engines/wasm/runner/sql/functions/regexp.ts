import type { Matcher, RE2JS } from "re2js";
import { quote } from "../../../../../../core/base/messages.ts";
import { invalidQuery } from "../errors.ts";
import { compilePattern } from "../pattern.ts";
import type { Connection } from "../sqlite/connection.ts";
import { defineTextFunction } from "../sqlite/functions.ts";

const CACHED_PATTERNS_MAX = 32;

/** Defines the operator `REGEXP`, `regexp_extract` and `regexp_replace`. */
export function defineRegexp(connection: Connection): void {
  const cache = new Map<string, RE2JS>();
  const compiled = (pattern: string): RE2JS => {
    let expression = cache.get(pattern);
    if (expression) return expression;
    if (cache.size === CACHED_PATTERNS_MAX) cache.clear();
    expression = compilePattern(pattern);
    cache.set(pattern, expression);
    return expression;
  };
  defineTextFunction(connection, "regexp", [2], ([pattern = "", text = ""]) =>
    compiled(pattern).test(text) ? 1n : 0n,
  );
  defineTextFunction(connection, "regexp_extract", [2, 3], ([text = "", pattern = "", given]) => {
    const expression = compiled(pattern);
    const group = given ? groupOf(expression, given) : Math.min(expression.groupCount(), 1);
    const matcher = expression.matcher(text);
    return matcher.find() ? matcher.group(group) : null;
  });
  defineTextFunction(connection, "regexp_replace", [3], ([text = "", pattern = "", to = ""]) => {
    const expression = compiled(pattern);
    const matcher = expression.matcher(text);
    let [result, end] = ["", 0];
    for (; matcher.find(); end = matcher.end())
      result += text.slice(end, matcher.start()) + expand(to, matcher);
    return result + text.slice(end);
  });
}

/** A replacement names a group as `\1`, and has a backslash as `\\`. */
function expand(replacement: string, matcher: Matcher): string {
  return replacement.replace(/\\([\d\\])/g, (_, name: string) =>
    name === "\\" ? name : (matcher.group(groupOf(matcher.pattern(), name)) ?? ""),
  );
}

function groupOf(expression: RE2JS, name: string): number {
  const group = /^\d+$/.test(name) ? Number(name) : expression.namedGroups()[name];
  if (typeof group === "number" && group <= expression.groupCount()) return group;
  throw invalidQuery(
    `${quote(expression.pattern())} has no group ${quote(name)}`,
    "Groups in parentheses count from 1, and 0 is the whole match.",
  );
}
