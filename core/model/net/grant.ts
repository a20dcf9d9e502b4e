import { invalid } from "../../base/errors.ts";
import { quote } from "../../base/messages.ts";

/** A path or a topic filter that an owner allows, which may end in `:ro` or `:rw`. */
export function splitGrant(grant: string): { subject: string; isWritable: boolean } {
  return { subject: grant.replace(/:r[ow]$/, ""), isWritable: grant.endsWith(":rw") };
}

/** A grant covers everything below its path, so a trailing star is dropped. */
export function splitPathGrant(grant: string): { path: string; isWritable: boolean } {
  const { subject, isWritable } = splitGrant(grant);
  return { path: subject.replace(/(?<=\/)\*{1,2}$/, ""), isWritable };
}

/** @throws if an `--allow-path` is a pattern. */
export function checkPathGrant(grant: string): string {
  const { path } = splitPathGrant(grant);
  if (path !== "" && !path.includes("*")) return grant;
  throw invalid(
    `--allow-path ${quote(grant)} is not a plain path`,
    "Name a directory; all below it is allowed.",
  );
}
