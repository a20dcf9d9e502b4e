import { invalid } from "../../core/base/errors.ts";
import { quote } from "../../core/base/messages.ts";
import { compilePattern } from "../../core/model/object-selection.ts";

/** The flags that fill a job file's variables. Their names and meanings are Bacalhau's. */
export interface TemplateFlags {
  templateVars?: string[];
  templateEnvs?: string[];
  /** `--no-template` makes this false. */
  template?: boolean;
}

/** A pair is in double quotes, as in CSV, or it ends at the comma before the next `NAME=`. */
const PAIR = /"((?:[^"]|"")*)"(?:,|$)|(.+?)(?:,(?="?[\p{L}\p{N}_.-]+=)|$)/gsuy;

/** Reads the values of `-V`. The last value of a name wins. */
export function parseVariables(flagValues: readonly string[]): Map<string, string> {
  const pairs = flagValues.flatMap((flagValue) =>
    [...flagValue.matchAll(PAIR)].map(
      ([, quoted, plain = ""]) => quoted?.replaceAll('""', '"') ?? plain,
    ),
  );
  return new Map(
    pairs.map((pair) => {
      const at = pair.indexOf("=");
      if (at < 1)
        throw invalid(`-V ${quote(pair)} is not NAME=VALUE`, "Write it like -V site=oslo.");
      return [pair.slice(0, at), pair.slice(at + 1)];
    }),
  );
}

/** The environment variables that `-E` selects. A pattern may match any part of a name. */
export function selectEnvironment(
  patterns: readonly string[],
  environment: NodeJS.ProcessEnv,
): Map<string, string> {
  const compiled = patterns
    .filter((pattern) => pattern !== "")
    .map((pattern) => compilePattern(pattern === "*" ? ".*" : pattern));
  return new Map(
    Object.entries(environment)
      .filter(([name]) => compiled.some((pattern) => pattern.matcher(name).find()))
      .map(([name, value = ""]) => [name, value]),
  );
}
