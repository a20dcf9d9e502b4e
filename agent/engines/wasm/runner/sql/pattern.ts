import { RE2JS } from "re2js";
import { messageOf } from "../../../../../core/base/errors.ts";
import { quote } from "../../../../../core/base/messages.ts";
import { invalidQuery } from "./errors.ts";

/** RE2 takes time in proportion to the text, whatever the pattern. */
export function compilePattern(pattern: string): RE2JS {
  try {
    return RE2JS.compile(pattern);
  } catch (error) {
    throw invalidQuery(
      `${quote(pattern)} is not a regular expression: ${messageOf(error)}`,
      "Patterns have RE2's syntax, which has no lookaround and no backreferences.",
    );
  }
}
