import { parse } from "es-module-lexer/js";

/** A misspelt name counts too. As a handler, its script gets an error that gives the right name. */
const NAME = /\bon_?(?:message|tick)\b/i;

/** Whether a script is meant as a handler. It must not run to find out, since it may have effects. */
export function definesHandler(code: string): boolean {
  if (!NAME.test(code)) return false;
  try {
    // A CommonJS module's exports become one default export, whose keys can't be seen from here.
    const isHandler = (name: string): boolean =>
      name === "default" ? /\bon(?:Message|Tick)\b/.test(code) : NAME.test(name);
    return parse(code)[1].some(({ n: name }) => isHandler(name));
  } catch {
    // QuickJS reports the syntax error.
    return true;
  }
}
