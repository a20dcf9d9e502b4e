/** Reads Python source closely enough to find its imports. It needs no Python on this machine. */

const STRING_OR_COMMENT =
  /"""[\s\S]*?"""|'''[\s\S]*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|#.*/g;
const STATEMENT =
  /(?:^|[;:])[ \t]*(?:from[ \t]*([.\p{ID_Continue} \t]+?)[ \t]*)?\bimport\b[ \t]*(\([^)]*\)|[^;\n]*)/gmu;
const CALL = /\b(?:import_module|__import__)\(\s*["']([.\p{ID_Continue}]+)["']/gu;
const DOTTED_NAME = /^\s*([.\p{ID_Continue}]+)/u;

/**
 * The modules that a file may import, each as its path of names from the script's directory.
 * @param inPackage the path of the file's package, against which relative imports are resolved.
 */
export function importsOf(source: string, inPackage: string[]): string[][] {
  const code = source
    .replace(/^\uFEFF|\r|\\\r?\n/g, "")
    .replace(STRING_OR_COMMENT, (match) => (match.startsWith("#") ? "" : '""'));
  const dotted = [...source.matchAll(CALL)].map(([, name = ""]) => name);
  for (const [, from, list = ""] of code.matchAll(STATEMENT)) {
    const names = list.split(/[(,]/).flatMap((item) => DOTTED_NAME.exec(item)?.[1] ?? []);
    const base = from?.replace(/\s/g, "");
    if (base === undefined) dotted.push(...names);
    else
      dotted.push(base, ...names.map((name) => `${base}${base.endsWith(".") ? "" : "."}${name}`));
  }
  return dotted.flatMap((name) => {
    const level = name.search(/[^.]|$/);
    if (level > inPackage.length) return [];
    const parents = level === 0 ? [] : inPackage.slice(0, inPackage.length - level + 1);
    return [[...parents, ...name.split(".").filter((part) => part !== "")]];
  });
}
